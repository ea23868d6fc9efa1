"""What an engine's kernels may expect of their input."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from kvproof._spelling import suggesting_fields
from kvproof._subjects.devices import dtype_name

Sizes = int | Sequence[int]


class Unstated(int):
    """A default, as against the same number from a caller."""


class UnstatedSizes(tuple[int, ...]):
    """Likewise."""


USUAL_PAGES = UnstatedSizes((1, 2, 4, 16, 64))
NO_WINDOW = UnstatedSizes((0,))


@suggesting_fields
@dataclass(frozen=True, kw_only=True)
class Conventions:
    """A dtype is a name, or numpy's or torch's. Each case draws one of each list of sizes."""

    pad_slot: int = -1
    """The slot of a token that is not stored. Negative, or 0 to let such tokens write slot 0."""
    null_block: int = 0
    """What a cell without a page holds. Negative, or 0 to keep block 0 from being allocated."""

    index_dtype: object = "int32"
    """Of tables, starts, lengths, rows and top-k lists."""
    position_dtype: object = "int64"
    slot_dtype: object = "int64"
    kv_dtype: object = "float16"
    fp8_format: Literal["e4m3fn", "e4m3fnuz", "e5m2"] = "e4m3fn"
    fp8_limit: float = 0
    """What a pooled entry is scaled into. 0 is the format's largest value."""

    heads_first: bool = False
    """A page is [head, token, channel], not [token, head, channel]."""
    joint_kv: bool = False
    """A page holds its keys and then its values."""
    page_layout: Literal["linear", "tiled"] = "linear"

    page_tokens: Sizes = USUAL_PAGES
    """Unless they are stated, the contracts from `decode_attention` on also draw 3, 12 and 48."""
    entry_tokens: Sizes = (2, 4)
    ring_tokens: Sizes = (4, 8)
    window_tokens: Sizes = NO_WINDOW
    """With the query's own token. 0 is no window. Unless they are stated, a subject that takes
    `window_tokens` also gets windows."""
    kv_heads: Sizes = (1, 2, 3)
    queries_per_kv_head: Sizes = (1, 2, 4)
    head_sizes: Sizes = (16, 32, 64)
    latent_sizes: Sizes = (16, 64)
    rope_sizes: Sizes = (16, 32)
    topk_widths: Sizes = (2, 32, 128)
    draft_tokens: Sizes = (1, 2, 5)
    """The most in one row."""
    ranks: Sizes = (2, 3, 4)
    interleave_tokens: Sizes = (1, 2, 4, 16, 64)

    empty_rows: bool = True
    padded_tokens: bool = True
    padded_strides: bool = True
    stale_cells: bool = True
    """A cell without a page may name another request's."""
    unowned_nans: bool = True
    """Memory that attention must ignore may hold NaN."""
    unaligned_chunks: bool = True
    """A chunk may start inside a pooled entry."""
    indirect_rows: bool = False
    """`table_rows` names the table row of each batch row."""

    max_model_len: int = 1 << 18
    max_step_tokens: int = 4096
    max_slots: int = 1 << 31
    max_cache_bytes: int = Unstated(64 << 20)
    """Unless it is stated, a kernel on the host also gets sparse pools past 2^32 elements."""

    value_head_sizes: Sizes = (0,)
    """0 is the size of a key's head."""
    decode_only: bool = False
    """Each row has one token, padding too."""
    packed_kv: bool = False
    """Keys and values are views of one array [page, head, token, key + value]."""
    inner_strides: bool = False
    """Of a cache's strides, only the last is sure."""
    flat_slots: bool = False
    """A cache is [slot, ...], not [page, token, ...]."""
    padded_keys: bool = False
    """A write's inputs may have more tokens than `slots` has."""
    keeps_slot_zero: bool = False
    """Padding has slot 0, and must not write it."""
    fp8_overflow: bool = False
    """An input may be too large for FP8, and must saturate."""
    zeroed_states: bool = False
    """The engine resets a state before a row at position 0 reads it."""

    pools: str = ""
    """Of `state_update` and `fused_write`, with the shape of one state or page, as in
    "conv: float16[3, 24], ssm: float32[8]" or "cache: uint8[page_tokens, 36]"."""
    inputs: str = ""
    """Their random inputs, with the shape of one token."""
    outputs: str = ""
    """Their outputs, with the shape of one token."""


def plain_fields(conventions: Conventions) -> dict[str, Any]:
    """With each dtype as a name, and each choice of sizes as a list."""
    plain = {}
    for field in fields(conventions):
        value = getattr(conventions, field.name)
        if field.name.endswith("_dtype"):
            value = dtype_name(value)
        elif field.type is Sizes:
            value = list(value) if isinstance(value, Iterable) else [value]
        elif isinstance(value, Unstated):
            value = int(value)
        plain[field.name] = value
    return plain
