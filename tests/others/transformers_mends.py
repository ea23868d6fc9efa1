"""Each of these takes one cause in docs/findings.md out of transformers."""

from transformers.generation.continuous_batching.cache import PagedAttentionCache
from transformers.generation.continuous_batching.continuous_api import ContinuousBatchProcessor
from transformers.generation.continuous_batching.requests import RequestStatus
from transformers.generation.continuous_batching.scheduler import Scheduler


def last_blocks_are_not_cached(patch):
    mark = PagedAttentionCache.mark_complete_blocks

    def while_it_has_blocks(cache, state, blocks):
        status, state._status = state._status, RequestStatus.DECODING
        mark(cache, state, blocks)
        state._status = status

    patch.setattr(PagedAttentionCache, "mark_complete_blocks", while_it_has_blocks)


def cancelling_leaves_admission_closed(patch):
    clear = Scheduler.clear_cancelled_requests

    def reopening(scheduler):
        cancelled = clear(scheduler)
        scheduler.block_new_requests &= not cancelled
        return cancelled

    patch.setattr(Scheduler, "clear_cancelled_requests", reopening)


def cancelled_request_is_updated(patch):
    clear = Scheduler.clear_cancelled_requests

    def finishing(scheduler):
        cancelled = clear(scheduler)
        for state in cancelled:
            state.status = RequestStatus.FINISHED
        return cancelled

    patch.setattr(Scheduler, "clear_cancelled_requests", finishing)


def chunk_before_the_last_is_not_cached(patch):
    update = ContinuousBatchProcessor.update_batch

    def marking_it(processor):
        for future in processor.inputs_and_outputs.prepare_batch_update()[0]:
            if not future.has_new_token and future.state.status == RequestStatus.DECODING:
                processor.cache.mark_complete_blocks(future.state, future.complete_blocks)
        update(processor)

    patch.setattr(ContinuousBatchProcessor, "update_batch", marking_it)


ALL = [
    last_blocks_are_not_cached,
    cancelling_leaves_admission_closed,
    cancelled_request_is_updated,
    chunk_before_the_last_is_not_cached,
]
