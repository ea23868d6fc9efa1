"""The GPU runner's bookkeeping: inputs, tables and slots before a step, and updates after it."""

from unittest import mock

import torch

from . import batches
from .vllm_support import engine, recipe

GPU = "v1.worker.gpu"
VOCABULARY = 200
DRAFTS = 2
PAGE_TOKENS = 16


class Step:
    """A batch, and the runner's rows of state for the requests that it holds."""

    def __init__(self, draw, pad=None):
        self.draw = draw
        self.capacity, self.most_tokens = 16, 128
        self.queries = batches.ragged(draw, draw.number(4, 8), most=8)
        self.requests, self.starts = self.queries.requests, self.queries.starts
        self.rows = batches.distinct_rows(
            draw, self.capacity, self.requests, pad=pad, dtype=torch.int64
        )

    def count(self, cell, request):
        return cell(self.starts, request + 1) - cell(self.starts, request)

    def per_row(self, least, most, *shape, dtype=torch.int32):
        return batches.bounded(self.draw, least, most, self.capacity, *shape, dtype=dtype)

    def token_ids(self, *shape, dtype=torch.int32):
        return batches.bounded(self.draw, 0, VOCABULARY - 1, *shape, dtype=dtype)

    def all_token_ids(self):
        return self.token_ids(self.capacity, self.most_tokens)

    def positions(self):
        last = self.most_tokens - 1
        return batches.bounded(self.draw, 0, last, self.queries.total, dtype=torch.int64)

    def computed(self, spare=0):
        """Tokens before this step, which leave room for it."""
        room = self.most_tokens - spare
        computed = self.draw.ints(self.draw.numbers(0, room - self.queries.longest, self.capacity))

        def leaves_room(cell, i):
            return cell(computed, cell(self.rows, i)) + self.count(cell, i) <= room

        return self.draw.assume(computed, least=0, most=room, where=leaves_room)

    def logits(self):
        """A request has logits for its last token and its drafts."""
        counts = [self.draw.number(1, min(n, DRAFTS + 1)) for n in self.queries.counts]
        logits = batches.ragged(self.draw, counts=counts)
        starts = logits.starts
        self.draw.assume(
            starts,
            where=lambda cell, i: cell(starts, i + 1) - cell(starts, i) <= self.count(cell, i),
        )
        return logits

    def counts_below(self, batch, least, fewer=0):
        """For each request, at most its count in `batch`, less `fewer`."""
        counts = self.draw.ints([self.draw.number(least, n - fewer) for n in batch.counts])

        def fits(cell, i):
            return cell(counts, i) + fewer <= cell(batch.starts, i + 1) - cell(batch.starts, i)

        return self.draw.assume(counts, least=least, where=fits)

    def ints(self, *shape, dtype=torch.int32):
        return self.draw.blank(*shape, dtype=dtype)


