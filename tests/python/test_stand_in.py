"""Code that was written for "cuda", where there is no GPU."""

import os

import pytest

torch = pytest.importorskip("torch")

from kvproof._triton.stand_in import has_gpu, stand_in_gpu  # noqa: E402

pytestmark = pytest.mark.skipif(has_gpu(), reason="it does nothing where there is a GPU")
GPU = torch.device("cuda:0")


@pytest.fixture
def standing_in():
    with stand_in_gpu():
        yield


def in_a_context():
    with torch.device("cuda"):
        return torch.ones(2)


def by_default():
    torch.set_default_device("cuda")
    return torch.ones(2)


@pytest.mark.usefixtures("standing_in")
@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(2, device="cuda"),
        lambda: torch.tensor([1.0, 1.0], device=GPU),
        lambda: torch.ones(2, device=torch.cuda.current_device()),
        lambda: torch.ones(2).cuda(),
        lambda: torch.ones(2, pin_memory=True).pin_memory().to("cuda:0", non_blocking=True),
        lambda: torch.ones(2, dtype=torch.int32).to(device="cuda", dtype=torch.float32),
        lambda: torch.ones(2).to(torch.zeros(1, device="cuda")),
        lambda: torch.cat([torch.ones(1, device="cuda")] * 2).sort().values,
        lambda: torch.ones_like(torch.ones(2), device="cuda"),
        lambda: torch.rand(2, device="cuda", generator=torch.Generator("cuda")).ceil(),
        in_a_context,
        by_default,
    ],
)
def test_a_tensor_is_on_the_gpu_that_it_was_asked_for(make):
    tensor = make()
    assert (tensor.device, tensor.is_cuda, tensor.tolist()) == (GPU, True, [1, 1])
    assert tensor.cpu().device.type == "cpu"


@pytest.mark.usefixtures("standing_in")
def test_a_move_copies_as_it_would_with_a_gpu():
    on_host = torch.zeros(1)
    on_gpu = on_host.cuda()
    before = on_gpu.cpu()
    on_gpu.to("cuda").add_(1)
    assert (on_host.item(), before.item(), on_gpu.item()) == (0, 0, 1)
    assert on_host.copy_(on_gpu).device.type == "cpu"
    assert on_host.cpu() is on_host


@pytest.mark.usefixtures("standing_in")
def test_the_card_is_an_h100_that_never_makes_one_wait():
    assert torch.cuda.is_available()
    assert not has_gpu()
    assert torch.cuda.get_device_capability() == (9, 0)
    assert torch.cuda.get_device_properties(GPU).multi_processor_count == 132
    with torch.cuda.device(GPU), torch.cuda.stream(torch.cuda.Stream()):
        event = torch.cuda.current_stream().record_event()
    torch.cuda.synchronize()
    assert event.query()
    driver = pytest.importorskip("triton").runtime.driver.active
    assert driver.get_current_target().arch == 90
    assert driver.utils.get_device_properties(0)["multiprocessor_count"] == 132


def test_all_is_undone(monkeypatch):
    def state():
        owners = (torch.cuda, torch.accelerator, torch.Tensor)
        return [dict(vars(owner)) for owner in owners], torch.Generator, dict(os.environ)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    before = state()
    with stand_in_gpu():
        with stand_in_gpu():
            tensor = by_default()
        assert torch.cuda.is_available()
    assert state() == before
    assert (tensor.device.type, tensor.is_cuda, torch.ones(1).device.type) == ("cpu", False, "cpu")
