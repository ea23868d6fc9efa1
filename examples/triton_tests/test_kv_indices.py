"""Packs each request's slots into one list, as an attention backend takes them."""

import unittest

import torch
import triton
import triton.language as tl


@triton.heuristics({"BLOCK": lambda args: min(triton.next_power_of_2(args["row_stride"]), 128)})
@triton.jit
def kv_indices_kernel(
    slots_of_request, requests, kv_indptr, kv_indices, row_stride, BLOCK: tl.constexpr
):
    row = tl.program_id(0)
    request = tl.load(requests + row).to(tl.int64)
    first = tl.load(kv_indptr + row)
    length = tl.load(kv_indptr + row + 1) - first
    for start in range(0, length, BLOCK):
        at = start + tl.arange(0, BLOCK)
        slots = tl.load(slots_of_request + request * row_stride + at, mask=at < length)
        tl.store(kv_indices + first + at, slots, mask=at < length)


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class TestKvIndices(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        torch.set_default_device("cuda")

    @classmethod
    def tearDownClass(cls):
        torch.set_default_device(None)

    def check(self, batch, max_requests, max_context):
        generator = torch.Generator(device="cuda").manual_seed(batch)
        slots_of_request = torch.arange(max_requests * max_context, dtype=torch.int32)
        slots_of_request = slots_of_request.reshape(max_requests, max_context)
        requests = torch.randperm(max_requests, generator=generator)[:batch].int()
        lengths = torch.randint(1, max_context, (batch,), generator=generator)
        kv_indptr = torch.zeros(batch + 1, dtype=torch.int32)
        kv_indptr[1:] = lengths.cumsum(0)
        kv_indices = torch.empty(int(kv_indptr[-1]), dtype=torch.int32)

        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            kv_indices_kernel[(batch,)](
                slots_of_request, requests, kv_indptr, kv_indices, slots_of_request.stride(0)
            )
        stream.synchronize()

        rows = zip(requests.tolist(), lengths.tolist(), strict=True)
        expected = torch.cat([slots_of_request[request, :length] for request, length in rows])
        assert torch.equal(kv_indices.cpu(), expected.cpu())

    def test_one_request(self):
        self.check(1, 4, 48)

    def test_many_requests(self):
        self.check(7, 16, 300)
