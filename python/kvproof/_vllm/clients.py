"""A started vLLM, as the judge's server drives it. See `Engine` in serving/server.h."""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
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
from kvproof._vllm.probe import Probe
from kvproof._vllm.tables import Numbers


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


class Clients:
    def __init__(self, core: Any, new_scheduler: Callable[..., Any]) -> None:
        self.core, self.config = core, core.vllm_config
        self.probe: Probe = core.model_executor.driver_worker.worker.probe
        self.probe.running = self.running
        self.new_scheduler = new_scheduler
        self.full_pool = core.scheduler.kv_cache_config
        self.first_turns: dict[int, _core.EngineArrival] = {}
        self.arrivals = 0
        groups = self.full_pool.kv_cache_groups
        # With the null block.
        self.fewest_blocks = 1 + sum(
            blocks_of_longest_request(group, self.config) for group in groups
        )

    @functools.cached_property
    def all_pages(self) -> list[int]:
        return [layer.grid.pages for layer in self.layers()]

    def renew(self, spare_blocks: int, chunk_tokens: int) -> dict[str, int]:
        """A new scheduler costs far less than a new engine."""
        pool = copy.copy(self.full_pool)
        pool.num_blocks = min(self.fewest_blocks + spare_blocks, pool.num_blocks)
        self.config.cache_config.num_gpu_blocks = pool.num_blocks
        flags = {"num_gpu_blocks_override": pool.num_blocks}
        if chunk_tokens:
            flags["long_prefill_token_threshold"] = chunk_tokens
            self.config.scheduler_config.long_prefill_token_threshold = chunk_tokens
        self.core.scheduler = self.new_scheduler(kv_cache_config=pool)
        for layer, pages in zip(self.layers(), self.all_pages, strict=True):
            # Where blocks lie further apart than their pages reach, the last has no gap after it.
            block_pages = math.ceil(pages / self.full_pool.num_blocks)
            layer.grid.pages = pages - block_pages * (self.full_pool.num_blocks - pool.num_blocks)
        self.first_turns.clear()
        self.probe.lose_memory()
        return flags

    def layers(self) -> list[_core.EngineLayer]:
        return [cache.layer for cache in self.probe.caches]

    def be_judged_by(self, judge: _core.EngineJudge) -> None:
        self.probe.judge = judge

    def submit(self, arrival: _core.EngineArrival) -> None:
        first = self.first_turns[arrival.request] = self.first_turns.get(arrival.request, arrival)
        self.arrivals += 1
        sampling = SamplingParams(
            max_tokens=arrival.max_tokens,
            temperature=float(first.is_random),
            stop_token_ids=[_core.STOP_TOKEN],
            detokenize=False,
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

    def abort(self, request: int) -> None:
        self.core.abort_requests([str(request)])

    def step(self) -> list[tuple[int, list[int], bool]]:
        by_client, has_executed = self.core.step_fn()
        self.core.post_step(has_executed)
        return [
            (int(output.request_id), list(output.new_token_ids), output.finish_reason is not None)
            for outputs in (by_client or {}).values()
            for output in outputs.outputs
        ]

    def reset(self, preempts: bool) -> bool:
        return bool(self.core.reset_prefix_cache(reset_running_requests=preempts))

    def pause_and_resume(self) -> list[tuple[int, list[int], bool]]:
        self.core.pause_scheduler(mode="keep", clear_cache=False)
        outputs = []
        while self.core.batch_queue:
            outputs += self.step()
        self.core.resume_scheduler()
        return outputs

    def sleep_and_wake(self) -> None:
        # A server does so before it lets the worker sleep.
        self.core.abort_requests(list(self.core.scheduler.requests))
        while self.is_busy():
            self.step()
        self.core.sleep(1)
        self.core.wake_up()

    def is_busy(self) -> bool:
        return bool(self.core.scheduler.has_requests() or self.core.batch_queue)

    def running(self) -> Numbers:
        return np.array(
            [int(request.request_id) for request in self.core.scheduler.running], np.int64
        )

    def pool(self) -> tuple[list[int], int, list[int], int]:
        manager = self.core.scheduler.kv_cache_manager
        blocks = manager.block_pool.num_gpu_blocks - 1
        queue = manager.block_pool.free_block_queue
        free: list[int] = []
        block = queue.fake_free_list_head.next_free_block
        while block is not None and block is not queue.fake_free_list_tail and len(free) <= blocks:
            free.append(block.block_id)
            block = block.next_free_block
        held = [
            block.block_id
            for group in manager.coordinator.single_type_managers
            for own in group.req_to_blocks.values()
            for block in own
            if not block.is_null
        ]
        return free, queue.num_free_blocks, held, blocks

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