def block_tables(step, **parallel):
    """Two groups, with the tables full."""
    draw, buffers = step.draw, engine(f"{GPU}.buffer_utils")
    page_tokens = [PAGE_TOKENS, 2 * PAGE_TOKENS]
    columns = [step.most_tokens // tokens for tokens in page_tokens]
    with (
        mock.patch.object(buffers, "is_uva_available", return_value=False),
        mock.patch.object(buffers, "is_pin_memory_available", return_value=False),
    ):
        tables = engine(f"{GPU}.block_table").BlockTables(
            page_tokens,
            step.capacity,
            80,
            columns,
            "cuda",
            sliding_window_reach=[0, 40],
            **parallel,
        )
    pages = 2**22 if draw.large else 100
    for table, width in zip(tables.block_tables, columns, strict=True):
        table.gpu = batches.page_table(draw, pages, step.capacity, width)
    tables.init_block_table_layout_tensors()
    for table in tables.input_block_tables:
        draw.assume(table)
    for layout in (
        tables.block_table_ptrs, tables.input_block_table_ptrs, tables.block_table_strides,
        tables.block_sizes_tensor, tables.sliding_window_reach,
    ):  # fmt: skip
        draw.assume(layout, as_is=True)
    used = draw.ints([draw.numbers(0, width, step.capacity) for width in columns])
    tables.num_blocks.gpu = draw.assume(
        used,
        least=0,
        where=lambda cell, group, row: (
            cell(used, group, row) <= cell(tables.block_table_strides, group)
        ),
    )
    return tables


@recipe
def gather_block_tables(draw):
    step = Step(draw)
    tables = block_tables(step)
    tables.gather_block_tables(step.rows, step.requests + 2, num_computed_tokens=step.computed())


def map_slots(draw, **parallel):
    step = Step(draw)
    tables = block_tables(step, **parallel)
    tables.compute_slot_mappings(step.rows, step.starts, step.positions(), 80)


@recipe
def slot_mappings(draw):
    map_slots(draw)


@recipe
def slot_mappings_of_a_rank(draw):
    map_slots(draw, cp_size=2, cp_rank=draw.number(0, 1), cp_interleave=4)


@recipe
def apply_staged_writes(draw):
    step = Step(draw)
    table, counts = step.ints(step.capacity, 24), step.queries.counts
    rows = batches.distinct_rows(draw, step.capacity, step.requests)
    columns = draw.ints([draw.number(0, 24 - count) for count in counts])
    draw.assume(
        columns, least=0, where=lambda cell, i: cell(columns, i) + step.count(cell, i) <= 24
    )
    engine(f"{GPU}.buffer_utils")._apply_write_kernel[step.requests, 1](
        table, 24, rows, columns, step.token_ids(step.queries.total), step.starts[1:], None,
        BLOCK_SIZE=1024, MULTI_GROUP=False,
    )  # fmt: skip


@recipe
def prefill_inputs(draw):
    step = Step(draw)
    engine(f"{GPU}.input_batch").prepare_prefill_inputs(
        step.ints(step.queries.total), step.ints(DRAFTS, step.capacity), step.rows, step.starts,
        step.all_token_ids(), step.per_row(1, step.most_tokens), step.computed(),
    )  # fmt: skip


@recipe
def positions_and_lengths(draw):
    step = Step(draw)
    engine(f"{GPU}.input_batch").prepare_pos_seq_lens(
        step.rows, step.starts, step.computed(), step.ints(step.queries.total, dtype=torch.int64),
        step.ints(step.capacity),
    )  # fmt: skip


@recipe
def combine_sampled_and_drafts(draw):
    step = Step(draw)
    logits = step.logits()
    engine(f"{GPU}.input_batch").combine_sampled_and_draft_tokens(
        step.ints(step.queries.total), step.rows,
        step.token_ids(step.capacity, 1, dtype=torch.int64), step.starts,
        batches.sequence_lengths(draw, step.queries, step.most_tokens),
        step.per_row(1, step.most_tokens), step.token_ids(step.capacity, DRAFTS, dtype=torch.int64),
        logits.starts, logits.total,
    )  # fmt: skip


@recipe
def expand_rows(draw):
    step = Step(draw)
    logits = step.logits()
    engine(f"{GPU}.input_batch").expand_idx_mapping(
        step.rows, logits.total, logits.starts, DRAFTS + 1
    )


@recipe
def count_sampled_and_rejected(draw):
    step = Step(draw)
    logits = step.logits()
    engine(f"{GPU}.input_batch").get_num_sampled_and_rejected(
        step.counts_below(logits, 1),
        batches.sequence_lengths(draw, step.queries, step.most_tokens), logits.starts,
        step.rows, step.per_row(1, step.most_tokens),
    )  # fmt: skip


@recipe
def post_update(draw):
    step = Step(draw, pad=-1)
    logits = step.logits()
    sampled = step.counts_below(logits, 0)
    lengths = draw.ints(draw.numbers(1, step.most_tokens - logits.longest, step.capacity))

    def leaves_room(cell, i):
        return cell(lengths, cell(step.rows, i)) + cell(sampled, i) <= step.most_tokens

    engine(f"{GPU}.input_batch").post_update(
        step.rows, step.per_row(0, step.most_tokens),
        step.ints(step.capacity, 1, dtype=torch.int64), step.ints(step.capacity, VOCABULARY),
        step.token_ids(step.requests, DRAFTS + 1, dtype=torch.int64), sampled,
        step.counts_below(logits, 0, fewer=1), step.starts, step.all_token_ids(),
        draw.assume(lengths, least=1, most=step.most_tokens, where=leaves_room),
    )  # fmt: skip


@recipe
def advance_computed_tokens(draw):
    step = Step(draw)
    engine(f"{GPU}.input_batch").post_update_num_computed_tokens(
        step.rows, step.computed(), step.starts
    )
