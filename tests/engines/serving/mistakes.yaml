# The places were drawn at random from vLLM 0.36.0 (seed 15); the sliding window freed early was prescribed.
# Each was judged to matter by a model reading the source (model-labelled).
blocks retained for one step are never released:
  file: v1/core/sched/scheduler.py
  function: _free_cow_retained_blocks
  find: "free_blocks(blocks)"
  put: "free_blocks([])"
  deployment: nemotron
a preempted request is not put back in the queue:
  file: v1/core/sched/scheduler.py
  function: _preempt_request
  find: "self.waiting.prepend_request(request)"
  put: "pass"
  deployment: llama
a streaming session keeps the hash of its discarded token:
  file: v1/core/sched/scheduler.py
  function: _update_request_as_session
  find: "keep_end //"
  put: "(keep_end + 1) //"
  deployment: llama
a priority victim keeps its scheduled tokens:
  file: v1/core/sched/scheduler.py
  function: schedule
  find: "num_scheduled_tokens.pop"
  put: "num_scheduled_tokens.get"
  deployment: llama-priority
a lone draft token is scheduled but not listed:
  file: v1/core/sched/scheduler.py
  function: schedule
  find: "num_scheduled_spec_tokens > 0"
  put: "num_scheduled_spec_tokens > 1"
  deployment: llama-ngram
a sliding window's blocks are freed one token early:
  file: v1/core/single_type_kv_cache_manager.py
  function: SlidingWindowManager.get_num_skipped_tokens
  find: "self.num_retained_tokens"
  put: "self.num_retained_tokens + 1"
  deployment: gpt-oss
a block's hash leaves out its second image:
  file: v1/core/kv_cache_utils.py
  function: _gen_mm_extra_hash_keys
  find: "end_token_idx >="
  put: "start_token_idx >="
  deployment: qwen
a sliding window hit needs one block too few:
  file: v1/core/single_type_kv_cache_manager.py
  function: SlidingWindowManager.find_longest_cache_hit
  find: "sliding_window - 1"
  put: "sliding_window - block_size"
  deployment: gpt-oss
a deprioritized block is not linked to its successor:
  file: v1/core/kv_cache_utils.py
  function: insert_before_cached
  find: "prev_block.next_free_block = target"
  put: "pass"
  deployment: qwen
the cache key leaves out the group:
  file: v1/core/kv_cache_utils.py
  function: make_block_hash_with_group_id
  find: "group_id.to_bytes"
  put: "(0).to_bytes"
  deployment: gpt-oss
a state hit ignores the length limit:
  file: v1/core/single_type_kv_cache_manager.py
  function: MambaManager.find_longest_cache_hit
  find: "max_length // block_size"
  put: "len(block_hashes)"
  deployment: qwen
a full block is cached under the previous block's hash:
  file: v1/core/block_pool.py
  function: cache_full_blocks
  find: "= blocks["
  put: "= blocks[1 + "
  deployment: llama
appended free blocks get no back link:
  file: v1/core/kv_cache_utils.py
  function: append_n
  find: "block.prev_free_block = last_block"
  put: "pass"
  deployment: llama
only half of a temporal state is copied:
  file: v1/worker/mamba_utils.py
  function: _copy_mamba_state_block
  find: "=TEMPORAL_TILES"
  put: "=2 * TEMPORAL_TILES"
  deployment: qwen
the worker nulls a window's block one token early:
  file: v1/worker/gpu/block_table.py
  function: _gather_block_tables_kernel
  find: "reach_ptr + group_id)"
  put: "reach_ptr + group_id) - 1"
  deployment: gpt-oss
a prefill chunk counts one token as rejected:
  file: v1/worker/gpu/input_batch.py
  function: _get_num_sampled_and_rejected_kernel
  find: "0, num_rejected"
  put: "1, num_rejected"
  deployment: llama
a new request appends to its slot's old block table:
  file: v1/worker/gpu/block_table.py
  function: append_block_ids
  find: "not overwrite"
  put: "True"
  deployment: llama
a row's block count is read by batch index:
  file: v1/worker/gpu/block_table.py
  function: _gather_block_tables_kernel
  find: "group_num_blocks_ptr + req_idx"
  put: "group_num_blocks_ptr + batch_idx"
  deployment: llama
the prefill length is read by batch index:
  file: v1/worker/gpu/input_batch.py
  function: _get_num_sampled_and_rejected_kernel
  find: "+ req_state_idx"
  put: "+ batch_idx"
  deployment: llama
a state is copied onto its source block:
  file: v1/worker/mamba_utils.py
  function: _copy_mamba_state_block
  find: "+ dst_col"
  put: "+ src_col"
  deployment: qwen
a boundary state copy takes its tile from the wrong grid axis:
  file: v1/worker/mamba_utils.py
  function: postprocess_mamba_fused_kernel
  find: "tl.program_id(2)"
  put: "tl.program_id(1)"
  deployment: qwen-mtp
a request's last token gets no tail slot:
  file: v1/attention/backends/mla/indexer.py
  function: _kpool_tail_slot_mapping_kernel
  find: "< end"
  put: "< end - 1"
  deployment: glm
a full local attention chunk is one key short:
  file: v1/attention/backends/utils.py
  function: make_local_attention_virtual_batches
  find: "[-1], attn_chunk_size"
  put: "[-1], attn_chunk_size - 1"
  deployment: llama-4
an indexer prefill chunk leaves out its last query:
  file: v1/attention/backends/mla/indexer.py
  function: _split_indexer_prefill_chunks
  find: "- q_off"
  put: "- q_off - 1"
  deployment: deepseek
accepted counts in a mixed batch are taken from the wrong rows:
  file: v1/attention/backends/gdn_attn.py
  function: GDNAttentionMetadataBuilder.build
  find: "accepted_tokens[spec_"
  put: "accepted_tokens[non_spec_"
  deployment: qwen-mtp
