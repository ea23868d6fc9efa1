# Why a wait is not caught, by the start of its name. These reasons are model-labelled.
not caught:
  kv_offload/cpu/engines/torch.py submit self._start: "redundant: it only times the copy"
  kv_offload/cpu/worker.py make_compute_wait self._load: "redundant here: only a reset of the connector flushes a load, and no history does that"
  kv_offload/cpu/worker.py make_compute_wait self._expedited: "redundant: the host has waited for such a load"
  kv_offload/cpu/worker.py wait self._store: "redundant: it is called for synchronous loads alone"
  kv_offload/cpu/worker.py wait self._load: "redundant: it is called for synchronous loads alone"
  simple_kv_offload/disk_backend.py _store_loop event: "redundant: the thread has waited for each copy"
  simple_kv_offload/disk_backend.py _load_loop event: "redundant: the thread has waited for each copy"
  worker/gpu/pp_utils.py _post_recv self.broadcast_stream: "redundant: the receive writes only new tensors of its own stream"
  kv_offload/cpu/engines/torch.py abort: "MISSED: it needs a failed copy between two others, and then a reuse of a block"
  simple_kv_offload/disk_backend.py _do_load ev.synchronize: "MISSED: it needs a second load while the first is in flight"
not run:
  kv_offload/fs/worker.py: for GPUDirect Storage, which needs a card
  kv_offload/cpu/worker.py shutdown: at shutdown
  worker/gpu/model_runner.py shutdown: at shutdown
  simple_kv_offload/disk_backend.py _load_loop stream: no load is given an event
  simple_kv_offload/worker.py _flush_and_sync_all: no load was in flight at a preemption
  worker/gpu/async_utils.py: for timing, pooling or checksums
  worker/gpu/kv_connector.py: for checksums
  worker/gpu/cudagraph_utils.py: for the memory profile
  worker/gpu/model_runner.py profile_run: for the memory profile
  worker/gpu/warmup.py: for the warm-up of kernels
  worker/gpu/mm/encoder_runner.py: for timing, or an encoder's graphs
  worker/gpu/model_states/prompt_embeds.py: for prompts that are embeddings
  worker/gpu/pp_utils.py broadcast self.main_stream: on an XPU
  worker/gpu/sample/batch_shard.py: for sharded sampling
  worker/gpu/spec_decode/adaptive_verification.py: for adaptive verification
  worker/gpu/spec_decode/utils.py: for drafts with structured outputs
  worker/gpu/ubatch_utils.py: for microbatches
  worker/gpu_worker.py sleep: kvproof stands in for sleep
