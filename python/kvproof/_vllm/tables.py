"""Finds in an attention backend's metadata what its kernels would read."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from vllm.distributed import get_dcp_group

from kvproof._vllm.caches import Unreadable

Numbers = npt.NDArray[np.int64]
NONE: Numbers = np.empty(0, np.int64)


class Reads(NamedTuple):
    """As in serving/judge.h."""

    first_tokens: Numbers
    end_tokens: Numbers
    lengths: Numbers
    table: Numbers
    counts_only_context: bool = False


def numbers(tensor: Any) -> Numbers:
    return np.ascontiguousarray(tensor.numpy(), np.int64)


def _by_request(starts: Numbers, lengths: Any, table: Any) -> Reads:
    rows = min(len(starts) - 1, len(table))
    told = NONE if lengths is None else numbers(lengths)[:rows]
    return Reads(starts[:rows], starts[1 : rows + 1], told, numbers(table)[:rows])


def _tokens_of_this_rank(prefill: Any) -> Numbers | None:
    """Tensor ranks may share out the tokens of a long prefill. Its chunks then count only these."""
    if (gathered := getattr(prefill, "shardq_gather_indices", None)) is not None:
        return numbers(gathered)
    split = getattr(prefill, "shardq_split", None)
    return None if split is None else np.asarray(split.local_token_ids, np.int64)


def _of_a_shared_chunk(chunk: Any, tokens: Numbers, starts: Numbers) -> Iterator[Reads]:
    """Other ranks' tokens have no length here. Each run of this rank's has that of its last."""
    whole = _by_request(starts[chunk.req_start :][: chunk.num_reqs + 1], None, chunk.block_table)
    yield whole
    scored = tokens[chunk.token_start : chunk.token_end]
    rows = np.searchsorted(whole.end_tokens, scored, side="right")
    is_last = (np.diff(scored, append=-1) != 1) | (np.diff(rows, append=-1) != 0)
    if is_last.any():
        lengths = numbers(chunk.cu_seqlen_ke) - numbers(chunk.cu_seqlen_ks)
        last = scored[is_last]
        yield Reads(last, last + 1, lengths[is_last], whole.table[rows[is_last]])


def _of_indexer(metadata: Any, starts: Numbers) -> Iterator[Reads]:
    if (decode := metadata.decode) is not None:
        counts = numbers(decode.decode_lens)
        ends = np.cumsum(counts)
        lengths = numbers(decode.seq_lens).reshape(len(decode.seq_lens), -1)[: len(counts)]
        # A row has a length for each of its tokens, or for its last alone.
        last = lengths.max(axis=1)
        yield Reads(ends - counts, ends, last, numbers(decode.block_table)[: len(counts)])
    tokens = _tokens_of_this_rank(metadata.prefill)
    for chunk in metadata.prefill.chunks if metadata.prefill is not None else ():
        if tokens is not None:
            yield from _of_a_shared_chunk(chunk, tokens, starts)
            continue
        row = np.searchsorted(starts, chunk.token_start, side="right") - 1
        own = np.clip(starts[row : row + chunk.num_reqs + 1], chunk.token_start, chunk.token_end)
        lengths = numbers(chunk.cu_seqlen_ke) - numbers(chunk.cu_seqlen_ks)
        yield Reads(
            own[:-1],
            own[1:],
            lengths[own[1:] - 1 - chunk.token_start],
            numbers(chunk.block_table)[: len(own) - 1],
        )


def _lengths_of(part: Any, starts: Numbers) -> Any:
    """A prefill of latents gathers its context in chunks, and has its own tokens at hand."""
    if not hasattr(part, "chunked_context"):
        return getattr(part, "seq_lens", None)
    if get_dcp_group().world_size > 1:
        return None
    lengths = torch.from_numpy(np.diff(starts))
    context = part.chunked_context
    if context is not None and not hasattr(context, "chunks"):
        return lengths + context.seq_lens.sum(0)
    for chunk in context.chunks if context is not None else ():
        lengths[chunk.request_slice] += chunk.seq_lens
    return lengths


def _of_decodes_then_prefills(metadata: Any, starts: Numbers) -> Iterator[Reads]:
    decodes = metadata.num_decodes
    for part, own in (
        (metadata.decode, starts[: decodes + 1]),
        (metadata.prefill, starts[decodes:]),
    ):
        if part is None:
            continue
        table = getattr(part, "block_table", getattr(part, "block_tables", None))
        if table is None:
            raise Unreadable(f"a {type(part).__name__}, which has no table")
        # Some give each token of a decode a row of its own.
        by_token = part is metadata.decode and len(table) == own[-1] > decodes
        yield _by_request(
            np.arange(own[-1] + 1) if by_token else own, _lengths_of(part, own), table
        )


def _of_one_table(metadata: Any, starts: Numbers) -> Reads:
    if (context := getattr(metadata, "dcp_context_kv_lens", None)) is not None:
        return _by_request(starts, context, metadata.block_table)._replace(counts_only_context=True)
    is_whole = get_dcp_group().world_size == 1
    reads = _by_request(
        starts, getattr(metadata, "seq_lens", None) if is_whole else None, metadata.block_table
    )
    # A kernel goes no further than these say, and a graph has those of its capture.
    ends, lengths = reads.end_tokens, reads.lengths
    if type(most := getattr(metadata, "max_query_len", None)) is int:
        ends = np.minimum(ends, reads.first_tokens + most)
    if type(most := getattr(metadata, "max_seq_len", None)) is int:
        lengths = np.minimum(lengths, most)
    return reads._replace(end_tokens=ends, lengths=lengths)


def reads_of(metadata: Any, runners_starts: Numbers) -> list[Reads]:
    """Raises Unreadable."""
    own_starts = getattr(metadata, "query_start_loc", None)
    starts = runners_starts if own_starts is None else numbers(own_starts)
    if "Indexer" in type(metadata).__name__ and hasattr(metadata, "decode"):
        return list(_of_indexer(metadata, starts))
    if getattr(metadata, "block_table", None) is not None:
        return [_of_one_table(metadata, starts)]
    if all(hasattr(metadata, name) for name in ("decode", "prefill", "num_decodes")):
        return list(_of_decodes_then_prefills(metadata, starts))
    raise Unreadable(f"a {type(metadata).__name__}, which has no table")
