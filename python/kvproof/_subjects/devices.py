"""Arrays of any library, on any device. Reproducers copy from here, so it stands alone."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray


def dtype_name(dtype: Any) -> str:
    return dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name.startswith(("bfloat", "float8")):
        import ml_dtypes

        scalar: type[np.generic] = getattr(ml_dtypes, name)
        return np.dtype(scalar)
    return np.dtype(name)


def is_array(value: object) -> bool:
    return hasattr(value, "__dlpack__")


def to_numpy(value: Any) -> NDArray[Any]:
    """On the host. It may share the memory of `value`."""
    if isinstance(value, np.ndarray) or not is_array(value):
        return np.asarray(value)
    torch = sys.modules.get("torch")
    if torch is None:
        return np.from_dlpack(value, device="cpu")
    # numpy cannot take bfloat16 or FP8 by DLPack, so they go as bytes.
    tensor = (value if torch.is_tensor(value) else torch.from_dlpack(value)).detach().cpu()
    as_bytes: NDArray[Any] = tensor.contiguous().flatten().unsqueeze(1).view(torch.uint8).numpy()
    return as_bytes.view(numpy_dtype(dtype_name(tensor.dtype))).reshape(tuple(tensor.shape))


def wait_for_gpu() -> None:
    """Raises what went wrong there."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()
