"""SGLang's builders of page tables, lists of slots and other metadata."""

import torch

from . import recipe
from .batches import blank, bounded, ceil_div, counts_of, ragged
from .sglang_support import kv_lists, lookup, ops, output, picks, requests, spans

INT, LONG = torch.int32, torch.int64


def page_table_of(batch, page):
    return output(batch.draw, batch.count, batch.context // page)


def window_slots(batch):
    """For each slot of the full pool, its slot in the sliding window's."""
    return lookup(batch.draw, 0, batch.slots - 1, batch.slots + 1)


def physical_pages(batch, page):
    return lookup(batch.draw, -1, batch.slots // page - 1, batch.slots // page)


@recipe
def kv_indices(draw):
    batch = requests(draw)
    lists = ragged(draw, batch.count, most=64)
    ops("attention.kv_indices").create_flashinfer_kv_indices_triton[(batch.count,)](
        *(batch.table, batch.rows, counts_of(draw, lists, LONG), lists.starts, None),
        *(blank(lists.total, dtype=LONG), batch.context),
    )


@recipe
def kv_indices_of_a_chunk(draw):
    batch = requests(draw)
    lists = ragged(draw, batch.count, most=16)
    ops("attention.kv_indices").create_chunked_prefix_cache_kv_indices[(batch.count,)](
        *(batch.table, batch.rows, batch.lengths(0, spare=16, dtype=INT), counts_of(draw, lists)),
        *(lists.starts, blank(lists.total, dtype=INT), batch.context),
    )


@recipe
def kv_indices_of_a_rank(draw):
    batch = requests(draw)
    lists = ragged(draw, batch.count, most=32)
    ops("attention.dcp_kernels").create_triton_kv_indices_for_dcp_triton[(batch.count,)](
        *(batch.table, batch.rows, counts_of(draw, lists), lists.starts, None),
        *(blank(lists.total, dtype=LONG), batch.context, 2, draw.number(0, 1)),
    )


@recipe
def kv_indices_of_physical_pages(draw):
    batch = requests(draw)
    lists = ragged(draw, batch.count, most=64)
    ops("kvcache.kv_read_table").build_kv_read_table_packed(
        req_to_token=batch.table,
        req_pool_indices=batch.rows,
        seq_lens=counts_of(draw, lists, LONG),
        v2p=physical_pages(batch, 4),
        indptr=lists.starts,
        page_size=4,
        max_tokens=lists.total,
        out=blank(lists.total, dtype=LONG),
    )


@recipe
def kv_indices_of_prefix_and_new(draw):
    """The wrapper adds up the starts of the result itself, where no fact can be stated."""
    old, old_slots = kv_lists(draw, 2**25, least=0)
    new, new_slots = kv_lists(draw, 2**25, old.requests)
    both = draw.ints([a + b for a, b in zip(old.starts.tolist(), new.starts.tolist(), strict=True)])
    draw.assume(
        both, where=lambda cell, i: cell(both, i) == cell(old.starts, i) + cell(new.starts, i)
    )
    ops("attention.extend_attention")._copy_unified_indices_kernel[(old.requests,)](
        *(old.starts, old_slots, new.starts[:-1], counts_of(draw, new), new_slots, both),
        *(blank(old.total + new.total, dtype=LONG), old.requests),
    )


@recipe
def flashmla_pages(draw):
    batch, page = requests(draw), 16
    builders, table = ops("attention.kv_indices"), page_table_of(batch, page)
    blocks = builders.get_num_kv_index_blocks_flashmla(table.shape[1], page)
    builders.create_flashmla_kv_indices_triton[batch.count, blocks](
        batch.table, batch.rows, batch.lengths(), None, table, batch.context, table.stride(0), page
    )


@recipe
def mla_pages_of_a_rank(draw):
    batch, page = requests(draw), 4
    table = page_table_of(batch, 2 * page)
    grid = (batch.count, ceil_div(table.shape[1], 4))
    ops("attention.dcp_kernels").create_mla_kv_page_table_for_dcp[grid](
        *(batch.table, batch.rows, batch.lengths(0, spare=batch.context // 2, dtype=INT), table),
        *(None, batch.context, table.stride(0), page, 2, draw.number(0, 1), 4, False),
    )


@recipe
def pages_of_lists(draw):
    lists, slots = kv_lists(draw, 2**25, dtype=INT)
    table = blank(lists.requests, 10, dtype=INT)
    kernel = ops("attention.aiter_unified_page_table").scatter_ragged_to_page_table_kernel
    kernel[lists.requests, 2](slots, lists.starts, table, 10, None, None, 4, 8, False)


@recipe
def pages_to_verify(draw):
    batch, page, drafts = requests(draw), 4, 3
    table, window_table = page_table_of(batch, page), page_table_of(batch, page)
    kernel = ops("attention.aiter_unified_page_table").scatter_req_to_token_to_page_table_kernel
    kernel[batch.count, ceil_div(table.shape[1], 8)](
        *(batch.table, batch.rows, batch.lengths(spare=drafts), table, batch.context),
        *(table.stride(0), window_table, window_slots(batch), drafts, page, 8, True),
    )


@recipe
def prompt_and_window(draw):
    batch = requests(draw)
    ops("attention.pa_page_table")._build_pa_page_table(
        batch.table,
        batch.rows,
        batch.lengths(dtype=INT),
        lookup(draw, 0, batch.context, len(batch.table), dtype=INT),
        *(8, batch.count, batch.context, "cuda"),
        dst_page_table=page_table_of(batch, 1),
    )


@recipe
def trtllm_pages(draw):
    batch, page = requests(draw), 16
    ops("attention.trtllm_mha_page_table").build_trtllm_mha_page_table(
        *(batch.table, batch.rows, batch.lengths(dtype=INT), page_table_of(batch, page), page),
        swa_page_table=page_table_of(batch, page),
        full_to_swa=window_slots(batch),
    )


@recipe
def trtllm_replay(draw):
    batch, page = requests(draw), 4
    ops("attention.trtllm_mha_graph_metadata").update_trtllm_mha_graph_metadata(
        req_pool_indices=batch.rows,
        seq_lens=batch.lengths(spare=1),
        req_to_token=batch.table,
        cache_seqlens=blank(batch.count, dtype=INT),
        cu_seqlens_k=blank(batch.count + 1, dtype=INT),
        page_table=page_table_of(batch, page),
        bs=batch.count,
        seqlen_offset=draw.number(0, 1),
        max_seq_pages=batch.context // page,
        page_size=page,
    )


@recipe
def decode_metadata(draw):
    batch, page = requests(draw), draw.one_of(1, 4)
    ops("attention.metadata").normal_decode_set_metadata(
        blank(batch.count, dtype=INT),
        blank(batch.count + 1, dtype=INT),
        *(page_table_of(batch, page), batch.table, batch.rows, batch.context // page),
        *(batch.lengths(spare=1), draw.number(0, 1), page),
        swa_page_table=page_table_of(batch, page),
        full_to_swa_index_mapping=window_slots(batch),
    )


@recipe
def draft_extend_metadata(draw):
    batch, page = requests(draw), draw.one_of(1, 4)
    ops("attention.metadata").draft_extend_set_metadata(
        blank(batch.count, dtype=INT),
        *(blank(batch.count + 1, dtype=INT) for _ in "kq"),
        *(page_table_of(batch, page), batch.table, batch.rows, batch.lengths()),
        *(bounded(draw, 1, 4, batch.count), page),
    )


@recipe
def pages_of_prefix_and_drafts(draw):
    count, drafts, width = 2, 3, 20
    ops("attention.metadata").prepare_swa_spec_page_table_triton(
        blank(count * drafts, width + drafts, dtype=INT),
        bounded(draw, 0, 2**25, count, width),
        bounded(draw, 0, 2**25, count * drafts, drafts),
        bounded(draw, 1, width, count),
        bounded(draw, 1, drafts, count * drafts),
        drafts,
    )


@recipe
def window_of_a_rank(draw):
    batch = requests(draw)
    ops("attention.mla_window_indices").mla_window_sparse_indices(
        req_to_token=batch.table,
        req_pool_indices=batch.rows,
        positions=bounded(draw, 0, batch.context - 1, 2 * batch.count, dtype=LONG),
        window_left=10,
        dcp_size=2,
        dcp_rank=draw.number(0, 1),
        page_size=4,
        v2p=physical_pages(batch, 4),
    )


def slots_of_picks(draw, topk):
    batch = requests(draw)
    ops("attention.dsa.transform_index").transform_index_page_table_decode(
        batch.table[: batch.count], picks(draw, batch.context - 1, batch.count, topk)
    )


@recipe
def slots_of_2048_picks(draw):
    slots_of_picks(draw, 2048)


@recipe
def slots_of_any_picks(draw):
    slots_of_picks(draw, draw.number(250, 270))


@recipe
def slots_of_picks_in_prefill(draw):
    batch = requests(draw)
    queries = ragged(draw, batch.count)
    ops("attention.dsa.transform_index").transform_index_page_table_prefill(
        batch.table[: batch.count],
        picks(draw, batch.context - 1, queries.total, 12),
        queries.counts,
        cu_seqlens_q=queries.starts,
    )


@recipe
def picks_of_a_rank(draw):
    ops("attention.dsa.transform_index").transform_index_page_table_dcp(
        picks(draw, 2**25, 3, 12), 2, draw.number(0, 1)
    )


@recipe
def counts_of_picks(draw):
    ops("attention.dsa.transform_index").prepare_trtllm_nope_sparse_metadata(
        picks(draw, 2**25, 3, 12)
    )


@recipe
def slots_of_drafts(draw):
    batch, branches, steps = requests(draw), 2, 3
    ops("speculative.cache_locs").assign_draft_cache_locs_contiguous_func(
        *(batch.rows, batch.table, batch.lengths(spare=branches * steps)),
        *(blank(batch.count * branches * steps, dtype=LONG), branches, steps),
    )


@recipe
def slots_to_verify(draw):
    batch, drafts = requests(draw), draw.number(2, 5)
    ops("speculative.cache_locs").assign_extend_cache_locs_uniform[(batch.count,)](
        *(batch.rows, batch.table, batch.lengths(spare=drafts)),
        *(blank(batch.count * drafts, dtype=LONG), batch.context, drafts),
    )


@recipe
def slots_of_spans(draw):
    batch = requests(draw)
    new = ragged(draw, batch.count, most=40)
    ops("speculative.cache_locs").assign_extend_cache_locs[(batch.count,)](
        *(batch.rows, batch.table, *spans(draw, batch, new)),
        *(blank(new.total, dtype=LONG), batch.context, 4),
    )


@recipe
def kv_indices_of_drafts(draw):
    """With one branch, a request's position is its length."""
    batch, steps = requests(draw), 2
    lengths = batch.lengths(spare=steps)
    slots = output(draw, steps, batch.count * batch.context, dtype=LONG)
    starts = blank(steps, batch.count + 1, dtype=INT)
    ops("speculative.cache_locs").generate_draft_decode_kv_indices[steps, batch.count, 1](
        *(batch.rows, batch.table, lengths, slots, starts, lengths, batch.context),
        *(slots.stride(0), starts.stride(0), 4, 2, 4, 1),
    )


@recipe
def kv_indices_of_drafts_in_a_window(draw):
    batch, steps, window = requests(draw), 2, 12
    lengths = batch.lengths(spare=steps)
    slots = blank(steps, batch.count * window, dtype=LONG)
    starts = blank(steps, batch.count + 1, dtype=INT)
    ops("speculative.cache_locs").generate_draft_decode_window_kv_indices[steps, batch.count, 1](
        *(batch.rows, batch.table, lengths, slots, starts, lengths, batch.context),
        *(slots.stride(0), starts.stride(0), 4, 2, 4, 1, window),
    )


@recipe
def rows_of_a_draft_model(draw):
    batch, window, drafts = requests(draw, written=True), 16, 4
    ops("speculative.cache_locs").rebuild_compact_draft_req_to_token_func(
        draft_req_to_token=output(draw, len(batch.table), window + drafts),
        target_req_to_token=batch.table,
        req_pool_indices=batch.rows,
        suffix_start=batch.lengths(0, spare=window),
        draft_prefix_lens=bounded(draw, 0, window, batch.count),
        verify_out_cache_loc_2d=bounded(draw, 0, batch.slots - 1, batch.count, drafts, dtype=LONG),
        batch_size=batch.count,
        block_size=drafts,
    )


@recipe
def block_of_drafts(draw):
    batch = requests(draw)
    ops("speculative.dflash")._prepare_dflash_draft_block_unchecked(
        bounded(draw, 0, 150_000, batch.count, dtype=LONG),
        *(batch.lengths(), batch.rows, batch.table),
        *(blank(batch.count, 6, dtype=LONG) for _ in range(3)),
        mask_token_id=7,
    )


@recipe
def slots_of_accepted(draw):
    drafts = draw.number(6, 12)
    ops("speculative.eagle").fill_accept_out_cache_loc_func(
        picks(draw, drafts - 1, drafts),
        bounded(draw, 0, 2**25, drafts, dtype=LONG),
        blank(drafts, dtype=LONG),
        drafts,
    )


@recipe
def window_slots_of_accepted(draw):
    batch, drafts = requests(draw), 4
    ops("speculative.dspark.commit_swa").committed_swa_locations(
        bounded(draw, -1, batch.slots - 1, batch.count * drafts, dtype=LONG),
        window_slots(batch),
        bounded(draw, 0, drafts, batch.count),
        drafts,
    )


@recipe
def states_of_requests(draw):
    batch = requests(draw, count=4)
    ops("mamba.mamba_state_indices_triton").fused_replay_state_indices(
        req_pool_indices=batch.rows,
        mamba_index_mapping=lookup(draw, 0, 2**16, len(batch.table), dtype=INT),
        out_state_indices=blank(4, dtype=INT),
        valid_bs=draw.number(1, 4),
        total_bs=4,
    )
