"""Gives each of torch's functions its meaning on a card: what it queues, touches and waits for."""

import functools
import re
from collections.abc import Callable
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from kvproof._engine.device import arrays, copies, indexing, memory, work
from kvproof._engine.device.memory import is_on_card, is_pinned
from kvproof._engine.device.work import DEVICE
from kvproof._engine.processes.tasks import here
from kvproof._triton.raw_pointers import address_taken_of
from kvproof._triton.stand_in import CPU, GPU, names_gpu

Arguments = tuple[Any, ...]
Options = dict[str, Any]
Meaning = Callable[[Any, Arguments, Options], Any]

# These touch no element. Other views are found out by their results, which is slower.
TOUCH_NOTHING = {
    *("__get__", "__set__", "__len__", "__hash__", "__repr__", "__dir__", "size", "dim"),
    *("numel", "stride", "view", "element_size", "storage_offset", "untyped_storage"),
    *("is_contiguous", "is_floating_point", "expand", "unsqueeze", "squeeze", "transpose"),
    *("permute", "t", "narrow", "select", "split", "chunk", "unbind", "as_strided", "detach"),
    *("set_", "resize_", "squeeze_", "unsqueeze_", "t_", "transpose_", "as_strided_"),
    *("detach_", "requires_grad_", "share_memory_", "device", "_parse_to"),
    *("_set_grad_enabled", "view_as", "expand_as", "unflatten", "movedim"),
}
# The host needs their values, or the shape of their results.
WAIT = {
    *("item", "tolist", "__bool__", "__int__", "__float__", "__index__", "__format__"),
    *("__contains__", "nonzero", "argwhere", "equal", "allclose", "is_nonzero", "unique"),
    *("unique_consecutive", "masked_select", "bincount"),
}
IN_PLACE = re.compile(r"__i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor|[lr]shift)__|.*[^_]_")
OF_DATA = (torch.tensor, torch.as_tensor, torch.asarray)


def _tensors_in(values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, list | tuple) and value and not isinstance(value[0], int):
            found += _tensors_in(value)
    return found


def compute(
    function: Any,
    arguments: Arguments,
    options: Options,
    *,
    is_in_place: bool = False,
    note: Callable[[], None] | None = None,
) -> Any:
    """`note` tells the accesses to the first argument, which are otherwise to all of it."""
    given = _tensors_in((*arguments, *options.values()))
    writes = _tensors_in(arguments[:1] if is_in_place else (options.get("out"),))
    if not any(map(is_on_card, given)):
        result = function(*arguments, **options)
        if any(map(is_pinned, given)):
            _note_on_host(given, writes, result, note)
        return result
    reads = given[1:] if note else given
    is_capturing = here.capture is not None
    if writes:

        def kernel() -> None:
            function(*arguments, **options)
            if note:
                note()

        work.launch("a kernel", kernel, reads, [] if note else writes)
        return arguments[0] if is_in_place else options["out"]
    DEVICE.prepare(work.current_stream().id)
    result = function(*arguments, **options)
    outputs = _tensors_in((result,))
    storages = [one.untyped_storage() for one in given]
    new = [one for one in outputs if not any(one.untyped_storage() is old for old in storages)]
    if not new:
        return result
    for tensor in new:
        if not is_on_card(tensor):
            memory.put_on_card(tensor)

    def again() -> None:
        if is_capturing:
            for old, fresh in zip(
                outputs, _tensors_in((function(*arguments, **options),)), strict=True
            ):
                old.copy_(fresh)
        if note:
            note()

    work.launch("a kernel", again, reads, new)
    return result


def _note_on_host(given: list[Any], writes: list[Any], result: Any, note: Any) -> None:
    if not writes and isinstance(result, torch.Tensor) and is_pinned(result):
        return
    if note:
        note()
    work.note(
        [one for one in given[bool(note) :] if not any(one is own for own in writes)],
        [] if note else writes,
    )
    DEVICE.note_host(work.label_of("the host"))


def as_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """One of ours that makes new tensors of those on a card."""

    def kernel(*arguments: Any) -> Any:
        with torch._C.DisableTorchFunction():
            return compute(function, arguments, {})

    return kernel


def _as_it_is(function: Any, arguments: Arguments, options: Options) -> Any:
    return function(*arguments, **options)


