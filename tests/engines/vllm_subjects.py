"""vLLM's kernels, called as its model runner calls them. Nothing here computes an address."""

import torch
from vllm.models.glm5next.nvidia import sparse_indexer
from vllm.models.glm5next.nvidia.ops import kpool_compress
from vllm.v1.attention.backends.mla import compressor_utils, indexer, sparse_utils
from vllm.v1.attention.ops import triton_reshape_and_cache_flash, triton_unified_attention
from vllm.v1.worker.gpu import block_table as runner_tables


def cp_slot_mapping(
    block_table, table_rows, query_start_loc, positions, page_tokens, slots, ranks, rank,
    interleave_tokens,
):  # fmt: skip
    def one(value, dtype):
        return torch.tensor([value], dtype=dtype, device=slots.device)

    runner_tables._compute_slot_mappings_kernel[(1, len(table_rows) + 1)](
        len(slots), table_rows, query_start_loc, positions,
        one(block_table.data_ptr(), torch.uint64), one(block_table.stride(0), torch.int64),
        one(page_tokens, torch.int32), one(True, torch.bool), one(True, torch.bool), slots, 0, rank,
        CP_SIZE=ranks, CP_INTERLEAVE=interleave_tokens, PAD_ID=-1, TRITON_BLOCK_SIZE=1024,
    )  # fmt: skip


def slot_mapping(block_table, table_rows, query_start_loc, positions, page_tokens, slots):
    cp_slot_mapping(
        block_table, table_rows, query_start_loc, positions, page_tokens, slots, 1, 0, 1
    )


def paged_mapper_on_a_ring(block_table, table_rows, query_start_loc, positions, ring_tokens, slots):
    slot_mapping(block_table, table_rows, query_start_loc, positions, ring_tokens, slots)


def pooled_slot_mapping(
    block_table, query_start_loc, seq_lens, token_rows, page_tokens, entry_tokens, slots
):
    # Of the tokens' own slots it only asks which are -1.
    compressor_utils.get_compressed_slot_mapping(
        len(slots), token_rows.long(), query_start_loc, seq_lens, block_table,
        page_tokens // entry_tokens, entry_tokens, slots,
    )  # fmt: skip


def ring_slot_mapping(block_table, query_start_loc, positions, ring_tokens, slots):
    # Its wrapper would take a torch path on the CPU.
    rows, tokens, block = len(block_table), int(query_start_loc[-1]), 256
    indexer._kpool_tail_slot_mapping_kernel[(rows + -(-(len(slots) - tokens) // block),)](
        torch.full_like(slots, -1), block_table, block_table.stride(0), query_start_loc, positions,
        slots, rows, tokens, len(slots), ring_tokens, BLOCK=block,
    )  # fmt: skip


def topk_expand(positions, picks, entry_tokens):
    return kpool_compress.expand_pools_and_append_tail(picks, positions, entry_tokens, seq_offset=1)


def topk_to_slots(block_table, token_rows, tokens, page_tokens, page_stride_rows, counted=False):
    # The runner gives padded tokens row 0.
    return sparse_utils.triton_convert_req_index_to_global_index(
        token_rows.clamp(min=0), block_table, tokens, page_tokens, page_stride_rows,
        tokens.shape[1], return_valid_counts=counted,
    )  # fmt: skip


def topk_to_packed_slots(block_table, token_rows, tokens, page_tokens, page_stride_rows):
    return topk_to_slots(block_table, token_rows, tokens, page_tokens, page_stride_rows, True)


def cp_topk_to_slots(
    block_table, token_rows, tokens, page_tokens, page_stride_rows, ranks, rank, interleave_tokens
):
    return sparse_utils.triton_filter_and_convert_dcp_index(
        token_rows.clamp(min=0), block_table, tokens, ranks, rank, interleave_tokens, page_tokens,
        page_stride_rows, tokens.shape[1], compact_valid_to_front=False,
    )  # fmt: skip


def kv_write(key, value, slots, key_cache, value_cache):
    scale = torch.ones(1, device=key.device)
    triton_reshape_and_cache_flash.triton_reshape_and_cache_flash(
        key, value, key_cache, value_cache, slots, "auto", scale, scale
    )


def pooled_write(key, gate, bias, slots, cache, entry_tokens):
    sparse_indexer._kpool_compress_insert(key, gate, bias, cache, slots, entry_tokens, 128, True)


def paged_attention(
    query, key_cache, value_cache, block_table, query_start_loc, seq_lens, window_tokens,
    softmax_scale, out,
):  # fmt: skip
    window = (window_tokens - 1, 0) if window_tokens else (-1, -1)
    triton_unified_attention.unified_attention(
        query, key_cache, value_cache, out, query_start_loc, int(query_start_loc.diff().max()),
        seq_lens, int(seq_lens.max()), softmax_scale, True, window, block_table, 0,
        None, None, None,
    )  # fmt: skip
