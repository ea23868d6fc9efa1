"""One engine core, called as its server and its clients call it."""

import copy
import math
import time
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch
from vllm import SamplingParams
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import (
    MultiModalBatchedField,
    MultiModalFeatureSpec,
    MultiModalFieldElem,
    MultiModalKwargsItem,
    PlaceholderRange,
)
from vllm.v1.engine import EngineCoreRequest

from kvproof import _core
from kvproof._engine.adapter import Pool
from kvproof._engine.grids import pages_kept
from kvproof._engine.processes.tasks import Process
from kvproof._vllm.binding import Binding
from kvproof._vllm.probe import Probe

T = TypeVar("T")
Rest = ParamSpec("Rest")


def _image(position: int, tokens: int, image: int) -> Any:
    parts = torch.arange(tokens) + _core.image_symbol(image, 0)
    data = MultiModalKwargsItem(
        {"parts": MultiModalFieldElem(data=parts, field=MultiModalBatchedField())}
    )
    name = f"image-{image}-{tokens}"
    return MultiModalFeatureSpec(
        data=data, modality="image", identifier=name, mm_position=PlaceholderRange(position, tokens)
    )


def blocks_of_longest_request(group: Any, config: Any) -> int:
    if hasattr(group, "max_allocated_blocks_per_request"):
        return int(group.max_allocated_blocks_per_request(config))
    spec = group.kv_cache_spec
    return -(-int(spec.max_memory_usage_bytes(config)) // int(spec.page_size_bytes))


def _pool_of(name: str, pool: Any, held: list[int]) -> Pool:
    blocks, queue = pool.num_gpu_blocks - 1, pool.free_block_queue
    free: list[int] = []
    block = queue.fake_free_list_head.next_free_block
    while block is not None and block is not queue.fake_free_list_tail and len(free) <= blocks:
        free.append(block.block_id)
        block = block.next_free_block
    return Pool(name, free, queue.num_free_blocks, held, blocks)


def _in_its_process(
    method: Callable[Concatenate["Clients", Rest], T],
) -> Callable[Concatenate["Clients", Rest], T]:
    def called(clients: "Clients", /, *arguments: Rest.args, **options: Rest.kwargs) -> T:
        result: T = clients.process.call(lambda: method(clients, *arguments, **options))
        return result

    return called


class Clients:
    def __init__(self, process: Process, core: Any, new_scheduler: Callable[..., Any]) -> None:
        self.process, self.core, self.config = process, core, core.vllm_config
        self.probes: list[Probe] = [worker.worker.probe for _, worker in core.model_executor.ranks]
        self.new_scheduler = new_scheduler
        self.full_pool = core.scheduler.kv_cache_config
        self.first_turns: dict[int, _core.EngineArrival] = {}
        self.arrivals = 0
        self.has_executed = False
        self.all_pages: list[tuple[_core.EngineLayer, int]] = []
        groups = self.full_pool.kv_cache_groups
        # With the null block.
        self.fewest_blocks = 1 + sum(
            blocks_of_longest_request(group, self.config) for group in groups
        )

    def bind_caches(self, binding: Binding) -> None:
        known = len(binding.stamps.caches)
        for rank, (process, _) in enumerate(self.core.model_executor.ranks):
            among_its_stage = rank % self.config.parallel_config.tensor_parallel_size
            process.call(binding.add, self.probes[rank].passes, among_its_stage, process.name)
        self.all_pages = [(layer, layer.grid.pages) for layer, _ in binding.stamps.caches[known:]]

    @_in_its_process
    def renew(self, spare_blocks: int, chunk_tokens: int) -> dict[str, Any]:
        """A new scheduler costs far less than a new engine."""
        pool = copy.copy(self.full_pool)
        pool.num_blocks = min(self.fewest_blocks + spare_blocks, pool.num_blocks)
        self.config.cache_config.num_gpu_blocks = pool.num_blocks
        flags = {"num_gpu_blocks_override": pool.num_blocks}
        if chunk_tokens:
            flags["long_prefill_token_threshold"] = chunk_tokens
            self.config.scheduler_config.long_prefill_token_threshold = chunk_tokens
        if self.config.kv_transfer_config is not None:
            flags["kv_transfer_config"] = self.config.kv_transfer_config
        self.core.scheduler = self.new_scheduler(kv_cache_config=pool)
        for layer, pages in self.all_pages:
            layer.grid.pages = pages_kept(pages, self.full_pool.num_blocks, pool.num_blocks)
        self.first_turns.clear()
        return flags

    @_in_its_process
    def submit(
        self, arrival: _core.EngineArrival, for_connector: Any = None, max_tokens: int = 0
    ) -> None:
        first = self.first_turns[arrival.request] = self.first_turns.get(arrival.request, arrival)
        self.arrivals += 1
        sampling = SamplingParams(
            max_tokens=max_tokens or arrival.max_tokens,
            temperature=float(first.is_random),
            stop_token_ids=[_core.STOP_TOKEN],
            detokenize=False,
            extra_args=for_connector and {"kv_transfer_params": copy.deepcopy(for_connector)},
        )
        adapter = first.adapter and LoRARequest(f"adapter-{first.adapter}", first.adapter, "absent")
        request = EngineCoreRequest(
            request_id=str(arrival.request),
            prompt_token_ids=arrival.prompt,
            mm_features=[_image(*image) for image in arrival.images] or None,
            sampling_params=sampling,
            pooling_params=None,
            arrival_time=float(self.arrivals),
            lora_request=adapter or None,
            cache_salt=None if first.salt is None else f"salt-{first.salt}",
            data_parallel_rank=None,
            priority=first.priority,
            resumable=first.streams,
        )
        self.core.add_request(*self.core.preprocess_add_request(request))

    @_in_its_process
    def abort(self, request: int) -> None:
        self.core.abort_requests([str(request)])

    @_in_its_process
    def step(self) -> list[Any]:
        by_client, self.has_executed = self.core.step_fn() if self.is_busy() else (None, False)
        self.core.post_step(self.has_executed)
        return [output for outputs in (by_client or {}).values() for output in outputs.outputs]

    @_in_its_process
    def step_beside_a_replica(self) -> list[Any]:
        outputs = self.step()
        if not self.has_executed:
            self.core.execute_dummy_batch()
        return outputs

    @_in_its_process
    def poll(self) -> list[Any]:
        if self.is_busy():
            return self.step()
        scheduled = self.core.scheduler.schedule()
        done = self.core.model_executor.execute_model(scheduled, non_block=True).result()
        self.core.scheduler.update_from_output(scheduled, done)
        return []

    @_in_its_process
    def reset(self, preempts: bool) -> bool:
        try:
            return bool(self.core.reset_prefix_cache(reset_running_requests=preempts))
        except RuntimeError as error:
            # It says that it cannot while a transfer holds blocks, and a server then goes on.
            if self.core.scheduler.connector is None or "not supported" not in str(error):
                raise
            return False

    @_in_its_process
    def pause_and_resume(self) -> list[Any]:
        self.core.pause_scheduler(mode="keep", clear_cache=False)
        # Empty steps follow these for as long as a transfer is in flight.
        outputs = [one for _ in list(self.core.batch_queue or ()) for one in self.step()]
        self.core.resume_scheduler()
        return outputs

    @_in_its_process
    def sleep_and_wake(self) -> None:
        # A server does so before it lets the worker sleep.
        self.core.abort_requests(list(self.core.scheduler.requests))
        while self.is_busy():
            self.step()
            time.sleep(0)  # Its threads get their turn.
        self.core.sleep(1)
        self.core.wake_up()

    def is_busy(self) -> bool:
        return bool(self.core.scheduler.has_requests() or self.core.batch_queue)

    def pools(self) -> list[Pool]:
        manager, connector = self.core.scheduler.kv_cache_manager, self.core.scheduler.connector
        held = [
            block.block_id
            for group in manager.coordinator.single_type_managers
            for own in group.req_to_blocks.values()
            for block in own
            if not block.is_null
        ]
        name = self.process.name and f"the pool of {self.process.name}"
        pools = [_pool_of(name, manager.block_pool, held)]
        for one in getattr(connector, "_connectors", [connector]):
            if on_host := getattr(getattr(one, "scheduler_manager", None), "cpu_block_pool", None):
                pools.append(_pool_of("the host's pool", on_host, []))
        return pools

    def block_sizes(self) -> list[int]:
        managers = self.core.scheduler.kv_cache_manager.coordinator.single_type_managers
        return [manager.block_size for manager in managers]

    def block_tokens(self) -> int:
        sizes = self.block_sizes()
        # A state that is never cached has one block for the whole context.
        ends = [size for size in sizes if size != self.config.model_config.max_model_len]
        return math.lcm(*ends or sizes)

    def plant_mistake(self) -> None:
        """The runner is told that every new request has the first one's blocks."""
        scheduler, schedule = self.core.scheduler, self.core.scheduler.schedule
        first: list[Any] = []

        def mistaken(*arguments: Any, **options: Any) -> Any:
            step = schedule(*arguments, **options)
            for request in step.scheduled_new_reqs:
                first.append(request.block_ids)
                request.block_ids = copy.deepcopy(first[0])
            return step

        scheduler.schedule = mistaken
