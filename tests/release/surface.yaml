# What release 0.1.0 offered, as that release itself listed it.
presets: "tiny-full tiny-window tiny-pooled tiny-ring tiny-ssm hybrid everything glm-5.3-flash"

flags:
  check: >-
    -h --help --json --backend cpu cuda hip --fault --seed --features all none drafts partial_reuse
    forks items host_tier overlap injected_failure context_parallel events --histories --operations
    --time --shrink-time --jobs --out -v --verbose --preset tiny-full tiny-window tiny-pooled
    tiny-ring tiny-ssm hybrid everything glm-5.3-flash --config --model --tensor-parallel-size
    --kv-cache-dtype auto bfloat16 float16 fp8 fp8_e4m3 fp8_e5m2 fp8_ds_mla --block-size
    --num-blocks --max-model-len --max-num-seqs --num-speculative-tokens
    --decode-context-parallel-size --cp-kv-cache-interleave-size --kernel-block-size --ring-size
    --index-bits 32 64 --keep-going --shard --corpus --junit --known --subject --timeout
  merge: "-h --help --json --corpus --junit --known --out -v --verbose"
  replay: "-h --help --json --backend cpu cuda hip --fault -v --verbose --html --subject --timeout"
  trace: >-
    -h --help --json --hash-block-size --limit --verify --backend cpu cuda hip --fault --out -v
    --verbose --preset tiny-full tiny-window tiny-pooled tiny-ring tiny-ssm hybrid everything
    glm-5.3-flash --config --model --tensor-parallel-size --kv-cache-dtype auto bfloat16 float16 fp8
    fp8_e4m3 fp8_e5m2 fp8_ds_mla --block-size --num-blocks --max-model-len --max-num-seqs
    --num-speculative-tokens --decode-context-parallel-size --cp-kv-cache-interleave-size
    --kernel-block-size --ring-size --index-bits 32 64
  explore: >-
    -h --help --json --preset tiny-full tiny-window tiny-pooled tiny-ring tiny-ssm hybrid everything
    glm-5.3-flash --config --max-num-seqs --num-blocks --max-model-len --token-values --features
    none forks overlap injected_failure priorities --fault --max-states --time --jobs --out
  layout: >-
    -h --help --json --as-config --preset tiny-full tiny-window tiny-pooled tiny-ring tiny-ssm
    hybrid everything glm-5.3-flash --config --model --tensor-parallel-size --kv-cache-dtype auto
    bfloat16 float16 fp8 fp8_e4m3 fp8_e5m2 fp8_ds_mla --block-size --num-blocks --max-model-len
    --max-num-seqs --num-speculative-tokens --decode-context-parallel-size
    --cp-kv-cache-interleave-size --kernel-block-size --ring-size --index-bits 32 64
  prove: >-
    -h --help --json --fault --timeout --jobs --smt2 --out --preset tiny-full tiny-window
    tiny-pooled tiny-ring tiny-ssm hybrid everything glm-5.3-flash --config --model
    --tensor-parallel-size --kv-cache-dtype auto bfloat16 float16 fp8 fp8_e4m3 fp8_e5m2 fp8_ds_mla
    --block-size --num-blocks --max-model-len --max-num-seqs --num-speculative-tokens
    --decode-context-parallel-size --cp-kv-cache-interleave-size --kernel-block-size --ring-size
    --index-bits 32 64
  inspect: "-h --help --json"
  faults: "-h --help --json --measure --time --jobs"
  invariants: "-h --help --json --markdown"

