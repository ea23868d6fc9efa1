"""Finds the tensors that a kernel reaches through addresses that it is given as integers."""

import ctypes
import gc
import weakref
from bisect import bisect_left
from collections.abc import Iterator
from itertools import compress, repeat
from typing import Any

import numpy as np
import torch

LARGEST_TABLE = 2**16
SMALL_TABLE = 128  # Up to here a loop is quicker than numpy.
MOST_REMEMBERED = 2**16
TABLE_DTYPES = (torch.int64, torch.uint64)
_owners: "dict[int, weakref.ref[Any]]" = {}
_pools: dict[range, Any] = {}


def _lowest_address() -> int:
    """Only a Python that is not position-independent has its heap among everyday numbers."""
    end_of_heap = ctypes.CDLL(None).sbrk
    end_of_heap.restype = ctypes.c_uint64
    return 2**40 if end_of_heap(ctypes.c_int64(0)) >= 2**41 else 2**22


ADDRESSES = range(_lowest_address(), 2**57)


def expect_pointers_into(tensors: list[Any]) -> None:
    """Spares the search for an owner where every step has other addresses in the same storages."""
    for storage in (tensor.untyped_storage() for tensor in tensors):
        first = storage.data_ptr()
        _pools[range(first, first + storage.nbytes())] = torch.empty(0, dtype=torch.uint8).set_(
            storage
        )


def address_taken_of(tensor: Any) -> int:
    """`data_ptr`. It spares the search for a tensor that fills its storage."""
    address: int = tensor.data_ptr()
    if tensor.nbytes == tensor.untyped_storage().nbytes():
        _remember({address: tensor})
    return address


def _remember(owners: dict[int, Any]) -> None:
    if len(_owners) > MOST_REMEMBERED:
        _owners.clear()
    _owners.update({address: weakref.ref(owner) for address, owner in owners.items()})


def pointed_to(
    numbers: list[tuple[str, int]], tensors: list[tuple[str, Any]]
) -> list[tuple[str, Any]]:
    """Those that the numbers and the tables name, and those that these name in turn."""
    found: dict[int, tuple[str, Any]] = {}
    addresses = [(name, number) for name, number in numbers if number in ADDRESSES]
    for _ in range(2):
        addresses += [cell for name, tensor in tensors for cell in _addresses_in(name, tensor)]
        owners = _owners_of([address for _, address in addresses])
        tensors = []
        for name, address in addresses:
            owner = owners.get(address)
            if owner is not None and id(owner) not in found:
                found[id(owner)] = (f"*{name}", owner)
                tensors.append(found[id(owner)])
        addresses = []
    return list(found.values())


def _addresses_in(name: str, tensor: Any) -> Iterator[tuple[str, int]]:
    if tensor.dtype not in TABLE_DTYPES or tensor.is_meta or tensor.numel() > LARGEST_TABLE:
        return
    if tensor.numel() <= SMALL_TABLE:
        numbers = enumerate((tensor if tensor.dim() == 1 else tensor.flatten()).tolist())
        yield from ((f"{name}[{index}]", one) for index, one in numbers if one in ADDRESSES)
        return
    cells = tensor.cpu().numpy().ravel()
    for index in np.flatnonzero((cells >= ADDRESSES.start) & (cells < ADDRESSES.stop)).tolist():
        yield f"{name}[{index}]", int(cells[index])


def _extent(tensor: Any) -> range:
    last = sum((size - 1) * by for size, by in zip(tensor.shape, tensor.stride(), strict=True))
    first = tensor.data_ptr()
    return range(first, first + (last + 1) * tensor.element_size() if tensor.numel() else first)


def _owners_of(addresses: list[int]) -> dict[int, Any]:
    owners = {}
    for address in addresses:
        owner = _owners[address]() if address in _owners else None
        if owner is None or address not in _extent(owner):
            owner = next((pool for extent, pool in _pools.items() if address in extent), None)
        if owner is not None:
            owners[address] = owner
    missing = set(addresses) - owners.keys()
    if not missing:
        return owners
    # An address does not say which view it was taken from, so the widest one stands for it. A new
    # tensor that fills its storage is that one, and is found without a look at every object.
    young = _tensors_among(gc.get_objects(0) + gc.get_objects(1))
    whole = [one for one in young if len(_extent(one)) == one.untyped_storage().nbytes()]
    owners |= _widest(missing, whole)
    if missing := missing - owners.keys():
        owners |= _widest(missing, _tensors_among(_all_objects()))
    _remember(owners)
    return owners


def _widest(addresses: set[int], tensors: list[Any]) -> dict[int, Any]:
    ascending, owners = sorted(addresses), {}
    extents = [(_extent(tensor), tensor) for tensor in tensors]
    for extent, tensor in sorted(extents, key=lambda pair: len(pair[0])):
        first, end = bisect_left(ascending, extent.start), bisect_left(ascending, extent.stop)
        owners.update(dict.fromkeys(ascending[first:end], tensor))
    return owners


def _all_objects() -> list[Any]:
    # Engines freeze what they make at the start, which hides it from `get_objects`.
    was_frozen = gc.get_freeze_count() > 0
    gc.unfreeze()
    objects = gc.get_objects()
    if was_frozen:
        gc.freeze()
    return objects


def _tensors_among(objects: list[Any]) -> list[Any]:
    # Not `isinstance`, which would wake lazy proxies.
    are_tensors = map(type.__subclasscheck__, repeat(torch.Tensor), map(type, objects))
    tensors = [tensor for tensor in compress(objects, are_tensors) if _has_memory(tensor)]
    return tensors + [tensor._base for tensor in tensors if tensor._base is not None]


def _has_memory(tensor: Any) -> bool:
    is_plain = type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
    is_strided = is_plain and tensor.layout is torch.strided and not tensor.is_nested
    return bool(is_strided and not tensor.is_meta and torch._C._has_storage(tensor))
