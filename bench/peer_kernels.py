"""vLLM's Triton kernels on the shapes of bench/kernel_cases.cc, timed alike. Prints JSON."""

import json
import statistics
from collections.abc import Callable
from typing import Any

import torch
import vllm
from vllm.models.glm5next.nvidia import sparse_indexer
from vllm.models.glm5next.nvidia.ops import kpool_compress
from vllm.v1.attention.backends.mla import compressor_utils, indexer, sparse_utils
from vllm.v1.attention.ops import rocm_aiter_mla_sparse, triton_reshape_and_cache_flash
from vllm.v1.worker.gpu import block_table

Work = Callable[[], object]

HOT_CALLS, SAMPLES, FLUSH_BYTES = 20, 21, 256 << 20
BLOCKS, ROWS, CONTEXT_TOKENS = 18_356, 256, 32_768
# Latents with their entries, the ring, and four groups of states.
PAGE_TOKENS = [128, 4, 640, 640, 640, 640]
COLUMNS = [2050, 32, 410, 410, 410, 410]


def ints(values: Any, dtype: Any = torch.int32) -> Any:
    return torch.as_tensor(values).to(dtype)


def table(columns: int, pages: int) -> Any:
    return ints(torch.randperm(pages)[torch.arange(ROWS * columns) % pages].view(ROWS, columns))


def pointers(tables: list[Any]) -> Any:
    return torch.tensor([one.data_ptr() for one in tables], dtype=torch.uint64)


def preparation(rows: int, length: int) -> Work:
    """A prefill has no table gather here, as one row's costs next to nothing."""
    tables = [table(columns, BLOCKS) for columns in COLUMNS]
    gathered = [one.clone() for one in tables]
    sources, destinations = pointers(tables), pointers(gathered)
    strides, sizes = ints(COLUMNS, torch.int64), ints(PAGE_TOKENS)
    counts = ints([[256] * ROWS, [1] * ROWS, *[[52] * ROWS] * 4])
    is_paged, nothing = ints([1, 0, 1, 1, 1, 1], torch.bool), ints([0] * 6)
    order, starts = ints(torch.randperm(rows)), ints(torch.arange(rows + 1) * length)
    lengths = ints(CONTEXT_TOKENS - torch.randint(640, (rows,)))
    positions = (lengths[:, None] - length + torch.arange(length)).flatten().long()
    tokens = rows * length
    slots = torch.zeros(8, tokens, dtype=torch.int64)

    def work() -> None:
        if length == 1:
            block_table._gather_block_tables_kernel[6, rows](
                order, sources, destinations, strides, counts, ROWS, rows, nothing, nothing, sizes,
                MASK_SLIDING_WINDOW=False, BLOCK_SIZE=1024,
            )  # fmt: skip
        block_table._compute_slot_mappings_kernel[6, rows + 1](
            tokens, order, starts, positions, sources, strides, sizes, is_paged, is_paged, slots,
            tokens, 0, CP_SIZE=1, CP_INTERLEAVE=1, PAD_ID=-1, TRITON_BLOCK_SIZE=1024,
        )  # fmt: skip
        compressor_utils.get_compressed_slot_mapping(
            tokens, slots[0], starts, lengths, gathered[0], 32, 4, slots[6]
        )
        indexer.compute_kpool_tail_slot_mapping(
            slots[1], gathered[1], starts, positions, tokens, rows, 4, slots[7]
        )
        assert tables, "the kernels reach them only through pointers"

    return work


def entry_cache() -> Any:
    return torch.randint(120, (5 * BLOCKS, 32, 132), dtype=torch.uint8)


def pooled_gather() -> Work:
    rows, entries = 2, 131_072
    cache, pages = entry_cache(), table(2050, 5 * BLOCKS)
    values = torch.empty(entries, 128, dtype=torch.float8_e4m3fn)
    scales = torch.empty(entries, 4, dtype=torch.uint8)
    starts = ints(torch.arange(rows + 1) * entries // rows)
    row_of = ints(torch.arange(entries) * rows // entries)
    return lambda: rocm_aiter_mla_sparse.cp_gather_indexer_k_quant_cache_triton(
        cache, values, scales, pages, starts, row_of, cache_layout="NORMAL"
    )


def top_k() -> Work:
    queries, width = 8192, 2176
    tokens = ints(torch.randint(CONTEXT_TOKENS, (queries, width)))
    tokens[torch.arange(width) >= 2048 + torch.arange(queries)[:, None] % 4] = -1
    rows, pages = ints([0] * queries), table(2050, 5 * BLOCKS)
    return lambda: sparse_utils.triton_convert_req_index_to_global_index(
        rows, pages, tokens, 128, 128, width, return_valid_counts=True
    )


def kv_write() -> Work:
    tokens, pages = 8192, 1024
    key, value = torch.randn(2, tokens, 8, 128, dtype=torch.bfloat16)
    keys, values = torch.randn(pages, 2, 16, 8, 128, dtype=torch.bfloat16).unbind(1)
    slots = (torch.randperm(pages)[: tokens // 16, None] * 16 + torch.arange(16)).flatten()
    scale = torch.ones(1)
    return lambda: triton_reshape_and_cache_flash.triton_reshape_and_cache_flash(
        key, value, keys, values, slots, "auto", scale, scale
    )


def pooled_write() -> Work:
    rows, tokens = 16, 8192
    key, gate = torch.randn(2, tokens, 128, dtype=torch.bfloat16)
    bias, cache = torch.randn(4, 128), entry_cache()
    ring = torch.zeros(BLOCKS, 2, 4, 128, dtype=torch.bfloat16)
    at = torch.arange(tokens)
    slots = torch.where(at % 4 == 3, torch.randperm(5 * BLOCKS)[at // 128] * 32 + at % 128 // 4, -1)
    ring_slots = torch.randperm(BLOCKS)[at * rows // tokens] * 4 + at % 4

    def work() -> None:
        sparse_indexer._kpool_compress_insert(key, gate, bias, cache, slots, 4, 128, True)
        kpool_compress.kpool_seed_tail_cache(ring, key, gate, ring_slots, 4)

    return work


def graph_of(work: Work, calls: int) -> Any:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            work()
    return graph


def microseconds(graph: Any) -> float:
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    graph.replay()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) * 1000


def timed(work: Work) -> dict[str, object]:
    work()
    single, repeated = graph_of(work, 1), graph_of(work, HOT_CALLS)
    flush = torch.empty(FLUSH_BYTES, dtype=torch.uint8)
    hot, cold = [], []
    for _ in range(SAMPLES):
        flush.fill_(1)
        repeated.replay()
        hot.append(microseconds(repeated) / HOT_CALLS)
        flush.fill_(2)
        cold.append(microseconds(single))
    return {
        "hot_us": statistics.median(hot),
        "cold_us": statistics.median(cold),
        "label": f"vLLM {vllm.__version__}",
    }


if __name__ == "__main__":
    torch.set_default_device("cuda")
    works = {
        "decode_preparation": preparation(ROWS, 1),
        "prefill_preparation": preparation(1, 8192),
        "pooled_gather": pooled_gather(),
        "top_k": top_k(),
        "kv_write": kv_write(),
        "pooled_write": pooled_write(),
    }
    print(json.dumps({f"gpu/{name}": timed(work) for name, work in works.items()}))