ids:
  invariants: >-
    BOOK-1 DATA-1 DATA-2 DATA-3 EVENT-1 INDEX-1 INDEX-2 INDEX-3 INDEX-4 INDEX-5 MEM-1 MEM-2 MEM-3
    MODEL-1 MODEL-2 MODEL-3 MODEL-4 MODEL-5 MODEL-6 MODEL-7 OWN-1 OWN-2 OWN-3 RANK-1 REFUSE-1
    REFUSE-2 REQ-1 REQ-2 REQ-3 REQ-4 REQ-5 RUN-1 SLOT-1 SLOT-2 STEP-1 STEP-2 TIER-1 TOPK-1 TREE-1
    TREE-2 TREE-3 KERNEL-1 KERNEL-2 KERNEL-3 KERNEL-4 KERNEL-5 WIRE-1 WIRE-2 WIRE-3 MGR-1 MGR-2
    MGR-3 MGR-4 MGR-5 MGR-6 MGR-7 MGR-8 MGR-9 MGR-10 DUMP-1 DUMP-2 DUMP-3 DUMP-4 DUMP-5 DUMP-6
    FORMULA-1
  faults: >-
    manager-block-table ring-through-paged-mapper ssm-release-check eager-prune no-reattach
    stop-without-cleanup no-draft-columns rank-by-kernel-block lookup-past-last-token
    offset-in-32-bits dummy-step-slot-zero top-k-slot-zero long-gather-ignores-start
    entries-copied-by-slot row-not-cleared row-given-up-early packed-ring-stride ring-margin-of-four
    ring-of-one-entry state-not-rolled-back snapshot-of-other-length no-copy-on-write
    leak-on-failed-allocation window-freed-ahead pinned-block-stays-queued allocate-before-pinning
    pruned-snapshot-queued short-item-digest salt-for-adapter longest-hit-of-any-group
    offload-before-write staging-buffer-reused frontier-by-token-count page-freed-per-token
    unlock-without-boundary unaligned-lookup-key abandoned-checkpoint state-hit-in-same-step
    fork-without-ring offload-without-entries abort-frees-in-flight silent-offload
  obligations: >-
    expansion-keeps-address column-in-row update-in-row gather-finds-the-entry slot-in-pool
    padding-has-no-address drafts-have-own-cells token-has-one-owner runs-keep-their-order
    byte-in-page rows-do-not-overlap values-avoid-scales page-in-block overlays-do-not-collide
    ring-rows-are-distinct ring-keeps-needed-rows ring-bound-is-exact window-reads-nothing-stale
    stale-range-never-shrinks top-k-lists-own-tokens top-k-in-own-pages lock-sets-one-cell
    release-clears-one-cell rebase-replaces-one-cell suspend-clears-the-row resume-restores-the-row
    bad-ordinal-has-no-cell multiples-are-ordered division-is-exact

