"""transformers' continuous batching: its own batch processor, with no model and no tensors."""

from types import SimpleNamespace

import torch
from transformers import ContinuousBatchingConfig, PreTrainedConfig
from transformers.generation.continuous_batching.cache import PagedAttentionCache
from transformers.generation.continuous_batching.continuous_api import ContinuousBatchProcessor
from transformers.generation.continuous_batching.distributed import DistributedHelper
from transformers.generation.continuous_batching.offloading_manager import OffloadingManager
from transformers.generation.continuous_batching.requests import TMP_TOKEN_ID, RequestState
from transformers.generation.continuous_batching.scheduler import SCHEDULER_MAPPING

from kvproof.managers import Declaration, Group

PAGE_TOKENS = 4
# A sliding layer is a ring. kvproof's rings have one block, so the window is one page.
GROUPS = {
    "full_attention": Group("full", PAGE_TOKENS),
    "sliding_attention": Group("ring", ring_tokens=PAGE_TOKENS, entry_tokens=PAGE_TOKENS),
}
# With this head, a sector is one block. The first two sectors are never handed out.
HEAD_DIM, TRASH_BLOCKS = 8, 2


class Processor(ContinuousBatchProcessor):
    """Keeps `prepare_next_batch` and `update_batch`, and stands in for their inputs and outputs."""

    def __init__(self, cache, scheduler, helper, overlaps):
        self.cache, self.scheduler, self.max_batch_tokens = cache, scheduler, cache.max_batch_tokens
        self.offloading_manager = OffloadingManager(cache, scheduler, 0.0, 0.8, None, helper)
        self.model_runner = SimpleNamespace(maybe_pad_inputs=lambda *_: (0, 0), pad_inputs=False)
        self.output_router = SimpleNamespace(deliver_batch=lambda _: None)
        self.inputs_and_outputs, self.logit_processor, self.use_async_batching = (
            self,
            None,
            overlaps,
        )
        self.batch = {}

    def __del__(self):
        pass  # The real one collects all garbage.

    def _update_tp_group_state(self):
        return False

    def prepare_batch_tensors(self, requests_in_batch, **_):
        for future in requests_in_batch:
            future.state.position_offset += future.query_length
            if future.has_new_token:
                future.state.tokens_to_process = [TMP_TOKEN_ID]
            self.batch[future.state.request_id] = future

    def prepare_batch_update(self):
        return self.outputs

    def update(self, future, token):
        self.outputs = [future], [token], None
        self.update_batch()


class Transformers:
    def __init__(self, limits, layers=("full_attention",), scheduler="fifo", overlaps=False):
        self.declaration = Declaration(
            [GROUPS[layer] for layer in layers],
            reuses="computed_tokens" if layers == ("full_attention",) else "nothing",
            forks=True,
            overlaps=overlaps,
            aborts_executing=True,
            not_checked=["offloading to the CPU", "the scheduling of num_return_sequences"],
        )
        model = PreTrainedConfig(
            num_hidden_layers=len(layers), layer_types=list(layers), sliding_window=PAGE_TOKENS,
            num_attention_heads=1, head_dim=HEAD_DIM, hidden_size=HEAD_DIM, vocab_size=8,
        )  # fmt: skip
        config = ContinuousBatchingConfig(
            page_size=PAGE_TOKENS, num_blocks=limits.num_blocks // len(layers),
            max_batch_tokens=limits.max_step_tokens, max_memory_percent=1e6,
        )  # fmt: skip
        helper = DistributedHelper(None, None)
        self.cache = PagedAttentionCache(model, config, "cpu", helper, torch.float16)
        self.scheduler = SCHEDULER_MAPPING[scheduler](self.cache, None, limits.max_requests)
        self.processor = Processor(self.cache, self.scheduler, helper, overlaps)
        self.running, self.pending, self.in_flight = {}, [], []

    def add(self, request):
        state = RequestState(request.id, list(request.tokens), max_new_tokens=None)
        self.scheduler.add_waiting_request(state)

    def schedule(self):
        self.processor.batch = {}
        self.in_flight.append(self.processor.batch)
        self.processor.prepare_next_batch()
        # A request that is offloaded comes back as another state.
        active = self.scheduler.active_requests
        preempted = [id for id, state in self.running.items() if active.get(id) is not state]
        for id in preempted:
            del self.running[id]
        rows = []
        for id, future in self.processor.batch.items():
            self.running[id] = future.state
            end = future.state.position_offset
            rows.append((id, end - future.query_length, end))
        return rows, preempted

    def commit(self, request):
        future = self.in_flight[0].pop(request.id)
        if request.is_finished:
            future.state._eos_token_ids = {request.tokens[-1]}
        self.processor.update(future, request.tokens[-1])

    def end_step(self):
        # The processor also updates the rows of requests that are gone by now.
        for future in self.in_flight.pop(0).values():
            self.processor.update(future, 0)

    def free(self, request, ending):
        self.running.pop(request.id, None)
        if ending == "aborted":
            self.scheduler.set_request_cancellation(request.id)

    def drop(self, request):
        self.free(request, "aborted")

    def fork(self, parent, child):
        """As `update_batch` forks a prompt, but at any length."""
        self.cache.pool.try_to_free_sectors()
        pairs = {name: ([], []) for name in self.cache.cache_allocators}
        if not self.cache.prepare_fork_request(self.running[parent.id], [child.id], pairs):
            return False
        state = self.running[parent.id].fork(child.id)
        state.generated_tokens[-1:] = state.tokens_to_process = child.tokens[-1:]
        self.running[child.id] = self.scheduler.active_requests[child.id] = state
        for sources, destinations in pairs.values():
            self.pending += zip(sources, destinations, strict=True)
        return True

    def copies(self):
        pending, self.pending = self.pending, []
        return [(source - TRASH_BLOCKS, target - TRASH_BLOCKS) for source, target in pending]

    def tables(self, request):
        tables = [one.block_table[request.id] for one in self.cache.cache_allocators.values()]
        return [[block - TRASH_BLOCKS for block in table] for table in tables]

    def free_blocks(self):
        pool = self.cache.pool
        return pool.num_free_sectors + sum(
            pool.count_free_blocks(one.index) + len(one.ledger.cached_blocks)
            for one in self.cache.cache_allocators.values()
        )
