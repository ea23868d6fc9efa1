"""When two runs of one launch agree. It needs only torch, so a GPU machine can import it."""

from typing import NamedTuple

import torch

# Of the largest value that the launch wrote to the tensor. A launch that has a narrower float among
# its tensors may round to it on the way, so the narrowest one decides.
TOLERANCES = {torch.float64: 1e-5, torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}


class View(NamedTuple):
    name: str
    storage: int
    dtype: torch.dtype
    shape: tuple
    strides: tuple
    offset: int

    def of(self, memory):
        """`memory` has a tensor of bytes for each storage."""
        whole = memory[self.storage]
        empty = torch.empty(0, dtype=self.dtype, device=whole.device)
        return empty.set_(whole.untyped_storage(), self.offset, self.shape, self.strides)


def views_and_memory(names, tensors):
    """The memory is the tensors' own, and not a copy."""
    places, views, memory = {}, [], []
    for name, tensor in zip(names, tensors, strict=True):
        storage = tensor.untyped_storage()
        place = places.setdefault((storage.data_ptr(), storage.nbytes()), len(memory))
        if place == len(memory):
            memory.append(torch.empty(0, dtype=torch.uint8).set_(storage))
        layout = (tuple(tensor.shape), tensor.stride(), tensor.storage_offset())
        views.append(View(name, place, tensor.dtype, *layout))
    return views, memory


def copy_of(memory):
    return [storage.clone() for storage in memory]


def bytes_of(tensor):
    return tensor.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


def differing(first, second):
    """For each element, whether its bits differ."""
    unequal = bytes_of(first) != bytes_of(second)
    return unequal.view(-1, first.element_size()).any(1)


def differences(views, before, ours, theirs, tolerance=0.0):
    """A line for each tensor that differs: integers at all, floats by more than is tolerated."""
    tolerance = max(tolerance, *(TOLERANCES.get(view.dtype, 0) for view in views))
    lines = []
    unviewed = [a != b for a, b in zip(ours, theirs, strict=True)]
    for view in views:
        if torch.equal(ours[view.storage], theirs[view.storage]) or 0 in view.shape:
            continue
        a, b = view.of(ours), view.of(theirs)
        wrong = differing(a, b)
        if view.dtype.is_floating_point and wrong.any():
            written = differing(view.of(before), b)
            wrong &= ~are_close(a.flatten(), b.flatten(), written, tolerance)
        if wrong.any():
            at = int(wrong.nonzero()[0])
            lines.append(
                f"{view.name} ({view.dtype}) differs in {int(wrong.sum())} of {len(wrong)}: "
                f"element {at} is {a.flatten()[at].item()}, and not {b.flatten()[at].item()}"
            )
        size = view.dtype.itemsize
        strides = (*(stride * size for stride in view.strides), 1)
        unviewed[view.storage].as_strided((*view.shape, size), strides, view.offset * size).zero_()
    if any(storage.any() for storage in unviewed):
        lines.append("bytes that are in no tensor differ")
    return lines


def are_close(ours, theirs, written, tolerance):
    a, b = ours.double(), theirs.double()
    # Kernels write values such as -1e30 for what is absent.
    sizes = b[written & (b.abs() < 1e20)].abs()
    allowed = tolerance * torch.maximum(b.abs(), sizes.max() if len(sizes) else b.new_zeros(()))
    if ours.element_size() == 1:  # FP8 may be one step off.
        info = torch.finfo(ours.dtype)
        allowed += info.eps * b.abs().clamp(min=info.smallest_normal)
    is_near = b.isfinite() & ((a - b).abs() <= allowed)
    return is_near | (a == b) | (a.isnan() & b.isnan())
