"""A captured launch as the plain data that the executor and the prover take."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from kvproof import _core
from kvproof._triton.front_end import Launch, tensor_of
from kvproof._triton.raw_pointers import pointed_to

# Above every real address, and far enough apart that no stray offset leads from one to the next.
FIRST_META_ADDRESS = 2**60
META_GAP_BYTES = 2**48
DTYPE_NAMES = {
    dtype: str(dtype).removeprefix("torch.")
    for dtype in vars(torch).values()
    if isinstance(dtype, torch.dtype)
}
DTYPES_OF_TRITON = {
    **{f"int{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"fp{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "fp8e4nv": "float8_e4m3fn",
    "fp8e4b8": "float8_e4m3fnuz",
    "fp8e5": "float8_e5m2",
    "fp8e5b16": "float8_e5m2fnuz",
}


class Native(NamedTuple):
    """Keep it for as long as `launch` is used, since it holds the memory."""

    launch: _core.TritonLaunch
    tensors: list[Any]
    """One for each view: the arguments', then `others`, then those that raw pointers name."""
    names: list[str]
    copies: list[Any]
    is_on_host: bool
    """Whether every tensor is on the CPU, or is a meta tensor."""


def native(
    launch: Launch, others: Iterable[tuple[str, Any]] = (), *, copy_up_to_bytes: int = 0
) -> Native:
    """A storage on a GPU has no data, unless it holds integers and is small enough to copy.

    Raises `_core.Unsupported`, or the error of a kernel that does not compile.
    """
    arguments: list[tuple[str, int, int, float]] = []
    names: list[str] = []
    tensors: list[Any] = []
    # The stand-in for a GPU would answer each question below, slowly and not truly.
    with torch._C.DisableTorchFunction():
        kernel = launch.lower().kernel
        for name, kind, value in launch.arguments:
            if kind[0] in "iu":
                arguments.append((name, -1, int(value), 0.0))
            elif kind[0] != "*":
                arguments.append((name, -1, 0, float(value)))
            elif value is None or isinstance(value, int):
                arguments.append((name, -1, value or 0, 0.0))
            else:
                arguments.append((name, len(tensors), 0, 0.0))
                names.append(name)
                tensors.append(value if isinstance(value, torch.Tensor) else _seen_as(name, value))
        others = list(others)
        if kernel.has_raw_pointers:
            numbers = [(name, integer) for name, _, integer, _ in arguments]
            others += pointed_to(numbers, [*zip(names, tensors, strict=True), *others])
        for name, tensor in others:
            names.append(name)
            tensors.append(tensor)
        views, storages, copies, is_on_host = _memory(names, tensors, copy_up_to_bytes)
    made = _core.TritonLaunch(kernel, launch.grid, arguments, views, storages)
    return Native(made, tensors, names, copies, is_on_host)


def _seen_as(name: str, wrapper: Any) -> Any:
    """The tensor of a `triton.reinterpret`."""
    tensor = tensor_of(wrapper)
    if tensor is None:
        raise _core.Unsupported(f"{name}, which is a {type(wrapper).__name__} and not a tensor")
    dtype = getattr(torch, DTYPES_OF_TRITON.get(str(wrapper.dtype), ""), wrapper.dtype)
    fits = isinstance(dtype, torch.dtype) and dtype.itemsize == tensor.element_size()
    return tensor.view(dtype) if fits else tensor


def _memory(
    names: list[str], tensors: list[Any], copy_up_to_bytes: int
) -> tuple[list[Any], list[Any], list[Any], bool]:
    meta_addresses: dict[int, int] = {}
    extents = []
    for view, tensor in enumerate(tensors):
        storage = tensor.untyped_storage()
        if tensor.is_meta:
            made_up = FIRST_META_ADDRESS + len(meta_addresses) * META_GAP_BYTES
            address = meta_addresses.setdefault(storage._cdata, made_up)
        else:
            address = storage.data_ptr()
        extents.append((address, -storage.nbytes(), view))

    # Two storages can share bytes, as those made of one numpy array do.
    views: list[Any] = [None] * len(tensors)
    storages: list[Any] = []
    on_gpu: dict[int, Any] = {}
    first = end = -1
    is_on_host = True
    for address, negated_bytes, view in sorted(extents):
        tensor = tensors[view]
        has_data = tensor.is_cpu
        if address >= end and address != first:
            first = end = address
            storages.append((first, 0, has_data))
        if address - negated_bytes > end:
            end = address - negated_bytes
            storages[-1] = (first, end - first, has_data)
        place = len(storages) - 1
        if not (has_data or tensor.is_meta):
            is_on_host = False
            if not tensor.is_floating_point():
                on_gpu[place] = tensor.untyped_storage()
        offset_bytes = address - first + tensor.storage_offset() * tensor.element_size()
        dtype = DTYPE_NAMES[tensor.dtype]
        views[view] = (names[view], dtype, place, offset_bytes, tensor.shape, tensor.stride())

    copies = []
    for place, storage in on_gpu.items():
        address, size_bytes, _ = storages[place]
        if 0 < size_bytes == storage.nbytes() <= copy_up_to_bytes:
            copies.append(storage.cpu())
            storages[place] = (address, size_bytes, copies[-1].data_ptr())
    return views, storages, copies, is_on_host
