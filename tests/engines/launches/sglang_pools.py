"""SGLang's allocators, and its copies within a pool."""

import torch

from . import recipe
from .batches import blank, bounded, ceil_div, counts_of, distinct_rows, ragged
from .sglang_support import (
    LARGE_SLOTS,
    byte_pool,
    lookup,
    module,
    new_slots,
    ops,
    output,
    requests,
    sources_and_targets,
    spans,
)

LONG = torch.int64


def pool_pages(draw):
    return LARGE_SLOTS if draw.large else 32


def some_pages(draw, pages, count=5):
    return distinct_rows(draw, pages, count, first=1, dtype=LONG)


def pointers(draw, tensors):
    addresses = torch.tensor([tensor.data_ptr() for tensor in tensors], dtype=torch.uint64)
    return draw.assume(addresses.to("cuda"), as_is=True)


@recipe
def allocate_for_extend(draw):
    batch, page = requests(draw), 4
    new = ragged(draw, batch.count, most=11)
    ops("memory.allocator").alloc_extend_kernel[(batch.count,)](
        *spans(draw, batch, new),
        bounded(draw, -1, batch.slots - 1, batch.count, dtype=LONG),
        some_pages(draw, batch.slots // page, ceil_div(new.total, page) + batch.count),
        blank(new.total, dtype=LONG),
        page,
    )


@recipe
def allocate_for_decode(draw):
    batch, page = requests(draw), 2
    ops("memory.allocator").alloc_decode_kernel[(batch.count,)](
        batch.lengths(),
        bounded(draw, 0, batch.slots - 1, batch.count, dtype=LONG),
        some_pages(draw, batch.slots // page, batch.count),
        blank(batch.count, dtype=LONG),
        page,
    )


@recipe
def free_window_pages(draw):
    pages, page = pool_pages(draw), 4
    freed = some_pages(draw, pages)
    slots = draw.ints([page * chosen + draw.number(0, page - 1) for chosen in freed.tolist()], LONG)
    draw.assume(slots, least=0, where=lambda cell, i: cell(slots, i) // page == cell(freed, i))
    mapping = lookup(draw, 0, pages * page - 1, pages * page)
    ops("memory.allocator").get_and_clear_swa_pages(slots, mapping, page)


@recipe
def write_rows(draw):
    """Each request's cached prefix is a tensor of its own, reached through its address."""
    batch = requests(draw, written=True)
    new = ragged(draw, batch.count, most=11)
    cached = draw.numbers(1, 40, batch.count)
    prefixes = [bounded(draw, 1, batch.slots - 1, length, dtype=LONG) for length in cached]
    starts = draw.assume(draw.ints(cached, LONG), as_is=True)
    counts = counts_of(draw, new, LONG)
    ends = draw.ints([a + b for a, b in zip(cached, new.counts, strict=True)], LONG)
    draw.assume(ends, where=lambda cell, i: cell(ends, i) == cell(starts, i) + cell(counts, i))
    ops("memory.common").write_req_to_token_pool_triton[(batch.count,)](
        *(batch.table, batch.rows, pointers(draw, prefixes), starts, ends, counts),
        *(new_slots(draw, batch.slots, new.total), batch.context),
    )


@recipe
def assign_rows(draw):
    batch = requests(draw, written=True)
    new = ragged(draw, batch.count, most=40)
    module("srt.mem_cache.allocation").assign_req_to_token_pool_func(
        batch.rows,
        batch.table,
        *spans(draw, batch, new),
        new_slots(draw, batch.slots, new.total),
        batch.count,
    )


@recipe
def last_slots(draw):
    batch = requests(draw)
    ops("memory.common").get_last_loc_triton(batch.table, batch.rows, batch.lengths(0))


@recipe
def last_slots_in_32_bits(draw):
    batch = requests(draw)
    ops("memory.common").get_last_loc_triton_safe(batch.table, batch.rows, batch.lengths(0))


def both_maps(draw, pages):
    """From virtual pages to physical ones, and back."""
    return output(draw, pages, dtype=LONG), output(draw, pages, dtype=LONG)


@recipe
def bind_new_pages(draw):
    pages = pool_pages(draw)
    ops("memory.virtual_slot").alloc_bind_inplace(
        some_pages(draw, pages), *both_maps(draw, pages), pages - 5 - draw.number(0, 9)
    )


@recipe
def bind_pages(draw):
    pages = pool_pages(draw)
    ops("memory.virtual_slot").bind_inplace(
        some_pages(draw, pages), some_pages(draw, pages), *both_maps(draw, pages)
    )


@recipe
def unbind_pages(draw):
    physical = distinct_rows(draw, 32, 24, first=1, pad=-1, dtype=LONG)
    ops("memory.virtual_slot").free_unbind_inplace(
        some_pages(draw, 24), physical, blank(32, dtype=LONG)
    )


@recipe
def translate_slots(draw):
    pages, page = pool_pages(draw), draw.one_of(1, 4)
    ops("memory.virtual_slot").translate_token_ids(
        loc=bounded(draw, -1, pages * page - 1, 9, dtype=LONG),
        v2p=lookup(draw, -1, pages - 1, pages),
        page_size=page,
    )


@recipe
def copy_pages(draw):
    pool = byte_pool(draw, 16, 96)
    sources, targets = sources_and_targets(draw, len(pool), 3)
    ops("kvcache.copy_pages").copy_pages(pool.view(-1), targets, sources, *pool.shape)


@recipe
def zero_pages(draw):
    pool = byte_pool(draw, 16, 96)
    ops("kvcache.zero_pages").zero_pages(pool.view(-1), some_pages(draw, len(pool)), *pool.shape)


@recipe
def bind_and_zero_pages(draw):
    pool = byte_pool(draw, 16, 96)
    ops("kvcache.zero_pages").bind_zero_pages(
        pool.view(-1),
        some_pages(draw, len(pool)),
        *both_maps(draw, len(pool)),
        num_pages=len(pool),
        page_bytes=96,
        pages=some_pages(draw, len(pool)),
    )


@recipe
def move_in_all_layers(draw):
    """The layers are reached through their addresses, so they stay small."""
    layers = [draw.floats(16, 2, 12, dtype=torch.float16) for _ in range(4)]
    sources, targets = sources_and_targets(draw, 16, 3)
    ops("kvcache.cache_move").copy_all_layer_kv_cache_func(
        pointers(draw, layers),
        draw.assume(draw.ints([48] * 4, LONG), as_is=True),
        *(targets, sources, 3, 4),
        {"byte_tiles": 2, "bytes_per_tile": 32, "num_warps": 4},
    )


@recipe
def clear_rejected_drafts(draw):
    ring, drafts, count = 8, 3, draw.number(2, 4)
    pool = draw.pool(6 * ring, 32)
    ops("kvcache.dsv4_c128_cleanup").clear_unaccepted_c128_draft_states(
        pool,
        distinct_rows(draw, len(pool) // ring, count, first=1, dtype=LONG),
        bounded(draw, 1, 2**20, count, dtype=LONG),
        bounded(draw, 1, drafts, count),
        ring_size=ring,
        num_draft_tokens=drafts,
    )


@recipe
def pool_pairs(draw):
    """Padding has slot 0, and reads the last row of the state."""
    count, ring = draw.number(3, 5), 4
    pool = draw.pool(8 * ring + 1, 2, 16)
    ops("attention.dsv4.c2_decode_pool").c2_decode_pool(
        draw.floats(count, 16),
        draw.floats(count, 16),
        bounded(draw, 0, 2**20, count, dtype=LONG),
        bounded(draw, 0, 99, count, dtype=LONG),
        bounded(draw, -1, 49, count, dtype=LONG),
        distinct_rows(draw, (len(pool) - 1) // ring, count, first=1, dtype=LONG),
        *pool.unbind(1),
        len(pool) - 1,
        ring_size=ring,
    )