def _waiting(function: Any, arguments: Arguments, options: Options) -> Any:
    on_card = [one for one in _tensors_in(arguments) if is_on_card(one)]
    if on_card:
        work.launch("a download", lambda: None, on_card, [])
        work.wait_for_current_stream()
    return compute(function, arguments, options)


def _repeating(function: Any, arguments: Arguments, options: Options) -> Any:
    counts = options.get("repeats", arguments[:2][-1])
    knows_size = not isinstance(counts, torch.Tensor) or options.get("output_size") is not None
    return (compute if knows_size else _waiting)(function, arguments, options)


def _wait_for_index(tensor: Any, index: Any, is_fill: bool) -> None:
    """A mask is counted on the host, unless it is filled. The host's data is copied first."""
    parts = indexing.parts_of(index)
    for part in parts if is_on_card(tensor) else ():
        if isinstance(part, indexing.BASIC):
            continue
        is_there = isinstance(part, torch.Tensor) and is_on_card(part)
        if not is_there or part.dim() == 0 or (part.dtype is torch.bool) != is_fill:
            work.wait_for_current_stream()


def _picking(tensor: Any, index: Any, writes: bool) -> Callable[[], None]:
    if indexing.picks_rows(tensor, index):
        return lambda: indexing.note_rows(tensor, index, writes)
    axes = indexing.axes_reached(tensor, index)
    return lambda: indexing.note_picked(tensor, lambda all: all[index], axes, writes)


def _get_item(function: Any, arguments: Arguments, _: Options) -> Any:
    tensor, index = arguments
    if indexing.is_basic(index) or tensor.is_meta:
        return function(tensor, index)
    _wait_for_index(tensor, index, is_fill=False)
    return compute(function, arguments, {}, note=_picking(tensor, index, False))


def _set_item(function: Any, arguments: Arguments, _: Options) -> None:
    tensor, index, value = arguments
    is_number = not isinstance(value, torch.Tensor) or (value.dim() == 0 and not is_on_card(value))
    if tensor.is_meta:
        function(*arguments)
    elif not indexing.is_basic(index):
        _wait_for_index(tensor, index, is_fill=is_number)
        compute(function, arguments, {}, is_in_place=True, note=_picking(tensor, index, True))
    elif is_number and (tensor[index].dim() > 0 or not is_on_card(tensor)):
        compute(function, (tensor[index], ..., value), {}, is_in_place=True)
    else:
        target, source = tensor[index], torch.as_tensor(value)
        extra = source.dim() - target.dim()
        copies.copy(target, source.view(source.shape[extra:]) if extra > 0 else source)


def _along_an_axis(function: Any, arguments: Arguments, options: Options) -> Any:
    """`index_select`, `index_copy_` and their like."""
    writes = function.__name__.partition(".")[0].endswith("_")
    if len(arguments) < 3 or "out" in options:
        return compute(function, arguments, options, is_in_place=writes)
    tensor, axis, index = arguments[:3]
    note = _picking(tensor, (*[slice(None)] * (axis % tensor.dim()), index), writes)
    return compute(function, arguments, options, is_in_place=writes, note=note)


def _making(function: Any, arguments: Arguments, options: Options) -> Any:
    options = dict(options)
    pins, device = options.pop("pin_memory", False), options.get("device")
    like = arguments[0] if arguments and isinstance(arguments[0], torch.Tensor) else None
    if device is None:
        default = torch.utils._device.CURRENT_DEVICE or CPU
        device = default if like is None else GPU if is_on_card(like) else like.device
    if str(device) == "meta":
        return function(*arguments, **options)
    if function in OF_DATA and like is not None:
        return copies.moved(like, device, options.get("dtype"), False, function is torch.tensor)
    if function in OF_DATA and hasattr(arguments[0], "__cuda_array_interface__"):
        return memory.at_its_address(arguments[0].__cuda_array_interface__)
    options["device"] = CPU
    if "out" in options:
        return compute(function, arguments, options)
    is_blank = function in (torch.zeros, torch.empty)
    made = memory.sparse_zeros(arguments, options.get("dtype")) if is_blank else None
    made = function(*arguments, **options) if made is None else made
    if not names_gpu(device):
        return memory.pin(made) if pins else made
    if function in OF_DATA or function.__name__ == "new_tensor":
        return copies.moved(made, GPU, None, False)
    memory.put_on_card(made)
    if "empty" not in function.__name__:
        contents = None if here.capture is None else made.clone()
        work.launch("a kernel", lambda: contents is None or made.copy_(contents), [], [made])
    return made