json:
  "check --backend cpu --seed 1 --histories 12 --jobs 1":
    status: 0
    keys: >-
      backend:str complete:bool device:str failures:list histories:number operations:number
      reached:dict seconds:number seed:number
  "check --backend cpu --seed 1 --histories 12 --jobs 1 --fault ssm-release-check":
    status: 1
    keys: >-
      backend:str complete:bool device:str failures[].detail:str failures[].file:str
      failures[].invariant:str failures[].operations:number histories:number operations:number
      reached:dict seconds:number seed:number
  "check --backend cpu --seed 1 --histories 12 --jobs 1 --fault ssm-release-check --shard 0/1 --corpus c":
    status: 1
    keys: >-
      backend:str complete:bool corpus.added:number corpus.mutated:number corpus.replayed:number
      device:str failures[].cause:str failures[].count:number failures[].detail:str
      failures[].file:str failures[].history:str failures[].invariant:str failures[].known:bool
      failures[].operations:number failures[].origin:str failures[].picture:str
      failures[].replay_flags:str failures[].text:str histories:number operations:number
      problems:list reached:dict seconds:number seed:number shard:str subject:str version:number
  "merge cache/shards":
    status: 1
    keys: >-
      backend:str complete:bool corpus.added:number corpus.mutated:number corpus.replayed:number
      device:str failures[].cause:str failures[].count:number failures[].detail:str
      failures[].file:str failures[].history:str failures[].invariant:str failures[].known:bool
      failures[].operations:number failures[].origin:str failures[].replay_flags:str
      failures[].text:str histories:number operations:number problems:list reached:dict
      seconds:number seed:number subject:str version:number
  "replay cache/long.jsonl --backend cpu":
    status: 0
    keys: >-
      backend:str complete:bool device:str failures:list histories:number operations:number
      reached:dict seconds:number
  "replay manager/leak.jsonl --subject release_subjects:Leaks":
    status: 1
    keys: >-
      backend:str complete:bool corpus.added:number corpus.mutated:number corpus.replayed:number
      device:str failures[].cause:str failures[].count:number failures[].detail:str
      failures[].file:str failures[].history:str failures[].invariant:str failures[].known:bool
      failures[].operations:number failures[].origin:str failures[].replay_flags:str
      failures[].text:str histories:number operations:number problems:list reached:dict
      seconds:number subject:str version:number
  "trace trace.jsonl":
    status: 0
    keys: >-
      hit_tokens:number input_tokens:number manager_seconds:number refused_requests:number
      requests:number
  "trace trace.jsonl --verify --backend cpu":
    status: 0
    keys: >-
      backend:str complete:bool device:str failures:list histories:number hit_tokens:number
      input_tokens:number manager_seconds:number operations:number reached:dict
      refused_requests:number requests:number seconds:number
  "explore --preset tiny-ssm --max-num-seqs 1 --max-model-len 2 --fault ssm-release-check":
    status: 1
    keys: >-
      bounds[].block_tokens:number bounds[].blocks:number bounds[].complete:bool
      bounds[].config.block_tokens:number bounds[].config.groups[].kind:str
      bounds[].config.groups[].name:str bounds[].config.groups[].state_bytes:number
      bounds[].config.max_model_len:number bounds[].config.max_requests:number
      bounds[].config.pools[].first_block:number bounds[].config.pools[].num_blocks:number
      bounds[].config.pools[].stride_bytes[]:number bounds[].depth:number
      bounds[].device_runs:number bounds[].features:list bounds[].max_model_len:number
      bounds[].max_requests:number bounds[].name:str bounds[].states:number
      bounds[].token_values:number bounds[].transitions:number complete:bool device_runs:number
      failures[].bounds:str failures[].detail:str failures[].file:str failures[].invariant:str
      failures[].operations:number reached:dict seconds:number states:number transitions:number
  "layout --preset everything":
    status: 0
    keys: >-
      block_tokens:number bytes_per_token:number groups[].bytes_per_token:number
      groups[].entry_tokens:number groups[].kind:str groups[].layers:number groups[].name:str
      groups[].page_bytes:number groups[].page_tokens:number groups[].pool:number
      groups[].stride_bytes:number groups[].table_columns:number groups[].tensor:number
      groups[].window_tokens:number max_model_len:number max_requests:number
      pools[].block_bytes:number pools[].num_blocks:number
  "layout --model model.json --tensor-parallel-size 2 --kv-cache-dtype fp8":
    status: 0
    keys: >-
      block_tokens:number bytes_per_token:number groups[].bytes_per_token:number groups[].kind:str
      groups[].layers:number groups[].name:str groups[].page_bytes:number
      groups[].page_tokens:number groups[].pool:number groups[].stride_bytes:number
      groups[].table_columns:number groups[].tensor:number groups[].window_tokens:number
      max_model_len:number max_requests:number pools[].block_bytes:number pools[].num_blocks:number
  "prove --preset glm-5.3-flash --fault manager-block-table":
    status: 1
    keys: >-
      obligations[].counterexample.detail:str obligations[].counterexample.fault:str
      obligations[].counterexample.file:str obligations[].counterexample.fix:str
      obligations[].counterexample.group:str obligations[].counterexample.other_groups:list
      obligations[].counterexample.values:dict obligations[].goals:number obligations[].id:str
      obligations[].statement:str obligations[].status:str seconds:number solver:str
  "inspect dump.npz":
    status: 1
    keys: >-
      findings[].count:number findings[].detail:str findings[].group:str findings[].invariant:str
      findings[].position:number findings[].request:number unchecked[]:str
  "faults":
    status: 0
    keys: >-
      faults[].kind:str faults[].mistake:str faults[].name:str faults[].runtime:bool
      faults[].source:str
  "faults ssm-release-check --measure":
    status: 0
    keys: >-
      faults[].caught:bool faults[].invariants[]:str faults[].kind:str
      faults[].median_operations:number faults[].median_seconds:number faults[].mistake:str
      faults[].name:str faults[].runtime:bool faults[].source:str faults[].trials[].invariant:str
      faults[].trials[].operations:number faults[].trials[].seconds:number
      faults[].trials[].seed:number
  "invariants":
    status: 0
    keys: >-
      invariants[].explored:bool invariants[].faults[]:str invariants[].file:str
      invariants[].formula:str invariants[].function:str invariants[].id:str invariants[].level:str
      invariants[].obligations[]:str invariants[].statement:str invariants[].why:str
  "invariants INDEX-3":
    status: 0
    keys: >-
      invariants[].example:str invariants[].explored:bool invariants[].faults[]:str
      invariants[].file:str invariants[].formula:str invariants[].function:str
      invariants[].history:str invariants[].id:str invariants[].level:str
      invariants[].obligations[]:str invariants[].statement:str invariants[].why:str

