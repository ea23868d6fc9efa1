"""The caches that vLLM has bound to a model's layers, as the judge wants them described."""

from typing import Any, NamedTuple

from kvproof import _core
from kvproof._engine.grids import grid_of

LEAST_PAGE_TOKENS = 16


class Cache(NamedTuple):
    """A layer with a state has one for each of its parts."""

    layer: _core.EngineLayer
    tensor: Any


class Unreadable(Exception):
    """What a layer keeps, or is told, has a form that kvproof does not know."""


def _size(layer: Any, *names: str) -> int:
    """From the model's own layer, and never from what a backend was told."""
    return next(
        (value for name in names if type(value := getattr(layer, name, 0)) is int and value > 0), 0
    )


def _tensors(layer: Any) -> list[Any]:
    bound = layer.kv_cache
    return list(bound) if isinstance(bound, list | tuple) else [bound]


def _page_and_row_axes(tensor: Any) -> tuple[int, int]:
    if tensor.dim() == 5:  # Keys and values are apart, inside a page or around all pages.
        return (1 if tensor.shape[0] == 2 else 0), 2
    has_heads_first = tensor.dim() == 4 and (
        tensor.shape[1] < LEAST_PAGE_TOKENS or tensor.shape[2] >= LEAST_PAGE_TOKENS
    )
    return 0, 2 if has_heads_first else 1


def _state_caches(name: str, layer: Any, draft_tokens: int) -> list[Cache]:
    recent = _size(layer, "conv_kernel_size", "conv_size", "L_cache") - 1
    caches = []
    for tensor in _tensors(layer):
        widths = range(recent, recent + draft_tokens + 1)
        axes = [axis for axis in (1, 2) if tensor.dim() == 3 and tensor.shape[axis] in widths]
        if axes:
            own = _core.EngineLayer(
                name, "convolution state", grid_of(tensor, 0, axes[0]), recent_tokens=recent
            )
        else:
            own = _core.EngineLayer(name, "recurrent state", grid_of(tensor, 0, None))
        own.is_state = True
        caches.append(Cache(own, tensor))
    if sum(cache.layer.recent_tokens == 0 for cache in caches) > 1:
        raise Unreadable("a state that is replayed from its inputs")
    return caches


def _token_cache(name: str, layer: Any, tensor: Any) -> Cache:
    page_axis, row_axis = _page_and_row_axes(tensor)
    own = _core.EngineLayer(name, "", grid_of(tensor, page_axis, row_axis))
    role = type(layer).__name__
    own.window_tokens = _size(layer, "sliding_window") or ("SWA" in role) * _size(
        layer, "window_size"
    )
    own.chunk_tokens = _size(layer, "attention_chunk_size")
    if not own.window_tokens:
        own.entry_tokens = _size(layer, "_index_kpool", "compress_ratio") or 1
    if "Tail" in role:
        own.ring_tokens = tensor.shape[row_axis]
    is_sparse = not hasattr(layer, "impl") or getattr(layer, "use_sparse", False)
    own.loads_whole_pages = not is_sparse
    own.kind = (
        "ring"
        if own.ring_tokens
        else "compressor's window"
        if "Compressor" in role
        else "window attention"
        if own.window_tokens
        else "chunked attention"
        if own.chunk_tokens
        else "indexer"
        if "Index" in role
        else "pooled attention"
        if own.entry_tokens > 1
        else "full attention"
    )
    return Cache(own, tensor)


def by_head(cache: Cache, layer: Any) -> list[Cache]:
    """For a transfer that shares the heads out anew. Latents have none."""
    tensor, heads = cache.tensor, getattr(layer, "num_kv_heads", 1)
    _, row_axis = _page_and_row_axes(tensor)
    axis = 3 if tensor.dim() == 5 else 3 - row_axis
    if heads == 1 or tensor.shape[axis] != heads:
        return [cache]
    name = cache.layer.name
    return [_token_cache(name, layer, tensor.narrow(axis, head, 1)) for head in range(heads)]


def has_cache(layer: Any) -> bool:
    return (
        hasattr(layer, "kv_cache")
        and all(tensor.dim() > 1 for tensor in _tensors(layer))
        and bool(_tensors(layer))
    )


def caches_of(name: str, layer: Any, draft_tokens: int) -> list[Cache]:
    """Raises Unreadable."""
    if hasattr(layer, "get_state_shape"):
        return _state_caches(name, layer, draft_tokens)
    if getattr(layer, "attn_type", "decoder") != "decoder":
        raise Unreadable(f"{layer.attn_type} attention")
    (tensor,) = _tensors(layer)
    return [_token_cache(name, layer, tensor)]
