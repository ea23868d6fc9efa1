"""vLLM's KVCacheManager, on the CPU and without weights. docs/vllm.md is the manual."""

import dataclasses
import functools
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from kvproof.engines._drift import Engine
from kvproof.engines._events import chain
from kvproof.managers import (
    Copy,
    Declaration,
    Group,
    Limits,
    ManagerAdapter,
    OptionalCalls,
    Removed,
    Request,
    SchedulerAdapter,
    Stored,
)

ENGINE = Engine("vllm", "0.35.0")

with ENGINE.importing():
    import torch
    from vllm import config as configs
    from vllm.distributed.kv_events import BlockRemoved, BlockStored
    from vllm.lora.request import LoRARequest
    from vllm.sampling_params import SamplingParams
    from vllm.utils.hashing import get_hash_fn_by_name
    from vllm.v1 import kv_cache_interface as specs
    from vllm.v1.core import kv_cache_utils
    from vllm.v1.core import single_type_kv_cache_manager as kinds
    from vllm.v1.core.sched.scheduler import Scheduler
    from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
    from vllm.v1.request import Request as VllmRequest
    from vllm.v1.request import RequestStatus
    from vllm.v1.structured_output import StructuredOutputManager

__all__ = ["factory"]

# The scheduler reads nothing of a model but that it is a decoder.
MODEL = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 64,
    "num_attention_heads": 1,
    "num_hidden_layers": 1,
    "max_position_embeddings": 2**24,
}
REFUSED = {
    "kv_offloading_size": "no connector runs here, so no byte would move",
    **dict.fromkeys(
        ("num_gpu_blocks", "num_gpu_blocks_override", "kv_cache_memory_bytes"),
        "each history has its own pool; give check_manager pool_blocks for a large one",
    ),
}
BUDGETS = ("max_num_seqs", "max_num_batched_tokens", "max_num_scheduled_tokens")


def factory(
    groups: Sequence[Group],
    *,
    scheduler: bool = True,
    draft_tokens: int = 0,
    draft_method: str = "ngram",
    **settings: Any,
) -> Callable[[Limits], ManagerAdapter | SchedulerAdapter]:
    """Returns what `check_manager` takes.

    Args:
        groups: In one pool, and without sinks.
        scheduler: Whether vLLM's Scheduler chooses the batches. Otherwise kvproof does.
        draft_method: "ngram" or "eagle".
        settings: Fields of vLLM's CacheConfig and SchedulerConfig.
    """
    if any(group.pool or group.sink_tokens for group in groups):
        raise ValueError("vLLM's groups share pool 0, and the adapter gives them no sinks")
    if settings.get("async_scheduling"):
        raise ValueError("async_scheduling is not supported: steps never overlap in check_manager")
    for name, why in REFUSED.items():
        if settings.get(name):
            raise ValueError(f"{name} cannot be checked: {why}")
    setup = Setup(tuple(groups), draft_tokens, draft_method, tuple(settings.items()))
    if scheduler:
        return functools.partial(VllmScheduler, setup)
    return functools.partial(VllmManager, setup)


@dataclasses.dataclass(frozen=True)
class Setup:
    groups: tuple[Group, ...]
    draft_tokens: int
    draft_method: str
    settings: tuple[tuple[str, Any], ...]


@functools.cache
@ENGINE.guarded
def config_of(setup: Setup) -> Any:
    cache_fields = {field.name for field in dataclasses.fields(configs.CacheConfig)}
    cache = {"block_size": min(group.block_tokens for group in setup.groups)}
    schedule: dict[str, Any] = {"async_scheduling": False, "is_encoder_decoder": False}
    for name, value in setup.settings:
        (cache if name in cache_fields else schedule)[name] = value
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(MODEL))
        model = configs.ModelConfig(
            model=folder, skip_tokenizer_init=True, max_model_len=2048, enforce_eager=True
        )
        drafts = setup.draft_tokens and configs.SpeculativeConfig(
            method=setup.draft_method,
            num_speculative_tokens=setup.draft_tokens,
            model=None if setup.draft_method == "ngram" else folder,
            target_model_config=model,
            target_parallel_config=configs.ParallelConfig(),
        )
        return configs.VllmConfig(
            model_config=model,
            device_config=configs.DeviceConfig("cpu"),
            cache_config=configs.CacheConfig(**cache),
            scheduler_config=configs.SchedulerConfig(max_model_len=2048, **schedule),
            speculative_config=drafts or None,
            kv_events_config=configs.KVEventsConfig(enable_kv_cache_events=True, publisher="null"),
        )


