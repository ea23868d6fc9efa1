"""Stops a subject whose own torch code would copy a pool that is larger than memory."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from kvproof._triton.patching import patched

MOST_ELEMENTS = 2**26
CPU = torch._C.DispatchKey.CPU
# They touch only the elements that an index names, or none.
PICKING = {"index", "index_select", "index_put_", "index_copy_", "gather", "new_empty", "new_zeros"}
# Their numbers are sizes.
COUNTING = {"arange", "randperm"}


class TooLarge(BaseException):
    """Passes a subject by that catches exceptions."""


def is_large(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return bool(value.numel() > MOST_ELEMENTS)
    if not isinstance(value, list | tuple):
        return False
    is_shape = all(isinstance(size, int) for size in value)
    return math.prod(value) > MOST_ELEMENTS if is_shape else any(map(is_large, value))


class Guard(TorchDispatchMode):  # type: ignore[misc]
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Otherwise torch imports its compiler, which takes seconds."""
        return False

    def __torch_dispatch__(
        self, operator: Any, _: object, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if operator.namespace != "aten":
            with self:  # An engine's own operator is Python like the rest.
                return operator.redispatch(torch._C.DispatchKeySet(CPU), *args, **kwargs)
        name = operator.overloadpacket.__name__
        touched = args[1:] if name in PICKING else args
        if name in COUNTING:
            touched = tuple([number] for number in args)
        if not operator.is_view and any(map(is_large, (*touched, *kwargs.values()))):
            raise TooLarge(f"its own code calls torch's {name} on the whole pool")
        return operator(*args, **kwargs)


def touching_little(action: Callable[[], Any]) -> Any:
    def refusing(name: str) -> Callable[..., Any]:
        usual = getattr(torch.Tensor, name)

        def hand_over(tensor: Any, *args: Any, **kwargs: Any) -> Any:
            if is_large(tensor):
                raise TooLarge("its own code hands the pool to another library")
            return usual(tensor, *args, **kwargs)

        return hand_over

    exits = {name: refusing(name) for name in ("numpy", "tolist", "__dlpack__")}
    with Guard(), patched(torch.Tensor, **exits):
        return action()
