"""Lets code that was written for "cuda" run where there is no GPU.

A tensor that is asked for on "cuda" is made on the CPU, and its storage is marked. Such a tensor,
and what is computed from it, gives its device as "cuda:0". Moving it to the CPU or back copies it.
"""

import contextlib
import importlib.util
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode

from kvproof._engine.cards import CARDS, Card
from kvproof._triton.patching import environment, patched

GPU = torch.device("cuda", 0)
CPU = torch.device("cpu")
_is_standing_in = False


def has_gpu() -> bool:
    """A real one. Unlike `is_available`, counting does not start the driver."""
    return not _is_standing_in and bool(torch.cuda.device_count())


def names_gpu(device: object) -> bool:
    if isinstance(device, torch.device):
        return bool(device.type == "cuda")
    return type(device) is int or (isinstance(device, str) and device.startswith("cuda"))


def _is_marked(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return _has_storage(value) and hasattr(value.untyped_storage(), "_kvproof_on_gpu")
    return isinstance(value, list | tuple) and any(map(_is_marked, value))


def _has_storage(tensor: Any) -> bool:
    return bool(tensor.is_cpu and torch._C._has_storage(tensor))


def _mark(value: Any, unless_in: tuple[Any, ...] = ()) -> None:
    if isinstance(value, list | tuple):
        for part in value:
            _mark(part, unless_in)
    elif isinstance(value, torch.Tensor) and _has_storage(value):
        storage = value.untyped_storage()
        # What is written in place, or is a view, stays where it was.
        for given in unless_in:
            is_tensor = isinstance(given, torch.Tensor) and _has_storage(given)
            if is_tensor and given.untyped_storage() is storage:
                return
        storage._kvproof_on_gpu = True


def _moved(tensor: Any, to_gpu: bool, *args: Any, **kwargs: Any) -> Any:
    if tensor.is_meta:
        return tensor.to(tensor.device, *args, **kwargs)
    if to_gpu != _is_marked(tensor):
        args, kwargs = args[:2], kwargs | {"copy": True}
    moved = tensor.to(CPU, *args, **kwargs)
    if to_gpu:
        _mark(moved)
    return moved


class _OnCpu(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(
        self, function: Any, _: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if name == "__get__" and function.__self__ is torch._C.TensorBase.device:
            return GPU if _is_marked(args[0]) else function(*args)
        if name in ("cuda", "cpu"):
            return _moved(args[0], name == "cuda")
        if name == "get_device" and _is_marked(args[0]):
            return 0
        if function is torch.device or name == "_parse_to":
            return function(*args, **kwargs)
        kwargs.pop("pin_memory", None)
        device = kwargs.get("device")
        if name == "to":
            rest = args[1:]
            if rest and isinstance(rest[0], torch.Tensor) and not rest[0].is_meta:
                return _moved(args[0], _is_marked(rest[0]), rest[0].dtype, *rest[1:], **kwargs)
            if rest and isinstance(rest[0], str | int | torch.device):
                device, rest = rest[0], rest[1:]
            if names_gpu(device) or (device is not None and torch.device(device).type == "cpu"):
                kwargs.pop("device", None)
                return _moved(args[0], names_gpu(device), *rest, **kwargs)
        if device is not None:
            on_gpu = names_gpu(device)
            if on_gpu:
                kwargs["device"] = CPU
        elif function in torch.utils._device._device_constructors() and _default_is_gpu():
            on_gpu, kwargs["device"] = True, CPU
        else:
            on_gpu = _is_marked(args) or _is_marked(tuple(kwargs.values()))
        result = self._call(function, args, kwargs)
        if on_gpu:
            _mark(result, (*args, *kwargs.values()))
        return result

    def _call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        # A mode is off inside what it calls, but an engine's own operator is Python like the rest.
        is_operator = isinstance(function, torch._ops.OpOverload | torch._ops.OpOverloadPacket)
        redispatch = getattr(torch.overrides, "redispatch_function", None)
        if is_operator and redispatch is not None:
            with self:
                return redispatch(function, (), args, kwargs)
        return function(*args, **kwargs)


def _default_is_gpu() -> bool:
    return names_gpu(torch.utils._device.CURRENT_DEVICE)


def _answer(value: object) -> Callable[..., Any]:
    return lambda *_, **__: value


class _Idle:
    """A stream, an event or a device's context. Work is done at once, so nothing waits."""

    device = GPU
    device_index = cuda_stream = cuda_event = stream_id = priority = 0
    synchronize = wait = wait_event = wait_stream = record = __exit__ = _answer(None)
    query = _answer(True)
    elapsed_time = _answer(1.0)

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __enter__(self) -> "_Idle":
        return self

    def record_event(self, event: object = None) -> object:
        return event or _Idle()


_UsualGenerator: Any = torch.Generator


class _AnyGenerator(type(_UsualGenerator)):  # type: ignore[misc]
    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _UsualGenerator)


class _Generator(_UsualGenerator, metaclass=_AnyGenerator):  # type: ignore[misc]
    def __new__(cls, device: object = "cpu") -> Any:
        return _UsualGenerator(CPU if names_gpu(device) else device)


def _properties(card: Card) -> types.SimpleNamespace:
    return types.SimpleNamespace(
        name=card.name,
        gcnArchName=card.amd_architecture or card.name,
        major=card.capability[0],
        minor=card.capability[1],
        total_memory=card.memory_bytes,
        multi_processor_count=card.compute_units,
        max_threads_per_multi_processor=2048,
        max_threads_per_block=1024,
        regs_per_multiprocessor=65536,
        shared_memory_per_block=49152,
        shared_memory_per_block_optin=card.shared_memory_bytes,
        shared_memory_per_multiprocessor=card.shared_memory_bytes + 1024,
        L2_cache_size=50 * 2**20,
        warp_size=64 if card.amd_architecture else 32,
        is_integrated=0,
        is_multi_gpu_board=0,
    )


def _answers(card: Card) -> dict[str, object]:
    """For torch.cuda and torch.accelerator, each of which has some of these."""
    nothing = (
        "init synchronize set_device set_device_index set_stream empty_cache manual_seed "
        "manual_seed_all set_rng_state set_rng_state_all reset_peak_memory_stats ipc_collect"
    )
    zero = (
        "current_device current_device_index memory_allocated max_memory_allocated "
        "memory_reserved max_memory_reserved"
    )
    idle = "Stream ExternalStream Event stream device device_of device_index"
    values = {
        **dict.fromkeys(nothing.split(), None),
        **dict.fromkeys(zero.split(), 0),
        **dict.fromkeys(("current_stream", "default_stream"), _Idle()),
        **dict.fromkeys(("is_available", "is_bf16_supported"), True),
        **dict.fromkeys(("mem_get_info", "get_memory_info"), (card.memory_bytes,) * 2),
        "device_count": 1,
        "current_accelerator": torch.device("cuda"),
        "is_current_stream_capturing": False,
        "get_rng_state": torch.get_rng_state(),
        "get_device_properties": _properties(card),
        "get_device_name": card.name,
        "get_device_capability": card.capability,
    }
    # torch's compiler refuses to load if two of these names are one object.
    return {name: _answer(value) for name, value in values.items()} | {
        name: type(name, (_Idle,), {}) for name in idle.split()
    }


def _triton_driver(card: Card) -> contextlib.AbstractContextManager[None]:
    if importlib.util.find_spec("triton") is None:
        return contextlib.nullcontext()
    from kvproof._triton.front_end import driver_standing_in

    known = _properties(card)
    properties = {
        "max_shared_mem": known.shared_memory_per_block_optin,
        "max_num_regs": known.regs_per_multiprocessor,
        "multiprocessor_count": known.multi_processor_count,
        "warpSize": known.warp_size,
    }
    return driver_standing_in(
        {
            "get_current_device": _answer(0),
            "set_current_device": _answer(None),
            "get_current_stream": _answer(0),
            "get_device_capability": _answer(card.capability),
            "get_active_torch_device": _answer(GPU),
            "get_device_interface": _answer(torch.cuda),
            "utils": types.SimpleNamespace(get_device_properties=_answer(properties)),
        }
    )


@contextlib.contextmanager
def answering_as(card: Card) -> Iterator[None]:
    """torch and Triton say that they have this card. No tensor can be made on it."""
    global _is_standing_in
    with contextlib.ExitStack() as undo:
        # Without this, vLLM finds no driver and turns Triton off.
        undo.enter_context(environment(CUDA_VISIBLE_DEVICES=""))
        # torch.compile would compile for the card.
        undo.enter_context(environment(TORCHDYNAMO_DISABLE="1"))
        undo.enter_context(_triton_driver(card))
        for module in (torch.cuda, torch.accelerator):
            answers = {
                name: value for name, value in _answers(card).items() if hasattr(module, name)
            }
            undo.enter_context(patched(module, **answers))
        undo.enter_context(patched(torch, Generator=_Generator, Event=_Idle, Stream=_Idle))
        undo.enter_context(
            patched(
                torch.Tensor,
                is_cuda=property(_answer(True)),
                is_pinned=_answer(True),
                pin_memory=lambda tensor, *_, **__: tensor,
                record_stream=_answer(None),
            )
        )
        _is_standing_in = True
        try:
            yield
        finally:
            _is_standing_in = False


@contextlib.contextmanager
def stand_in_gpu() -> Iterator[None]:
    """Does nothing where there is a GPU. "cuda" tensors can be made only in this thread."""
    if _is_standing_in or has_gpu():
        yield
        return
    with answering_as(CARDS["h100"]), _OnCpu():
        try:
            yield
        finally:
            if _default_is_gpu():
                torch.set_default_device(None)