def cache_group(index: int, group: Group, config: Any) -> Any:
    size = group.block_tokens
    heads = {"block_size": size, "num_kv_heads": 1, "head_size": 1, "dtype": torch.float32}
    if group.kind == "ssm":
        is_cached = config.cache_config.enable_prefix_caching
        size = size if is_cached else config.model_config.max_model_len
        spec = specs.MambaSpec(block_size=size, shapes=((1,),), dtypes=(torch.float32,))
        kind = kinds.MambaManager
        params = kind.Params(
            enable_prefix_caching=is_cached, num_speculative_blocks=config.num_speculative_tokens
        )
    elif group.kind == "window":
        spec, kind = specs.AttentionSpec(**heads), kinds.SlidingWindowManager
        params = kind.Params(sliding_window=group.window_tokens)
    else:
        spec, kind = specs.AttentionSpec(**heads), kinds.FullAttentionManager
        params = kind.Params()
    return specs.KVCacheGroup({f"layer{index}": spec}, specs.ManagerConfig(kind, params), size)


@dataclasses.dataclass
class StateColumn:
    """Where vLLM's model runner keeps a request's state in a Mamba table."""

    column: int
    accepted_drafts: int = 0
    tokens_before_drafts: int = 0


@ENGINE.adapter
class VllmCache(OptionalCalls):
    """What both ways of driving share: the manager, its requests, and the runner's side."""

    def __init__(self, setup: Setup, limits: Limits) -> None:
        # Building a config is slow, and only one manager is alive at a time.
        config = config_of(setup)
        config.model_config.max_model_len = limits.max_model_len
        config.cache_config.num_gpu_blocks = limits.num_blocks
        given = {name: value for name, value in setup.settings if name in BUDGETS and value}
        step_tokens = given.get("max_num_batched_tokens", limits.max_step_tokens)
        drawn = dict(zip(BUDGETS, (limits.max_requests, step_tokens, step_tokens), strict=True))
        for name, value in (drawn | given).items():
            setattr(config.scheduler_config, name, value)
        not_checked = [
            "the drafter's own cache, which `kvproof check -- vllm serve` checks"
        ] * bool(setup.draft_tokens and setup.draft_method != "ngram")
        if not isinstance(self, VllmScheduler):
            not_checked += [f"{name}, as kvproof chooses the batches" for name in given]
        groups = [cache_group(index, group, config) for index, group in enumerate(setup.groups)]
        retention = config.cache_config.prefix_cache_retention_interval
        layout = specs.KVCacheConfig(limits.num_blocks, [], groups, retention)
        block_size, hash_size = kv_cache_utils.resolve_kv_cache_block_sizes(layout, config)
        self.scheduler = Scheduler(
            config, layout, StructuredOutputManager(config), block_size, hash_size
        )
        self.manager = self.scheduler.kv_cache_manager
        self.is_cached = config.cache_config.enable_prefix_caching
        hash_function = get_hash_fn_by_name(config.cache_config.prefix_caching_hash_algo)
        kv_cache_utils.init_none_hash(hash_function)
        self.hasher = self.is_cached and kv_cache_utils.get_request_block_hasher(
            hash_size, hash_function, config.num_hash_lookahead_tokens
        )
        self.sampling = SamplingParams(max_tokens=limits.max_model_len, ignore_eos=True)
        self.requests: dict[int, Any] = {}
        self.columns: dict[int, dict[int, StateColumn]] = {}
        self.pending_copies: list[Copy] = []
        self.published: list[Any] = []
        keeps_all = retention is None or all(group.kind == "full" for group in setup.groups)
        self.declaration = Declaration(
            setup.groups,
            null_block=0,
            chunk_alignment=block_size if layout.has_mamba_layers and self.is_cached else 1,
            aborts_executing=True,
            reuses="computed_tokens" if self.is_cached and keeps_all else "nothing",
            hold_back_tokens=config.num_hash_lookahead_tokens,
            draft_tokens=setup.draft_tokens,
            salts=True,
            adapters=True,
            events=self.is_cached and setup.groups[0].kind == "full",
            not_checked=not_checked,
        )

    def new_request(self, request: Request) -> Any:
        adapter = request.adapter
        self.requests[request.id] = twin = VllmRequest(
            str(request.id),
            request.tokens[: request.prompt_tokens],
            self.sampling,
            None,
            arrival_time=request.id,
            lora_request=None
            if adapter is None
            else LoRARequest(str(adapter), adapter + 1, "none"),
            cache_salt=None if request.salt is None else str(request.salt),
            priority=request.priority,
            block_hasher=self.hasher or None,
        )
        return twin

    def tables(self, request: Request) -> Any:
        return self.manager.get_block_ids(str(request.id))

    def column_of(self, group: int, tokens: int) -> int:
        return (tokens - 1) // self.declaration.groups[group].block_tokens if self.is_cached else 0

    def states(self, request: Request, group: int, end: int) -> tuple[int, dict[int, int]]:
        table = self.tables(request)[group]
        columns = self.columns.setdefault(request.id, {})
        old = columns.get(group) or StateColumn(self.column_of(group, request.computed_tokens))
        first = min(end, len(request.tokens))
        columns[group] = new = StateColumn(self.column_of(group, end), 0, first)
        saves = {first + draft: table[new.column + draft] for draft in range(end - first + 1)}
        return table[old.column + old.accepted_drafts], saves

    def settle_states(self, request: Request, computed_tokens: int) -> None:
        """The runner copies an accepted state that ends a block into that block's column."""
        for group, state in self.columns.get(request.id, {}).items():
            state.accepted_drafts = computed_tokens - state.tokens_before_drafts
            size = self.declaration.groups[group].block_tokens
            boundary = computed_tokens // size * size
            source = state.column + boundary - state.tokens_before_drafts
            destination = boundary // size - 1
            if self.is_cached and source >= state.column and source != destination:
                table = self.tables(request)[group]
                self.pending_copies.append(Copy(table[source], table[destination]))
                if destination == state.column:
                    state.accepted_drafts = 0

    def forget_states(self, request: Request) -> None:
        # The runner finishes the step of a request that is aborted meanwhile.
        twin = self.requests[request.id]
        if twin.num_in_flight_tokens:
            self.settle_states(request, min(twin.num_computed_tokens, len(request.tokens)))
        self.columns.pop(request.id, None)

    def queue_copies(self, zeroed: Sequence[int] | None, copies: Sequence[Any] | None) -> None:
        self.pending_copies += [Copy(None, block) for block in zeroed or ()]
        self.pending_copies += [Copy(*copy) for copy in copies or ()]

    def copies(self) -> list[Copy]:
        copies, self.pending_copies = self.pending_copies, []
        return copies

    def free_blocks(self) -> int:
        return int(self.manager.block_pool.get_num_free_blocks())

    def free_list(self, pool: int) -> list[int]:
        # A block that is freed twice can tie the queue into a loop.
        block = self.manager.block_pool.free_block_queue.fake_free_list_head
        ids: list[int] = []
        while (block := block.next_free_block) and len(ids) < self.free_blocks():
            ids.append(block.block_id)
        return ids

    def publish(self, batch: Any) -> None:
        self.published += batch.events

    def events(self) -> list[Stored | Removed]:
        events: list[Stored | Removed] = []
        for event in self.published + self.manager.take_events():
            if isinstance(event, BlockRemoved) and event.group_idx == 0:
                events += map(Removed, event.block_hashes)
            elif isinstance(event, BlockStored) and event.group_idx == 0:
                events += chain(
                    event.parent_block_hash, event.block_hashes, event.token_ids, event.block_size
                )
        self.published = []
        return events


