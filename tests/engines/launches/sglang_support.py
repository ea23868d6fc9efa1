"""What SGLang's recipes share: its modules, and its index tensors with the dtypes that it passes.

A request has a row of `req_to_token` (int32), which holds the slot of each of its tokens. Rows,
lengths and slots to write are int64, and state indices int32. The padding of a captured batch
has row 0, slot 0 and state -1.
"""

import importlib.util
import math
import sys
from dataclasses import dataclass
from unittest import mock

import torch

from . import Draw
from .batches import DRAWN_ROWS, bounded, distinct_rows, ragged

LARGE_TABLE = (4097, 2**20)
LARGE_SLOTS = 2**25


def module(name):
    """SGLang is imported as on a host with no GPU. It then needs no package that only a GPU has,
    and its wrappers choose their Triton kernels over those that it compiles from CUDA."""
    with mock.patch.object(torch.cuda, "is_available", return_value=False):
        # These remember their first answer.
        importlib.import_module("sglang.srt.platforms").current_platform  # noqa: B018
        importlib.import_module("sglang.kernels.arch").current_arch()
        importlib.import_module("sglang.srt.utils").is_cuda()
        return importlib.import_module(f"sglang.{name}")


def module_without_cuda_kernels(name):
    """For a module that imports SGLang's package of CUDA kernels on any host, but calls none."""
    module("srt.mem_cache.memory_pool")
    if importlib.util.find_spec("sgl_kernel"):
        return module(name)
    sys.modules["sgl_kernel"] = mock.NonCallableMock()
    try:
        return module(name)
    finally:
        del sys.modules["sgl_kernel"]


def ops(name):
    return module(f"kernels.ops.{name}")


def set_mla_rows(*arguments):
    """The wrapper asks the platform whether it has Triton."""
    platforms = module("srt.platforms")
    with mock.patch.object(platforms, "_current_platform", platforms.CudaSRTPlatform()):
        ops("kvcache.mla_buffer").set_mla_kv_buffer_triton(*arguments)


class MetaDraw(Draw):
    def ints(self, values, dtype=torch.int32):
        return torch.tensor(values, dtype=dtype).to("meta")

    def floats(self, *shape, dtype=torch.float32, scale=1.0):
        return torch.empty(shape, dtype=dtype, device="meta")


def on_one_device(draw):
    """For a wrapper that refuses tensors on another device than the pool's."""
    if not draw.large:
        return draw
    return MetaDraw(draw.number(0, 2**31), large=True, states_facts=draw.states_facts)


def output(draw, *shape, dtype=torch.int32):
    """A tensor that the kernel fills, and whose size may follow a large table's."""
    return torch.zeros(shape, dtype=dtype, device="meta" if draw.large else "cuda")


def lookup(draw, least, most, *shape, dtype=torch.int64):
    """A table of indices whose size may follow a large pool's."""
    if not draw.large:
        return bounded(draw, least, most, *shape, dtype=dtype)
    return draw.assume(output(draw, *shape, dtype=dtype), least=least, most=most)


def byte_pool(draw, rows, *row_shape):
    """Its bytes are finite, and not far from 1, when read as a float of any width."""
    if draw.large:
        return draw.pool(rows, *row_shape, dtype=torch.uint8)
    return some_bytes(draw, rows, *row_shape)


def some_bytes(draw, *shape):
    return draw.ints(draw.random.integers(0x38, 0x42, shape).tolist(), torch.uint8)


def flags(draw, count):
    return draw.assume(draw.ints(draw.numbers(0, 1, count), torch.bool))


def new_slots(draw, slots, *shape, dtype=torch.int64):
    """`out_cache_loc`, for a kernel that lets padding write slot 0. Only one cell is drawn as
    padding, since two would race there, and the result would depend on their order."""
    count = math.prod(shape)
    drawn = draw.distinct(1, min(slots - 1, DRAWN_ROWS), count)
    drawn[draw.number(0, count - 1)] = 0
    most = min(slots - 1, torch.iinfo(dtype).max)
    tensor = draw.ints(drawn, dtype).view(shape)
    return draw.assume(tensor, least=1, most=most, distinct=True, sink=0)


def skipped_slots(draw, slots, tokens, pad=0):
    """`out_cache_loc`, for a kernel that promises to skip `pad`."""
    return distinct_rows(draw, slots, tokens, first=pad + 1, pad=pad, dtype=torch.int64)


def states(draw, pool, requests, dtype=torch.int32):
    return distinct_rows(draw, len(pool), requests, first=1, pad=-1, dtype=dtype)


def sources_and_targets(draw, rows, count, dtype=torch.int64):
    """For a copy: no row is named twice, in either."""
    return distinct_rows(draw, rows, 2, count, first=1, dtype=dtype).unbind()


def picks(draw, most, *shape):
    """What a top-k chose, or -1."""
    chosen = draw.random.integers(0, min(most, 4096) + 1, shape)
    chosen[draw.random.random(shape) < 0.25] = -1
    return draw.assume(draw.ints(chosen.tolist()), least=-1, most=most)


@dataclass
class Requests:
    """A batch, and the table of all requests."""

    draw: Draw
    table: torch.Tensor
    rows: torch.Tensor
    slots: int

    @property
    def count(self):
        return len(self.rows)

    @property
    def context(self):
        return self.table.shape[1]

    def lengths(self, least=1, spare=0, dtype=torch.int64):
        """Each leaves room in its row for `spare` more tokens."""
        return bounded(self.draw, least, self.context - spare, self.count, dtype=dtype)


def requests(draw, *, slots=None, count=None, written=False):
    """A batch that is only read may be padded with row 0."""
    shape = LARGE_TABLE if draw.large else (7, 64)
    slots = slots or (LARGE_SLOTS if draw.large else 256)
    count = count or draw.number(2, 4)
    table = lookup(draw, 0, min(slots, 2**31) - 1, *shape, dtype=torch.int32)
    sink = None if written else 0
    rows = distinct_rows(draw, shape[0], count, first=1, sink=sink, dtype=torch.int64)
    return Requests(draw, table, rows, slots)


def kv_lists(draw, slots, count=None, *, least=1, most=40, dtype=torch.int64):
    """`kv_indptr` and `kv_indices`: the slots that each query reads, one list after another."""
    lists = ragged(draw, count, least=least, most=most)
    return lists, bounded(draw, 0, slots - 1, max(lists.total, 1), dtype=dtype)


def spans(draw, batch, counts, dtype=torch.int64):
    """Where each request's `counts` new tokens start and end in its row."""
    first = [draw.number(0, 64 - counts.longest) for _ in counts.counts]
    starts = draw.ints(first, dtype)
    ends = draw.ints([a + b for a, b in zip(first, counts.counts, strict=True)], dtype)
    draw.assume(starts, least=0, most=batch.context)
    draw.assume(
        ends,
        least=0,
        most=batch.context,
        where=lambda cell, i: (
            cell(ends, i) - cell(starts, i) == cell(counts.starts, i + 1) - cell(counts.starts, i)
        ),
    )
    return starts, ends
