import shutil

import pytest

import kvproof

triton = pytest.importorskip("triton")
tl = triton.language


@pytest.fixture(autouse=True)
def needs_a_gpu(device):
    if device != "cuda":
        pytest.skip("there is no GPU")


@triton.jit
def read_and_discard(address, offset):
    tl.load(address + offset, volatile=True)


def reading_at(offset_of):
    def subject(block_table, token_rows, positions, page_tokens):
        read_and_discard[(1,)](positions, offset_of(positions))
        pages = block_table[token_rows, positions // page_tokens].long()
        return (pages * page_tokens + positions % page_tokens).where(token_rows >= 0, -1)

    return subject


def test_a_fault_in_a_worker_is_shrunk_and_leaves_this_process_its_gpu():
    far = reading_at(lambda positions: (1 << 36) * (len(positions) > 1))
    with pytest.raises(kvproof.Failure, match=r"(?s)KERNEL-3.*shrunk from.*illegal memory access"):
        kvproof.check_kernel("slot_mapping", far, device="cuda", timeout=60, shrink_seconds=20)
    kvproof.check_kernel("slot_mapping", reading_at(lambda _: 0), device="cuda", cases=5)


@pytest.mark.skipif(not shutil.which("compute-sanitizer"), reason="there is no compute-sanitizer")
def test_only_compute_sanitizer_sees_a_discarded_read():
    watched = {"device": "cuda", "cases": 5, "detector": "compute-sanitizer", "shrink_seconds": 0}
    report = kvproof.check_kernel("slot_mapping", reading_at(lambda _: 0), **watched)
    assert "memcheck" in report.text
    kvproof.check_kernel("slot_mapping", reading_at(len), device="cuda", cases=5)
    with pytest.raises(kvproof.Failure, match="Invalid __global__ read"):
        kvproof.check_kernel("slot_mapping", reading_at(len), **watched)