@ENGINE.adapter
class VllmScheduler(VllmCache):
    """The tables are those that the scheduler's outputs build in the model runner."""

    def __init__(self, setup: Setup, limits: Limits) -> None:
        super().__init__(setup, limits)
        self.scheduler.kv_event_publisher = self
        self.live: dict[int, Request] = {}
        self.runner_tables: dict[int, list[list[int]]] = {}
        self.sampled: dict[str, list[int]] = {}

    def add(self, request: Request) -> None:
        self.live[request.id] = request
        self.scheduler.add_request(self.new_request(request))

    def schedule(self) -> tuple[list[tuple[int, int, int]], list[int]]:
        drafts = {str(id): list(r.drafts) for id, r in self.live.items() if r.drafts}
        for twin in self.scheduler.running:
            twin.spec_token_ids = []
        self.scheduler.update_draft_token_ids(DraftTokenIds(list(drafts), list(drafts.values())))
        self.output = output = self.scheduler.schedule()
        starts = {}
        for new in output.scheduled_new_reqs:
            starts[new.req_id] = new.num_computed_tokens
            self.runner_tables[int(new.req_id)] = [list(table) for table in new.block_ids]
            self.columns.pop(int(new.req_id), None)
        old = output.scheduled_cached_reqs
        for id, start, blocks in zip(
            old.req_ids, old.num_computed_tokens, old.new_block_ids, strict=True
        ):
            starts[id] = start
            for table, more in zip(self.runner_tables[int(id)], blocks or (), strict=False):
                table += more
        self.queue_copies(output.new_block_ids_to_zero, output.kv_cache_block_copies)
        counts = output.num_scheduled_tokens
        self.sampled = {id: [] for id in counts}
        rows = [(int(id), starts[id], starts[id] + count) for id, count in counts.items()]
        return rows, sorted(map(int, output.preempted_req_ids))

    def tables(self, request: Request) -> list[list[int]]:
        return self.runner_tables[request.id]

    def commit(self, request: Request) -> None:
        self.settle_states(request, request.computed_tokens)
        twin = self.requests[request.id]
        self.sampled[twin.request_id] = request.tokens[twin.num_tokens :]
        if request.is_finished:
            twin.max_tokens = len(request.tokens) - request.prompt_tokens

    def end_step(self) -> None:
        result = ModelRunnerOutput(list(self.sampled), list(self.sampled.values()))
        self.scheduler.update_from_output(self.output, result)

    def free(self, request: Request, ending: str) -> None:
        self.forget_states(request)
        if ending == "aborted":
            self.scheduler.finish_requests(str(request.id), RequestStatus.FINISHED_ABORTED)
        for known in (self.live, self.requests, self.runner_tables):
            known.pop(request.id, None)