__all__:
  kvproof: >-
    Conventions Event Failure Finding Int Item Manager Model Pipeline Report Result Step Table
    Undecided check_kernel check_manager check_pipeline check_step managers prove_formula
  kvproof.managers: Copy Declaration Group Limits Removed Request Stored

# Manager has the methods of Model.
python:
  kvproof.Conventions: >-
    *, pad_slot=-1, null_block=0, index_dtype='int32', position_dtype='int64', slot_dtype='int64',
    kv_dtype='float16', fp8_format='e4m3fn', fp8_limit=0, heads_first=False, joint_kv=False,
    page_layout='linear', page_tokens=(1, 2, 4, 16, 64), entry_tokens=(2, 4), ring_tokens=(4, 8),
    window_tokens=(0,), kv_heads=(1, 2, 3), queries_per_kv_head=(1, 2, 4), head_sizes=(16, 32, 64),
    latent_sizes=(16, 64), rope_sizes=(16, 32), topk_widths=(2, 32, 128), draft_tokens=(1, 2, 5),
    ranks=(2, 3, 4), interleave_tokens=(1, 2, 4, 16, 64), empty_rows=True, padded_tokens=True,
    padded_strides=True, stale_cells=True, unowned_nans=True, unaligned_chunks=True,
    indirect_rows=False, max_model_len=262144, max_step_tokens=4096, max_slots=2147483648,
    max_cache_bytes=67108864
  kvproof.Event: "kind, tokens, group, on_host=False, salt=None, adapter=None"
  kvproof.Failure: "text, invariant='', findings=(), counterexample=None, file=None"
  kvproof.Finding: "invariant, group, request, position, count, detail"
  kvproof.Int: "least, most, *, bits=32"
  kvproof.Item: "token, digest"
  kvproof.Model: config
  kvproof.Model.accept: "self, request, draft_tokens"
  kvproof.Model.blocks: "self, request, group=0"
  kvproof.Model.close: "self, request"
  kvproof.Model.commit: "self, request, length_tokens, *, final=False"
  kvproof.Model.create: >-
    self, request, prompt=(), *, salt=None, adapter=None, limit=None, priority=None
  kvproof.Model.events: self
  kvproof.Model.fail_allocation: "self, after=0"
  kvproof.Model.fork: "self, request, child"
  kvproof.Model.free_blocks: "self, *, on_host=False"
  kvproof.Model.prefetch: "self, request"
  kvproof.Model.probe: "self, prompt, *, salt=None, adapter=None, limit=None"
  kvproof.Model.resize: "self, request, capacity_tokens"
  kvproof.Model.resume: "self, request"
  kvproof.Model.schedule: "self, tokens, *, drafts=None"
  kvproof.Model.settle: self
  kvproof.Model.slots: "self, request, positions, group=0, *, rank=0"
  kvproof.Model.step: "self, tokens, *, drafts=None"
  kvproof.Model.stop_committing: "self, request"
  kvproof.Model.suspend: "self, request"
  kvproof.Model.table_row: "self, request, group=0"
  kvproof.Pipeline.read: "self, step, row, positions"
  kvproof.Pipeline.write: "self, step"
  kvproof.Report: "text, reached=..."
  kvproof.Result: "outcome, hit_tokens, detail"
  kvproof.Step: "requests, table_rows, blocks, query_start_loc, seq_lens, positions, stamps"
  kvproof.Table: "shape, cells"
  kvproof.check_kernel: >-
    kernel, subject, conventions=None, *, device=None, cases=200, seed=0, detector='zones',
    timeout=None, shrink_seconds=60, reproducer=None
  kvproof.check_manager: >-
    factory, *, operations=20000, seed=0, context_tokens=0, live_requests=0, pool_blocks=0,
    timeout=None, shrink_seconds=60, out='failures', replay=None
  kvproof.check_pipeline: >-
    factory, *, block_tokens, max_model_len, entry_tokens=1, window_tokens=0, ring_tokens=0,
    null_block=0, histories=30, seed=0, timeout=None, shrink_seconds=60, reproducer=None
  kvproof.check_step: "*, groups=None, **arrays"
  kvproof.prove_formula: "formula, inputs, *, below, least=0, where=None, timeout=10"
  kvproof.managers.Copy: "source, destination, pool=0"
  kvproof.managers.Declaration: >-
    groups, *, null_block=-1, chunk_alignment=1, aborts_scheduled=False, aborts_executing=False,
    reuses='finished_prompts', hit_alignment=0, hold_back_tokens=0, draft_tokens=0, forks=False,
    salts=False, adapters=False, events=False
  kvproof.managers.Group: "kind, block_tokens=0, *, window_tokens=0, sink_tokens=0, pool=0, name=''"
  kvproof.managers.Limits: "num_blocks, max_requests, max_model_len, max_step_tokens"
  kvproof.managers.Removed: key
  kvproof.managers.Request: >-
    id, prompt_tokens, salt=None, adapter=None, priority=0, tokens=..., computed_tokens=0,
    drafts=..., is_finished=False
  kvproof.managers.Stored: "key, parent, tokens"

