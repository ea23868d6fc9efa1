"""The layout that an engine has derived: as a table, as JSON, and as a config for the prover."""

import collections
import math
from typing import Any, NamedTuple

from kvproof._subjects.running import printable

ENTRY_BYTES = 132  # Of the only pooled entries that a config has. Others are compressed ones.
MOST_ENTRY_TOKENS = 128
# The field of a config that says how far each kind of attention looks back.
REACH_FIELDS = {
    "window attention": "window_tokens",
    "compressor's window": "window_tokens",
    "chunked attention": "chunk_tokens",
}


class Group(NamedTuple):
    """Layers that share a table, and whose caches have one shape. Sizes are those of one layer."""

    name: str
    kind: str
    layers: int
    backend: str
    dtype: str
    shape: list[int]
    strides: list[int]
    pages: int
    page_tokens: int  # 0 for a state.
    page_bytes: int
    stride_bytes: int
    kv_heads: int  # 0 for a latent.
    window_tokens: int
    entry_tokens: int


class Layout(NamedTuple):
    block_tokens: int
    max_model_len: int
    max_requests: int
    draft_tokens: int
    num_blocks: int
    pool_bytes: int
    groups: list[Group]


def merged(layers: list[Group]) -> list[Group]:
    """Each is of one layer. An engine's group may hold caches of several shapes."""
    groups, parts = [], collections.Counter[str]()
    for first, count in collections.Counter(map(repr, layers)).items():
        group = next(one for one in layers if repr(one) == first)
        parts[group.name] += 1
        name = group.name + (f".{parts[group.name]}" if parts[group.name] > 1 else "")
        groups.append(group._replace(name=name, layers=count))
    return groups


def bytes_of(tensors: list[Any]) -> int:
    """Of the memory that they are views of."""
    storages = [tensor.untyped_storage() for tensor in tensors]
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def table_of(layout: Layout) -> str:
    rows = [
        [
            "Group",
            "Kind",
            "Layers",
            "Page tokens",
            "Page bytes",
            "Stride bytes",
            "Tensor",
            "Backend",
        ]
    ]
    for group in layout.groups:
        kind = group.kind + (f" of {group.window_tokens:,}" if group.window_tokens else "")
        kind += f", {group.entry_tokens} tokens an entry" * (group.entry_tokens > 1)
        numbers = [
            f"{number:,}" if number else "-"
            for number in (group.layers, group.page_tokens, group.page_bytes, group.stride_bytes)
        ]
        rows.append([group.name, kind, *numbers, f"{group.dtype}{group.shape}", group.backend])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(
            cell.rjust(width) if 2 <= at <= 5 else cell.ljust(width)
            for at, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    ]
    return printable("\n".join(lines)) + (
        f"\n\nEvery group's blocks end at each multiple of {layout.block_tokens:,} tokens. "
        f"It serves {layout.max_requests:,} requests of up to {layout.max_model_len:,} tokens.\n"
        f"The pool has {layout.num_blocks:,} blocks ({layout.pool_bytes / 2**30:.1f} GiB).\n"
    )


def _fields_of(group: Group, layout: Layout) -> dict[str, Any] | None:
    """None for a kind that a config cannot have."""
    rings = [other for other in layout.groups if other.kind == "ring"]
    cell_bytes = group.page_bytes * group.entry_tokens // (group.page_tokens or 1)
    if group.kind.endswith("state"):
        return {"kind": "ssm", "state_bytes": group.page_bytes}
    if group.kind == "ring":
        return {"kind": "ring", "ring_tokens": group.page_tokens}
    if (
        group.kind == "indexer"
        and cell_bytes == ENTRY_BYTES
        and (group.entry_tokens == 1 or len(rings) == 1)
    ):
        ring = {"ring": rings[0].name} if group.entry_tokens > 1 else {}
        return {
            "kind": "pooled",
            "page_tokens": group.page_tokens,
            "entry_tokens": group.entry_tokens,
        } | ring
    fields: dict[str, Any] = {"kind": "full", "page_tokens": group.page_tokens}
    if group.kind in REACH_FIELDS:
        fields |= {"kind": "window", REACH_FIELDS[group.kind]: group.window_tokens}
    elif group.kind in ("indexer", "pooled attention") and group.entry_tokens <= MOST_ENTRY_TOKENS:
        fields |= {"kind": "compressed", "entry_tokens": group.entry_tokens}
    elif group.kind != "full attention":
        return None
    heads = 0 if fields["kind"] == "compressed" else group.kv_heads
    if heads and cell_bytes % heads == 0 and cell_bytes >= 8 * heads:
        # A tensor does not show where a head's key ends, so each half counts as one part.
        key_bytes, odd = divmod(cell_bytes // heads, 2)
        values = {"value_bytes": key_bytes + 1} if odd else {}
        return fields | {"kv_heads": heads, "head_bytes": key_bytes} | values
    return fields | {"latent_bytes": cell_bytes} if cell_bytes % 4 == 0 else None


def config_of(layout: Layout) -> tuple[dict[str, Any] | None, list[str]]:
    """And the groups that it leaves out. Each group gets a pool with its own pages and stride."""
    pools: list[dict[str, Any]] = []
    groups, left_out = [], []
    for group in layout.groups:
        fields = _fields_of(group, layout)
        if fields is None:
            left_out.append(f'group "{group.name}", as no formula is for {group.kind} of this form')
            continue
        pages = layout.block_tokens // group.page_tokens if "page_tokens" in fields else 1
        # Where keys and values lie in two planes, a page's stride is that of one of them.
        stride_bytes = pages * max(group.stride_bytes, group.page_bytes)
        groups.append({"name": group.name, "layers": group.layers, "pool": len(pools)} | fields)
        pools.append(
            {
                "num_blocks": math.ceil(group.pages / pages),
                "first_block": 1,
                "stride_bytes": [stride_bytes],
            }
        )
    sizes = {
        name: getattr(layout, name)
        for name in ("block_tokens", "max_model_len", "max_requests", "draft_tokens")
    }
    return {"version": 1, **sizes, "pools": pools, "groups": groups} if groups else None, left_out
