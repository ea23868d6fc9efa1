"""What the tests and examples share: a GPU if torch sees one, or else Triton's interpreter."""

import importlib.util
import os

import pytest


def has_gpu():
    if importlib.util.find_spec("torch") is None:
        return False
    import torch

    return torch.cuda.is_available()


DEVICE = "cuda" if has_gpu() else "cpu"
if DEVICE == "cpu":
    if os.environ.get("KVPROOF_REQUIRE_BACKEND"):
        raise pytest.UsageError("KVPROOF_REQUIRE_BACKEND is set, but torch sees no GPU")
    os.environ["TRITON_INTERPRET"] = "1"
    # Without this, vLLM finds no driver and turns Triton off.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


@pytest.fixture(scope="session")
def device():
    pytest.importorskip("torch")
    return DEVICE