engines:
  vllm: "groups, *, scheduler=True, draft_tokens=0, draft_method='ngram', **settings"
  sglang: "page_size=1, *, unified=False, draft_tokens=0, **settings"

contracts:
  table_update: block_table update_rows update_ordinals update_blocks page_tokens pages_per_block
  slot_mapping: block_table query_start_loc seq_lens positions token_rows slots page_tokens
  pooled_slot_mapping: >-
    block_table query_start_loc seq_lens positions token_rows slots entry_tokens page_tokens
  ring_slot_mapping: block_table query_start_loc seq_lens positions token_rows slots ring_tokens
  draft_slot_mapping: block_table query_start_loc seq_lens positions token_rows slots draft_tokens
  cp_slot_mapping: >-
    block_table query_start_loc seq_lens positions token_rows slots interleave_tokens page_tokens
    rank ranks
  kv_write: key value slots key_cache value_cache page_tokens
  kv_write_fp8: key_scale value_scale key value slots key_cache value_cache page_tokens
  kv_gather: block_table seq_lens gather_start_loc key_cache value_cache key value page_tokens
  mla_write: latent rope slots cache page_tokens
  mla_gather: block_table seq_lens gather_start_loc cache out page_tokens
  pooled_write: >-
    key gate bias query_start_loc seq_lens positions token_rows slots cache ring ring_slots
    entry_tokens page_tokens ring_tokens
  ring_write: key gate query_start_loc seq_lens positions token_rows slots ring ring_tokens
  pooled_gather: block_table seq_lens gather_start_loc cache values scales entry_tokens page_tokens
  topk_expand: positions picks tokens entry_tokens
  topk_to_slots: block_table token_rows tokens slots page_stride_rows page_tokens
  topk_to_packed_slots: block_table token_rows tokens slots counts page_stride_rows page_tokens
  cp_topk_to_slots: >-
    block_table token_rows tokens slots interleave_tokens page_stride_rows page_tokens rank ranks
  block_copy: cache sources destinations
  block_transfer: source_cache destination_cache sources destinations
  paged_attention: >-
    query block_table query_start_loc seq_lens positions token_rows kv_indptr kv_indices
    kv_last_page_len key_cache value_cache out page_tokens softmax_scale window_tokens
