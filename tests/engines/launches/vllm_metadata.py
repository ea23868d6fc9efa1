"""What attention backends build from the runner's tables: slots, lists of pages, and windows."""

import torch

from . import batches
from .vllm_support import engine, recipe

MLA = "v1.attention.backends.mla"
PAGE_TOKENS = 8


def batch_of(draw):
    """These kernels see no pool, only the numbers of its pages."""
    return batches.paged(draw, 2**22 if draw.large else 50, PAGE_TOKENS)


def token_slots(draw, batch, padding=0):
    return batches.slots(draw, 2**25 if draw.large else 400, batch.queries.total + padding)


def any_positions(draw, batch):
    return batches.bounded(draw, 0, batch.most_tokens - 1, batch.queries.total, dtype=torch.int64)


@recipe
def compressed_slots(draw):
    batch = batch_of(draw)
    engine(f"{MLA}.compressor_utils").get_compressed_slot_mapping(
        batch.queries.total, token_slots(draw, batch), batch.queries.starts, batch.lengths,
        batch.table, PAGE_TOKENS // 2, 2,
    )  # fmt: skip


@recipe
def tail_slots(draw):
    batch = batch_of(draw)
    engine(f"{MLA}.indexer").compute_kpool_tail_slot_mapping(
        token_slots(draw, batch, padding=3), batch.table, batch.queries.starts,
        any_positions(draw, batch), batch.queries.total, batch.queries.requests, 4,
    )  # fmt: skip


@recipe
def ring_slots(draw):
    batch = batch_of(draw)
    tokens = batch.queries.total
    engine("models.deepseek_v41.compressor")._ring_slot_mapping_kernel[(1,)](
        draw.blank(tokens + 2, dtype=torch.int64), batch.table, batch.table.stride(0),
        batches.request_of_rows(draw, batch.queries), any_positions(draw, batch), tokens,
        tokens + 2, CAPACITY=4, BLOCK=256,
    )  # fmt: skip


@recipe
def picks_to_slots(draw):
    batch = batch_of(draw)
    engine(f"{MLA}.sparse_utils").triton_convert_req_index_to_global_index(
        batches.request_of_rows(draw, batch.queries), batch.table,
        batches.picks(draw, batch.most_tokens - 1, batch.queries.total, 128), PAGE_TOKENS,
        PAGE_TOKENS, 128, return_valid_counts=draw.one_of(False, True),
    )  # fmt: skip


@recipe
def picks_to_slots_and_counts(draw):
    batch = batch_of(draw)
    engine("models.deepseek_v41.common.ops.cache_utils").compute_global_topk_indices_and_lens(
        batches.picks(draw, batch.most_tokens - 1, batch.queries.total, 12),
        batches.request_of_rows(draw, batch.queries), batch.table, PAGE_TOKENS,
        draw.flags(batch.queries.total),
    )  # fmt: skip


@recipe
def window_slots(draw):
    batch, window = batch_of(draw), 8
    tokens, requests = batch.queries.total, batch.queries.requests
    counts = draw.blank(tokens, dtype=torch.int32)
    engine(f"{MLA}.sparse_swa")._compute_swa_indices_and_lens_kernel[(tokens,)](
        draw.blank(tokens, window, dtype=torch.int32), window, counts, window, window, counts,
        counts, batch.queries.starts, batch.lengths, batches.request_of_rows(draw, batch.queries),
        draw.flags(tokens), batch.table, batch.table.stride(0), PAGE_TOKENS,
        batches.bounded(draw, 0, 4, requests), 0, HAS_IMAGE=False, TRITON_BLOCK_SIZE=1024,
    )  # fmt: skip


@recipe
def flashinfer_page_list(draw):
    pages = batches.ragged(draw, most=5)
    table = batches.page_table(draw, 2**22 if draw.large else 50, pages.requests, 5)
    engine("v1.attention.backends.flashinfer")._copy_page_indices_kernel[(pages.requests,)](
        draw.blank(pages.total, dtype=torch.int32), table, 5, pages.starts, BLOCK_SIZE=1024
    )


@recipe
def running_state_columns(draw):
    """The table has a column for each draft, after those of the longest sequence."""
    requests, drafts = draw.number(2, 5), 2
    spec = engine("v1.kv_cache_interface").MambaSpec(
        block_size=PAGE_TOKENS, shapes=((1,),), dtypes=(torch.float32,)
    )
    engine("v1.attention.backends.utils").mamba_get_block_table_tensor(
        batches.page_table(draw, 2**22 if draw.large else 50, requests, 3 + drafts),
        batches.bounded(draw, 0, 3 * PAGE_TOKENS, requests), spec, True, drafts,
    )  # fmt: skip


@recipe
def requests_of_tokens(draw):
    batch = batches.ragged(draw, least=0, counts=[*draw.numbers(0, 6, 4), 1])
    padded = batch.total + 3
    engine("v1.attention.ops.metadata").compute_token_to_req_indices(
        batch.starts, draw.blank(padded, dtype=torch.int32), batch.total, padded
    )


@recipe
def tables_of_tokens(draw):
    batch = batch_of(draw)
    requests, tokens, columns = batch.queries.requests, batch.queries.total + 2, 3
    lengths, counts, owners, per_request = (draw.blank(40, dtype=torch.int32) for _ in range(4))
    engine("v1.attention.ops.metadata")._indexer_decode_metadata_kernel[(tokens + 1,)](
        batch.queries.starts, batch.lengths, batch.table, lengths,
        draw.blank(tokens, columns, dtype=torch.int32), counts, owners, per_request, requests,
        tokens, 40, columns, columns, BLOCK_COLS=columns,
    )  # fmt: skip


@recipe
def picked_groups_to_tokens(draw):
    batch = batch_of(draw)
    tokens, groups = batch.queries.total, batch.most_tokens // 4
    engine("models.qwen4_exp.nvidia.ops.qsa_indexer").expand_qsa_block_indices(
        batches.picks(draw, groups - 1, tokens, 3), any_positions(draw, batch),
        batches.bounded(draw, 0, groups, tokens), 4, 12, draw.blank(tokens, 16, dtype=torch.int32),
    )  # fmt: skip
