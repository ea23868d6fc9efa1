"""Small kernels of the kinds that engines have. Each is right until a flag says otherwise."""

import triton
import triton.language as tl


@triton.jit
def widened(index, CAST: tl.constexpr):
    if CAST:
        return index.to(tl.int64)
    else:
        return index


@triton.jit
def write(
    rows, pool, slots, row_stride, slot_stride,
    WIDTH: tl.constexpr, CAST: tl.constexpr = True, SKIPS: tl.constexpr = True,
):  # fmt: skip
    token = tl.program_id(0).to(tl.int64)
    slot = widened(tl.load(slots + token), CAST)
    if SKIPS and slot < 0:
        return
    lanes = tl.arange(0, WIDTH)
    tl.store(pool + slot * slot_stride + lanes, tl.load(rows + token * row_stride + lanes))


@triton.jit
def gather(out, pool, slots, slot_stride, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    token = tl.program_id(0)
    slot = widened(tl.load(slots + token), CAST)
    lanes = tl.arange(0, WIDTH)
    tl.store(out + token * WIDTH + lanes, tl.load(pool + slot * slot_stride + lanes))


@triton.jit
def write_paged(
    rows, keys, values, slots, block_stride,
    PAGE: tl.constexpr, WIDTH: tl.constexpr, CAST: tl.constexpr = True,
    OFFSETS: tl.constexpr = None,
):  # fmt: skip
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    lanes = tl.arange(0, WIDTH)
    row = tl.load(rows + token * WIDTH + lanes)
    inside = slot % (PAGE if OFFSETS is None else OFFSETS) * WIDTH + lanes
    tl.store(keys + (slot // PAGE).to(tl.int64) * block_stride + inside, row)
    tl.store(values + widened(slot // PAGE, CAST) * block_stride + inside, row)


@triton.jit
def write_by_head(rows, pool, slots, head_stride, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    token, head = tl.program_id(0), tl.program_id(1)
    slot = widened(tl.load(slots + token), CAST)
    lanes = tl.arange(0, WIDTH)
    row = tl.load(rows + token * WIDTH + lanes)
    tl.store(pool + (widened(head, CAST) * head_stride + slot * WIDTH + lanes), row)


@triton.jit
def gather_guarded(
    out, pool, slots, size,
    SIZE: tl.constexpr, GUARD: tl.constexpr, WIDTH: tl.constexpr, CAST: tl.constexpr = True,
):  # fmt: skip
    token = tl.program_id(0)
    slot = tl.load(slots + token)
    is_real = slot >= 0
    if GUARD == "scalar":
        is_real = slot < size
    elif GUARD == "constant":
        is_real = slot < SIZE
    elif GUARD == "product":
        is_real = slot < size // 2 * 2
    elif GUARD == "clamp":
        slot = tl.minimum(slot, SIZE - 1)
    elif GUARD == "modulus":
        slot = slot % size
    elif GUARD == "bits":
        is_real = (slot ^ 1) < size
    lanes = tl.arange(0, WIDTH)
    row = tl.load(pool + widened(slot, CAST) * WIDTH + lanes, mask=is_real)
    tl.store(out + token * WIDTH + lanes, row)


@triton.jit
def sum_paged(
    out, pool, table, lengths, table_stride,
    PAGE: tl.constexpr, TILE: tl.constexpr, WIDTH: tl.constexpr,
    CAST: tl.constexpr = True, MASKS_TABLE: tl.constexpr = True,
):  # fmt: skip
    request = tl.program_id(0)
    length = tl.load(lengths + request)
    lanes = tl.arange(0, WIDTH)
    total = tl.zeros([WIDTH], tl.float32)
    for start in range(0, length, TILE):
        positions = start + tl.arange(0, TILE)
        is_token = positions < length
        cells = table + request * table_stride + positions // PAGE
        blocks = tl.load(cells, mask=is_token) if MASKS_TABLE else tl.load(cells)
        slots = widened(blocks, CAST) * PAGE + positions % PAGE
        rows = tl.load(pool + slots[:, None] * WIDTH + lanes, mask=is_token[:, None], other=0.0)
        total += tl.sum(rows, 0)
    tl.store(out + request * WIDTH + lanes, total)


@triton.jit
def list_slots(out, table, rows, lengths, starts, table_stride, TILE: tl.constexpr):
    request = tl.program_id(0)
    row = tl.load(rows + request).to(tl.int64)
    length, start = tl.load(lengths + request), tl.load(starts + request)
    for first in range(0, length, TILE):
        positions = first + tl.arange(0, TILE)
        slots = tl.load(table + row * table_stride + positions, mask=positions < length)
        tl.store(out + start + positions, slots, mask=positions < length)


@triton.jit
def positions_of_queries(out, table, starts, lengths, table_stride, TILE: tl.constexpr):
    request = tl.program_id(0).to(tl.int64)
    start = tl.load(starts + request)
    queries = tl.load(starts + request + 1) - start
    computed = tl.load(lengths + request) - queries
    for first in range(0, queries, TILE):
        query = first + tl.arange(0, TILE)
        slots = tl.load(table + request * table_stride + computed + query, mask=query < queries)
        tl.store(out + start + query, slots, mask=query < queries)


@triton.jit
def copy_rows(pool, sources, targets, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    source = tl.load(sources + tl.program_id(0)).to(tl.int64)
    target = widened(tl.load(targets + tl.program_id(0)), CAST)
    lanes = tl.arange(0, WIDTH)
    tl.store(pool + target * WIDTH + lanes, tl.load(pool + source * WIDTH + lanes))


@triton.jit
def clear_in_layers(pointers, strides, slots, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    layer = tl.program_id(1)
    pool = tl.load(pointers + layer).to(tl.pointer_type(tl.float32))
    slot = widened(tl.load(slots + tl.program_id(0)), CAST)
    tl.store(pool + slot * tl.load(strides + layer) + tl.arange(0, WIDTH), 0.0)


@triton.jit
def rotate(out, cos_sin, positions, WIDTH: tl.constexpr):
    token = tl.program_id(0)
    lanes = tl.arange(0, WIDTH)
    angles = tl.load(cos_sin + tl.load(positions + token) * WIDTH + lanes)
    tl.store(out + token.to(tl.int64) * WIDTH + lanes, angles)


@triton.jit
def clear_tiles(pool, slots, tokens, TILE: tl.constexpr, MASKS: tl.constexpr = True):
    token = tl.program_id(0) * TILE + tl.arange(0, TILE)
    is_token = token < tokens if MASKS else token >= 0
    tl.store(pool + tl.load(slots + token, mask=is_token).to(tl.int64) * 4, 0.0, mask=is_token)


@triton.jit
def restore(out, pool, slots, has_state, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    request = tl.program_id(0)
    lanes = tl.arange(0, WIDTH)
    if tl.load(has_state + request):
        slot = widened(tl.load(slots + request), CAST)
        tl.store(out + request * WIDTH + lanes, tl.load(pool + slot * WIDTH + lanes))


@triton.jit
def mark_columns(out, columns, WIDTH: tl.constexpr):
    request = tl.program_id(0)
    column = tl.load(columns + request)
    tl.store(out + request * WIDTH + column * column, 1.0)


@triton.jit
def clear_runs(cache, starts, lengths, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    start = widened(tl.load(starts + tl.program_id(0)), CAST)
    for row in range(tl.load(lengths + tl.program_id(0))):
        tl.store(cache + (start + row) * WIDTH + tl.arange(0, WIDTH), 0.0)


@triton.jit
def clear_by_plan(pool, plan, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    record = plan + 2 * tl.program_id(0)
    lanes = tl.arange(0, WIDTH)
    row = pool + widened(tl.load(record), CAST) * WIDTH
    tl.store(row + lanes, 0.0, mask=lanes < tl.load(record + 1))


@triton.jit
def gather_below(out, pool, slots, size, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    token = tl.program_id(0)
    slot, lanes = tl.load(slots + token), tl.arange(0, WIDTH)
    row = tl.load(pool + widened(slot, CAST) * WIDTH + lanes, mask=slot < tl.load(size))
    tl.store(out + token * WIDTH + lanes, row)


@triton.jit
def clear_listed(out, pool, starts, slots, WIDTH: tl.constexpr, HAS_ROWS: tl.constexpr):
    request, lanes = tl.program_id(0), tl.arange(0, WIDTH)
    for token in range(tl.load(starts + request), tl.load(starts + request + 1)):
        tl.store(pool + tl.load(slots + token).to(tl.int64) * WIDTH + lanes, 0.0)
        if HAS_ROWS:
            tl.store(out + token * WIDTH + lanes, 0.0)


@triton.jit
def write_flat(rows, pool, slots, size, WIDTH: tl.constexpr, CAST: tl.constexpr = True):
    token, head = tl.program_id(0), tl.program_id(1)
    slot = widened(tl.load(slots + token), CAST)
    lanes = tl.arange(0, WIDTH)
    row = tl.load(rows + token * WIDTH + lanes)
    tl.store(pool + (widened(head, CAST) * size + slot) * WIDTH + lanes, row)


@triton.jit
def sum_flat_heads(out, pool, slots, size, HEADS: tl.constexpr, CAST: tl.constexpr = True):
    token = tl.program_id(0)
    heads = widened(tl.arange(0, HEADS), CAST)
    tl.store(out + token, tl.sum(tl.load(pool + (heads * size + tl.load(slots + token)))))


@triton.jit
def pack_rows(out, table, rows, starts, table_stride, TILE: tl.constexpr, UNMASKED: tl.constexpr):
    request = tl.program_id(0)
    row = table + tl.load(rows + request).to(tl.int64) * table_stride
    start = tl.load(starts + request)
    length = tl.load(starts + request + 1) - start
    for first in range(0, length, TILE):
        at = first + tl.arange(0, TILE)
        slots = tl.load(row + at, mask=None if UNMASKED == "load" else at < length)
        tl.store(out + start + at, slots, mask=None if UNMASKED == "store" else at < length)


@triton.jit
def sum_row(out, table, rows, table_stride, TILE: tl.constexpr):
    row = table + tl.load(rows + tl.program_id(0)).to(tl.int64) * table_stride
    tl.store(out + tl.program_id(0), tl.sum(tl.load(row + tl.arange(0, TILE))))


@triton.jit
def gather_last(out, pool, table, lengths, PAGE: tl.constexpr, WIDTH: tl.constexpr):
    request, lanes = tl.program_id(0), tl.arange(0, WIDTH)
    last = tl.load(lengths + request) - 1
    slot = tl.load(table + request * 2 + last // PAGE) * PAGE + last % PAGE
    tl.store(out + request * WIDTH + lanes, tl.load(pool + slot * WIDTH + lanes))


@triton.jit
def pack_by_sum(
    out, table, lengths, table_stride,
    BATCH: tl.constexpr, TILE: tl.constexpr, MASKS: tl.constexpr,
):  # fmt: skip
    request, others = tl.program_id(0), tl.arange(0, BATCH)
    start = tl.sum(tl.load(lengths + others, mask=others < request, other=0))
    length = tl.load(lengths + request)
    for first in range(0, length, TILE):
        at = first + tl.arange(0, TILE)
        row = tl.load(table + request * table_stride + at, mask=at < length if MASKS else None)
        tl.store(out + start + at, row, mask=at < length)


@triton.jit
def pack_by_ends(out, table, ends, table_stride):
    request = tl.program_id(0).to(tl.int64)
    start = tl.load(ends + request - 1) if request > 0 else 0
    for at in range(tl.load(ends + request) - start):
        tl.store(out + start + at, tl.load(table + request * table_stride + at))


@triton.jit
def from_the_end(out, table, requests, starts, table_stride):
    token = tl.program_id(0)
    request = tl.load(requests + token).to(tl.int64)
    start, end = tl.load(starts + request), tl.load(starts + request + 1)
    last = tl.load(table + request * table_stride + (end - start - 1))
    tl.store(out + token, last + tl.load(table + request * table_stride + (end - 1 - token)))
