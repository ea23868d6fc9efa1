"""vLLM's kernels on the shapes of bench/kernel_cases.cc, timed alike. Prints JSON.

The argument is `triton` or `cpp`. Only the second needs vLLM's compiled extension.
"""

import importlib
import json
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
import triton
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
GROUPS, GROUPS_WITHOUT_STATES = 6, 2


class Peer(NamedTuple):
    name: str
    form: str
    work: Work
    is_same_work: bool = True


def cache_ops() -> Any:
    importlib.import_module("vllm._C_stable_libtorch")
    return torch.ops._C_cache_ops


def require_equal(found: Any, expected: Any) -> None:
    if not torch.equal(found, expected):
        raise RuntimeError("a peer did not do the work that it is timed for")


def ints(values: Any, dtype: Any = torch.int32) -> Any:
    return torch.as_tensor(values).to(dtype)


def table(columns: int, pages: int) -> Any:
    return ints(torch.randperm(pages)[torch.arange(ROWS * columns) % pages].view(ROWS, columns))


def pointers(tables: list[Any]) -> Any:
    return torch.tensor([one.data_ptr() for one in tables], dtype=torch.uint64)


def preparation(rows: int, length: int, mapped_groups: int) -> Work:
    """A prefill has no table gather here, as one row's costs next to nothing.

    A group whose flag is off still runs the whole loop, so states are left out by the grid.
    """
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
    pooled_table = gathered[0][:rows]  # Its rows are the grid of the launch.

    def work() -> None:
        if length == 1:
            block_table._gather_block_tables_kernel[GROUPS, rows](
                order, sources, destinations, strides, counts, ROWS, rows, nothing, nothing, sizes,
                MASK_SLIDING_WINDOW=False, BLOCK_SIZE=1024,
            )  # fmt: skip
        block_table._compute_slot_mappings_kernel[mapped_groups, rows + 1](
            tokens, order, starts, positions, sources, strides, sizes, is_paged, is_paged, slots,
            tokens, 0, CP_SIZE=1, CP_INTERLEAVE=1, PAD_ID=-1, TRITON_BLOCK_SIZE=1024,
        )  # fmt: skip
        compressor_utils.get_compressed_slot_mapping(
            tokens, slots[0], starts, lengths, pooled_table, 32, 4, slots[6]
        )
        indexer.compute_kpool_tail_slot_mapping(
            slots[1], gathered[1], starts, positions, tokens, rows, 4, slots[7]
        )
        assert tables, "the kernels reach them only through pointers"

    return work


def entry_cache() -> Any:
    return torch.randint(120, (5 * BLOCKS, 32, 132), dtype=torch.uint8)


def pooled_gather(in_cpp: bool) -> Work:
    rows, entries = 2, 131_072
    cache, pages = entry_cache(), table(2050, 5 * BLOCKS)
    values = torch.empty(entries, 128, dtype=torch.float8_e4m3fn)
    scales = torch.empty(entries, 4, dtype=torch.uint8)
    starts = ints(torch.arange(rows + 1) * entries // rows)
    row_of = ints(torch.arange(entries) * rows // entries)
    pages = pages[:rows]

    def work() -> None:
        if in_cpp:
            cache_ops().cp_gather_indexer_k_quant_cache(cache, values, scales, pages, starts)
        else:
            rocm_aiter_mla_sparse.cp_gather_indexer_k_quant_cache_triton(
                cache, values, scales, pages, starts, row_of, cache_layout="NORMAL"
            )

    work()
    read = cache.flatten(1)[pages[:, : entries // rows // 32].flatten()]
    require_equal(values.view(torch.uint8).flatten(), read[:, : 32 * 128].flatten())
    require_equal(scales.flatten(), read[:, 32 * 128 :].flatten())
    return work


def top_k() -> Work:
    queries, width = 8192, 2176
    tokens = ints(torch.randint(CONTEXT_TOKENS, (queries, width)))
    tokens[torch.arange(width) >= 2048 + torch.arange(queries)[:, None] % 4] = -1
    rows, pages = ints([0] * queries), table(2050, 5 * BLOCKS)
    return lambda: sparse_utils.triton_convert_req_index_to_global_index(
        rows, pages, tokens, 128, 128, width, return_valid_counts=True
    )


def kv_write(in_cpp: bool) -> Work:
    tokens, pages = 8192, 1024
    key, value = torch.randn(2, tokens, 8, 128, dtype=torch.bfloat16)
    keys, values = torch.randn(pages, 2, 16, 8, 128, dtype=torch.bfloat16).unbind(1)
    slots = (torch.randperm(pages)[: tokens // 16, None] * 16 + torch.arange(16)).flatten()
    scale = torch.ones(1)
    write = triton_reshape_and_cache_flash.triton_reshape_and_cache_flash
    if in_cpp:
        write = cache_ops().reshape_and_cache_flash

    def work() -> None:
        write(key, value, keys, values, slots, "auto", scale, scale)

    work()
    require_equal(keys[slots // 16, slots % 16], key)
    require_equal(values[slots // 16, slots % 16], value)
    return work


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


def entry_write() -> Work:
    """The last stage of `pooled_write`: the C++ kernel neither pools nor seeds a ring."""
    entries = 2048
    key, cache = torch.randn(entries, 128, dtype=torch.bfloat16), entry_cache()
    pages = torch.randperm(5 * BLOCKS)[: entries // 32]
    slots = (pages[:, None] * 32 + torch.arange(32)).flatten()

    def work() -> None:
        cache_ops().indexer_k_quant_and_cache(key, cache, slots, 128, "ue8m0")

    work()
    written = cache.flatten(1)[pages]
    values = written[:, : 32 * 128].reshape(entries, 128).view(torch.float8_e4m3fn).float()
    scales = written[:, 32 * 128 :].reshape(entries, 4).view(torch.float32)
    torch.testing.assert_close(values * scales, key.float(), rtol=0.07, atol=0.001)
    return work


def triton_peers() -> Iterator[Peer]:
    for name, rows, length in (("decode_preparation", ROWS, 1), ("prefill_preparation", 1, 8192)):
        yield Peer(name, "Triton, as served", preparation(rows, length, GROUPS))
        lean = preparation(rows, length, GROUPS_WITHOUT_STATES)
        yield Peer(name, "Triton, state groups off", lean)
    yield Peer("pooled_gather", "Triton", pooled_gather(in_cpp=False))
    yield Peer("top_k", "Triton", top_k())
    yield Peer("kv_write", "Triton", kv_write(in_cpp=False))
    yield Peer("pooled_write", "Triton", pooled_write())


def cpp_peers() -> Iterator[Peer]:
    yield Peer("pooled_gather", "C++", pooled_gather(in_cpp=True))
    yield Peer("kv_write", "C++", kv_write(in_cpp=True))
    yield Peer("pooled_write", "C++, quantize and write only", entry_write(), is_same_work=False)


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


def timed(peer: Peer) -> dict[str, object]:
    peer.work()
    single, repeated = graph_of(peer.work, 1), graph_of(peer.work, HOT_CALLS)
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
        "form": peer.form,
        "is_same_work": peer.is_same_work,
        "label": f"vLLM {vllm.__version__}, torch {torch.__version__}, Triton {triton.__version__}",
    }


if __name__ == "__main__":
    torch.set_default_device("cuda")
    for one in {"triton": triton_peers, "cpp": cpp_peers}[sys.argv[1]]():
        print(json.dumps({f"gpu/{one.name}/{one.form}": timed(one)}), flush=True)