def _to(_: Any, arguments: Arguments, options: Options) -> Any:
    tensor, *rest = arguments
    device, dtype = options.get("device"), options.get("dtype")
    flags = [one for one in rest if type(one) is bool]
    for value in rest:
        if isinstance(value, torch.Tensor):
            device, dtype = GPU if is_on_card(value) else value.device, value.dtype
        elif isinstance(value, torch.dtype):
            dtype = value
        elif type(value) in (str, int, torch.device):
            device = value
    non_blocking = options.get("non_blocking", flags[:1] == [True])
    return copies.moved(
        tensor, device, dtype, non_blocking, options.get("copy", flags[1:] == [True])
    )


def _numpy(function: Any, arguments: Arguments, options: Options) -> Any:
    tensor = arguments[0]
    if is_on_card(tensor):
        if not options.get("force"):
            raise TypeError("can't convert a cuda tensor to numpy")
        tensor = copies.moved(tensor, CPU, None, False)
    is_watched = is_pinned(tensor) and function.__name__ == "numpy"
    return arrays.watched(tensor) if is_watched else function(tensor, *arguments[1:], **options)


MEANINGS: dict[str, Meaning] = {
    "__getitem__": _get_item,
    "__setitem__": _set_item,
    "copy_": lambda _, arguments, options: copies.copy(*arguments, **options),
    "to": _to,
    "data_ptr": lambda _, arguments, __: address_taken_of(arguments[0]),
    "cpu": lambda _, arguments, __: copies.moved(arguments[0], CPU, None, False),
    "cuda": lambda _, arguments, options: _to(_, (arguments[0], GPU), options | {"device": GPU}),
    "get_device": lambda _, arguments, __: 0 if is_on_card(arguments[0]) else -1,
    "is_pinned": lambda _, arguments, __: is_pinned(arguments[0]) and not is_on_card(arguments[0]),
    "pin_memory": lambda _, arguments, __: (
        arguments[0] if is_pinned(arguments[0]) else memory.pin(arguments[0].clone())
    ),
    "repeat_interleave": _repeating,
    **dict.fromkeys(("numpy", "__array__"), _numpy),
    **dict.fromkeys(("index_select", "index_copy_", "index_fill_", "index_add_"), _along_an_axis),
    **dict.fromkeys(WAIT, _waiting),
    **dict.fromkeys(TOUCH_NOTHING, _as_it_is),
}
PROPERTIES: dict[Any, Meaning] = {
    torch._C.TensorBase.device: lambda get, given, _: (
        GPU if is_on_card(given[0]) else get(given[0])
    ),
    torch._C.TensorBase.is_cuda: lambda _, given, __: is_on_card(given[0]) or given[0].is_meta,
    torch._C.TensorBase.is_cpu: lambda get, given, _: get(given[0]) and not is_on_card(given[0]),
}


class OnCards(TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.meanings: dict[Any, Meaning] = {}

    def __torch_function__(
        self, function: Any, _: object, arguments: Arguments = (), options: Options | None = None
    ) -> Any:
        meaning = self.meanings.get(function)
        if meaning is None:
            meaning = self.meanings[function] = self._meaning_of(function)
        if meaning is _as_it_is and not options:
            return function(*arguments)
        return meaning(function, arguments, options or {})

    def _meaning_of(self, function: Any) -> Meaning:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            return PROPERTIES.get(function.__self__, _as_it_is)
        if isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
            if not str(function).startswith("aten"):
                return self._looking_inside
            name = name.partition(".")[0]
            is_in_place = name.endswith("_")
            return (is_in_place and MEANINGS.get(name)) or functools.partial(
                compute, is_in_place=is_in_place
            )
        is_factory = function in torch.utils._device._device_constructors()
        if is_factory or name.startswith("new_") or name.endswith("_like"):
            return _making
        is_in_place = IN_PLACE.fullmatch(name) is not None
        return MEANINGS.get(name) or functools.partial(compute, is_in_place=is_in_place)

    def _looking_inside(self, function: Any, arguments: Arguments, options: Options) -> Any:
        """An engine's own operator is Python like the rest."""
        with self:
            return torch.overrides.redispatch_function(function, (), arguments, options)
