# The refutations that survey.py expects, by kernel and rule. Each was read against the engine's
# source, and is model-labelled. An overflow is real if the index has that type in the engine and the
# tensor's layout allows that size, whether or not a deployment is likely to have it.
sglang/kernels/ops/attention/dsv4/unified_kv_kernels/paged_decode.py:_paged_decode_fused_kernel:
  TRITON-2: An int32 slot times the row's stride, from row 4,194,304 of 512.
sglang/kernels/ops/attention/dsv4/unified_kv_kernels/paged_decode.py:_paged_decode_split_kernel:
  TRITON-2: An int32 slot times the row's stride, from row 4,194,304 of 512.
sglang/kernels/ops/attention/dsv4/unified_kv_kernels/paged_prefill.py:_sparse_attn_v4_paged_prefill_kernel:
  TRITON-2: The wrapper casts slots to int32, and the kernel multiplies them by the row's stride.
sglang/kernels/ops/attention/linear/lightning_attn.py:_linear_attn_decode_kernel:
  TRITON-2: An int32 state index times the state's stride.
sglang/kernels/ops/attention/rocm_mla_decode_rope.py:_fwd_grouped_kernel_stage1_rope:
  TRITON-2: A slot times the row's stride. Only the AITER backend calls it, whose slots are int32.
sglang/kernels/ops/kvcache/shuffle_5d_cache.py:gather_shuffle_5d_to_linear:
  TRITON-2: A page times its size, from 2^31 elements. The AITER backend's prefill passes int32 slots.
sglang/srt/layers/attention/minicpm/sparse_kernels.py:compress_k_complete_kernel_new:
  TRITON-2: An int32 slot times the row's size, from slot 8,388,608 with 2 heads of 128.
sglang/srt/layers/attention/swa_mla_fallback/ops.py:_gather_page64_kv_latent_kernel:
  TRITON-2: An int32 token's index times the row's stride, with rows of 576.
vllm/distributed/kv_transfer/kv_connector/v1/hf3fs/utils/gather_scatter_helper.py:kv_cache_gather_kernel:
  TRITON-2: The wrapper makes int32 indices, and the kernel multiplies them by the block's stride.
vllm/distributed/kv_transfer/kv_connector/v1/hf3fs/utils/gather_scatter_helper.py:kv_cache_scatter_kernel:
  TRITON-2: The wrapper makes int32 indices, and the kernel multiplies them by the block's stride.
vllm/v1/attention/ops/xpu_mla_sparse.py:_bf16_mla_sparse_kernel:
  TRITON-2: An int32 slot times the row's stride, from row 3,728,270 of 576.
vllm/v1/worker/gpu/structured_outputs.py:_apply_grammar_bitmask_kernel:
  TRITON-2: An int32 row of logits times the vocabulary, from row 8,649 of 248,320.
