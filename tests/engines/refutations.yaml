# The refutations that survey.py expects, by kernel and rule. Each was read against the engine's
# source, and is model-labelled. An overflow is real if the tensor's layout allows its size.
sglang/srt/layers/attention/swa_mla_fallback/ops.py:_gather_page64_kv_latent_kernel:
  real:
    TRITON-2: An int32 page times 64 times the row's stride.
