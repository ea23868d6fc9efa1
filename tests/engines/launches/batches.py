"""Index tensors that many recipes need, each with the facts that an engine guarantees of it.

`rows` is the size of the pool that is indexed. Values are drawn from its first rows, so that a
large pool costs nothing; the facts cover all of it.
"""

import itertools
from dataclasses import dataclass

import torch

DRAWN_ROWS = 4096


def ceil_div(dividend, divisor):
    return -(-dividend // divisor)


def running_totals(counts):
    return [0, *itertools.accumulate(counts)]


def bounded(draw, least, most, *shape, dtype=torch.int32, **facts):
    """Any values from `least` to `most`."""
    most = min(most, torch.iinfo(dtype).max)
    values = draw.random.integers(least, min(most, least + DRAWN_ROWS) + 1, shape)
    return draw.assume(draw.ints(values, dtype), least=least, most=most, **facts)


def distinct_rows(draw, rows, *shape, first=0, pad=None, sink=None, dtype=torch.int32):
    """Slots, pages or states to write: no two the same, but for `pad` or `sink` in a few cells."""
    most = min(rows - 1, torch.iinfo(dtype).max)
    count = torch.Size(shape).numel()
    values = draw.distinct(first, min(most, first + max(count, DRAWN_ROWS)), count)
    filler = sink if pad is None else pad
    if filler is not None and count > 1:
        for cell in draw.distinct(1, count - 1, ceil_div(count, 5)):
            values[cell] = filler
    tensor = draw.ints(values, dtype).reshape(shape)
    return draw.assume(tensor, least=first, most=most, distinct=True, pad=pad, sink=sink)


def slots(draw, rows, tokens, *, first=0, pad=-1, dtype=torch.int64):
    """Where each token of a step is written, among `rows` slots."""
    return distinct_rows(draw, rows, tokens, first=first, pad=pad, dtype=dtype)


def page_table(draw, pages, requests, columns, *, first=0, dtype=torch.int32):
    """A table that is only read through, so requests may share pages."""
    return bounded(draw, first, pages - 1, requests, columns, dtype=dtype)


@dataclass
class Ragged:
    """Request `i` has rows `starts[i]` to `starts[i + 1]` of a flat tensor of `total` rows."""

    counts: list[int]
    starts: torch.Tensor
    total: int
    longest: int

    @property
    def requests(self):
        return len(self.counts)


def ragged(draw, requests=None, *, least=1, most=6, counts=None, dtype=torch.int32):
    """The facts allow any counts from `least` to `longest` that add up to `total`."""
    if counts is None:
        counts = draw.numbers(least, most, requests or draw.number(2, 4))
    total, longest, last = sum(counts), max(counts), len(counts)
    starts = draw.ints(running_totals(counts), dtype)
    draw.assume(
        starts,
        least=0,
        most=total,
        rising=(least, longest),
        where=lambda cell, i: (cell(starts, 0) == 0) & (cell(starts, last) == total),
    )
    return Ragged(counts, starts, total, longest)


def counts_of(draw, batch, dtype=torch.int32):
    """Each request's count of rows, as a tensor."""
    counts = draw.ints(batch.counts, dtype)
    return draw.assume(
        counts,
        least=0,
        most=batch.longest,
        where=lambda cell, i: cell(counts, i) == cell(batch.starts, i + 1) - cell(batch.starts, i),
    )


def sequence_lengths(draw, batch, most, dtype=torch.int32):
    """Each request's length with this step's rows, so at least their count."""
    lengths = draw.ints([draw.number(count, most) for count in batch.counts], dtype)
    return draw.assume(
        lengths,
        least=0,
        most=most,
        where=lambda cell, i: cell(lengths, i) >= cell(batch.starts, i + 1) - cell(batch.starts, i),
    )


def request_of_rows(draw, batch, dtype=torch.int32):
    """For each row of the flat tensor, the request that it belongs to."""
    owners = draw.ints([i for i, count in enumerate(batch.counts) for _ in range(count)], dtype)
    return draw.assume(
        owners,
        least=0,
        most=batch.requests - 1,
        where=lambda cell, i: (
            (cell(batch.starts, cell(owners, i)) <= i)
            & (cell(batch.starts, cell(owners, i) + 1) > i)
        ),
    )


@dataclass
class Paged:
    """A step's queries, and the pages of the sequences that they end."""

    queries: Ragged
    lengths: torch.Tensor
    table: torch.Tensor
    most_tokens: int


def paged(draw, pages, page_tokens, *, requests=None, most_queries=6, columns=3, first=0):
    """With `most_queries=1` it is a step of decoding."""
    most_tokens = columns * page_tokens
    queries = ragged(draw, requests, most=min(most_queries, most_tokens))
    table = page_table(draw, pages, queries.requests, columns, first=first)
    return Paged(queries, sequence_lengths(draw, queries, most_tokens), table, most_tokens)


def blank(*shape, dtype=torch.float32):
    """A tensor that the kernel fills."""
    return torch.zeros(shape, dtype=dtype, device="cuda")


def positions_of_rows(draw, batch, owners, dtype=torch.int64):
    """Where each query of a `Paged` batch is in its sequence; `owners` is `request_of_rows`."""
    queries = batch.queries
    ends = queries.counts if draw.device == "meta" else batch.lengths.tolist()
    spans = zip(ends, queries.counts, strict=True)
    positions = draw.ints([p for end, count in spans for p in range(end - count, end)], dtype)

    def counts_back(cell, i):
        to_end = cell(queries.starts, cell(owners, i) + 1) - i
        return cell(positions, i) == cell(batch.lengths, cell(owners, i)) - to_end

    return draw.assume(positions, least=0, most=batch.most_tokens - 1, where=counts_back)


def picks(draw, most, *shape, dtype=torch.int32):
    """What an indexer chose for each query: values from 0 to `most`, or -1."""
    most = min(most, torch.iinfo(dtype).max)
    values = draw.random.integers(0, min(most, DRAWN_ROWS) + 1, shape)
    values[draw.random.random(shape) < 0.2] = -1
    return draw.assume(draw.ints(values, dtype), least=0, most=most, pad=-1)