@ENGINE.adapter
class VllmManager(VllmCache):
    """Calls the manager as the scheduler does, but in any order that is legal."""

    def begin_step(self) -> None:
        self.manager.new_step_starts()

    def admit(self, request: Request) -> int:
        twin = self.new_request(request)
        twin.append_output_token_ids(request.tokens[request.prompt_tokens :])
        self.hit_blocks, hit, twin.shared_prefix_boundary = self.manager.get_computed_blocks(twin)
        return int(hit)

    def extend(self, request: Request, end: int) -> bool:
        twin = self.requests[request.id]
        is_new = twin.status == RequestStatus.WAITING
        count = end - request.computed_tokens
        hit = (request.computed_tokens, self.hit_blocks) if is_new else (0, None)
        if (
            self.manager.allocate_slots(twin, count, *hit, self.scheduler.num_lookahead_tokens)
            is None
        ):
            return False
        twin.status = RequestStatus.RUNNING
        twin.num_computed_tokens, twin.num_in_flight_tokens = end, count
        return True

    def copies(self) -> list[Copy]:
        copies, retained = self.manager.take_kv_cache_block_copies()
        self.manager.block_pool.free_blocks(retained)
        self.queue_copies(self.manager.take_new_block_ids(), copies)
        self.manager.take_boundary_state_offloads()
        return super().copies()

    def commit(self, request: Request) -> None:
        self.settle_states(request, request.computed_tokens)
        twin = self.requests[request.id]
        twin.num_computed_tokens, twin.num_in_flight_tokens = request.computed_tokens, 0
        if sampled := request.tokens[twin.num_tokens :]:
            twin.append_output_token_ids(sampled)
            self.manager.cache_blocks(twin, request.computed_tokens)

    def free(self, request: Request, ending: str) -> None:
        self.forget_states(request)
        twin = self.requests.pop(request.id)
        if ending == "finished":
            twin.status = RequestStatus.FINISHED_STOPPED
        self.manager.free(twin)
