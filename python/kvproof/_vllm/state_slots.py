"""Finds in a state backend's metadata where its kernels would load and save each state."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from kvproof._vllm.caches import Unreadable


class StateRow(NamedTuple):
    """As in serving/states.h."""

    first_token: int
    end_token: int
    source: int | None
    skipped_rows: int
    saves: list[tuple[int, int]]
    has_drafts: bool


class Rows(NamedTuple):
    """One request's, for the two parts of a state."""

    convolution: StateRow
    recurrence: StateRow


def _saved(slot: int) -> int:
    """Kernels pass over the null block."""
    return slot if slot > 0 else -1


def _plain(first: int, end: int, source: int | None, slot: int) -> Rows:
    row = StateRow(first, end, source, 0, [(end - first, _saved(slot))], False)
    return Rows(row, row)


def _with_drafts(first: int, end: int, slots: list[int], accepted: int) -> Rows:
    """The state after each token goes to a slot of its own, and all the inputs to the first."""
    saves = [(at + 1, _saved(slot)) for at, slot in enumerate(slots[: end - first])]
    source = slots[accepted - 1] if 0 < accepted <= len(slots) else -1
    return Rows(
        StateRow(first, end, slots[0], accepted - 1, saves, True),
        StateRow(first, end, source, 0, saves, True),
    )


def _spans(starts: Any, count: int) -> Iterator[tuple[int, int]]:
    return itertools.pairwise(starts.tolist()[: count + 1] if count else ())


def _add_checkpoints(rows: list[Rows], checkpoint: Any) -> None:
    """They are for the last rows. Both parts of such a row share its list."""
    if checkpoint is None:
        return
    saves = zip(
        checkpoint.checkpoint_offsets.tolist(), checkpoint.state_indices.tolist(), strict=True
    )
    for row, (tokens, slot) in zip(reversed(rows), reversed(list(saves)), strict=False):
        if tokens > 0:
            row.recurrence.saves.append((tokens, _saved(slot)))


def _of_delta_net(told: Any) -> list[Rows]:
    def placed(starts: Any, count: int, tokens: Any) -> Iterator[tuple[int, int]]:
        is_mixed = told.num_spec_decodes and told.num_prefills + told.num_decodes
        for first, end in _spans(starts, count):
            moved = int(tokens[first]) - first if is_mixed and end > first else 0
            yield first + moved, end + moved

    drafted = placed(told.spec_query_start_loc, told.num_spec_decodes, told.spec_token_indx)
    rows = [
        _with_drafts(
            *span, told.spec_state_indices_tensor[at].tolist(), int(told.num_accepted_tokens[at])
        )
        for at, span in enumerate(drafted)
    ]
    count = told.num_prefills + told.num_decodes
    spans = placed(told.non_spec_query_start_loc, count, told.non_spec_token_indx)
    if count == told.num_decodes and not told.num_spec_decodes:
        # The kernels of a plain decode take every row of the batch, padded or not.
        spans = ((at, at + 1) for at in range(count))
    for at, span in enumerate(spans):
        slot = int(told.non_spec_state_indices_tensor[at])
        has_state = told.has_initial_state is None or told.has_initial_state[at]
        rows.append(_plain(*span, slot if has_state else None, slot))
    _add_checkpoints(rows, getattr(told, "checkpoint", None))
    return rows


def _of_mamba(told: Any) -> list[Rows]:
    starts = told.query_start_loc_d
    decodes = told.num_decodes
    spans = ((at, at + 1) for at in range(decodes)) if starts is None else _spans(starts, decodes)
    rows = []
    for at, span in enumerate(spans):
        slots = told.state_indices_tensor_d[at].reshape(-1).tolist()
        if told.num_accepted_tokens is None:
            rows.append(_plain(*span, slots[0], slots[0]))
        else:
            rows.append(_with_drafts(*span, slots, int(told.num_accepted_tokens[at])))
    for at, (first, end) in enumerate(_spans(told.query_start_loc_p, told.num_prefills)):
        slot, before = int(told.state_indices_tensor_p[at].reshape(-1)[0]), told.num_decode_tokens
        rows.append(
            _plain(
                before + first, before + end, slot if told.has_initial_states_p[at] else None, slot
            )
        )
    _add_checkpoints(
        rows, getattr(told, "checkpoint_meta", None) or getattr(told, "checkpoint", None)
    )
    return rows


def _with_a_state_for_each_block(told: Any, block_tokens: int) -> list[Rows]:
    """`--mamba-cache-mode all`. The usual rows give the tokens, and the columns are told apart."""
    rows = []
    earlier = getattr(told, "block_idx_last_scheduled_token_prev_step", None)
    for at, usual in enumerate(_of_mamba(told)):
        first, end, source, skipped, _, has_drafts = usual.convolution
        prefill = at - told.num_decodes
        table = (
            told.state_indices_tensor_d[at] if prefill < 0 else told.state_indices_tensor_p[prefill]
        ).tolist()
        computed, last = (
            int(told.block_idx_last_computed_token[at]),
            int(told.block_idx_last_scheduled_token[at]),
        )
        row = _plain(first, end, None if source is None else table[computed], table[last])
        if has_drafts:
            drafted = _with_drafts(first, end, table[last:], 1)
            column = computed if earlier is None else int(earlier[at]) + skipped
            row = Rows(
                drafted.convolution._replace(source=table[computed], skipped_rows=skipped),
                drafted.recurrence._replace(source=table[column]),
            )
        elif prefill >= 0:
            before = int(told.num_computed_tokens_p[prefill])
            for column in range(int(told.block_idx_first_scheduled_token_p[prefill]), last):
                row.recurrence.saves.append(
                    ((column + 1) * block_tokens - before, _saved(table[column]))
                )
        rows.append(row)
    return rows


def _of_linear_attention(told: Any) -> list[Rows]:
    spans = _spans(told.query_start_loc, told.num_decodes + told.num_prefills)
    return [
        _plain(first, end, slot if length > end - first else None, slot)
        for (first, end), slot, length in zip(
            spans, told.state_indices_tensor.tolist(), told.seq_lens.tolist(), strict=False
        )
    ]


def state_rows(metadata: Any, block_tokens: int) -> list[Rows]:
    """Raises Unreadable."""
    if hasattr(metadata, "non_spec_state_indices_tensor"):
        return _of_delta_net(metadata)
    if getattr(metadata, "block_idx_last_computed_token", None) is not None:
        return _with_a_state_for_each_block(metadata, block_tokens)
    if hasattr(metadata, "has_initial_states_p"):
        return _of_mamba(metadata)
    if type(metadata).__name__ == "LinearAttentionMetadata":
        return _of_linear_attention(metadata)
    raise Unreadable(f"a {type(metadata).__name__}")
