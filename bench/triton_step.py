"""The bookkeeping kernels of a step of vLLM's GPU runner, in the executor and in the interpreter.

Each is launched through vLLM's own wrapper, on CPU tensors. Prints JSON.
"""

import importlib
import json
import os
import statistics
import time
from typing import Any
from unittest import mock

import torch

import kvproof

BATCHES = (4, 32, 256)
ROUNDS = 7
STEPS_IN_A_ROUND = 5
MOST_REQUESTS, MOST_TOKENS, CONTEXT_TOKENS, PAGE_TOKENS = 256, 2048, 4096, 16
GROUPS, CHUNK_TOKENS, VOCABULARY = 2, 100, 1000


def ints(*shape: int, dtype: Any = torch.int32) -> Any:
    return torch.zeros(shape, dtype=dtype)


class Step:
    """One request in four has a chunk of its prompt. The rest decode."""

    def __init__(self, requests: int) -> None:
        self.inputs, self.buffers, block_table = (
            importlib.import_module(f"vllm.v1.worker.gpu.{name}")
            for name in ("input_batch", "buffer_utils", "block_table")
        )
        torch.manual_seed(0)
        self.rows = torch.randperm(MOST_REQUESTS)[:requests]
        prefills = torch.arange(requests) < min(requests // 4, 16)
        counts = torch.where(prefills, CHUNK_TOKENS, 1)
        self.starts = torch.cat([ints(1), counts.cumsum(0).int()])
        self.tokens = int(counts.sum())
        self.logit_starts = torch.arange(requests + 1, dtype=torch.int32)

        self.computed = torch.randint(500, 2000, (MOST_REQUESTS,), dtype=torch.int32)
        self.prompt_lengths = torch.full_like(self.computed, 400)
        self.prompt_lengths[self.rows[prefills]] = 3500
        self.lengths = self.computed.maximum(self.prompt_lengths)
        self.token_ids = torch.randint(VOCABULARY, (MOST_REQUESTS, CONTEXT_TOKENS)).int()
        self.last_sampled = ints(MOST_REQUESTS, 1, dtype=torch.int64)
        self.drafts = ints(MOST_REQUESTS, 0, dtype=torch.int64)
        self.next_tokens = ints(1, MOST_REQUESTS)
        self.sampled = torch.randint(VOCABULARY, (requests, 1))
        self.last_sampled[self.rows] = self.sampled
        self.sampled_counts = ints(MOST_REQUESTS, VOCABULARY)
        self.input_ids, self.positions = ints(MOST_TOKENS), ints(MOST_TOKENS, dtype=torch.int64)
        self.sequence_lengths = ints(MOST_REQUESTS)

        columns = CONTEXT_TOKENS // PAGE_TOKENS
        with (
            mock.patch("vllm.platforms.current_platform.device_type", "cpu"),
            mock.patch.object(self.buffers, "is_uva_available", return_value=False),
            mock.patch.object(self.buffers, "is_pin_memory_available", return_value=False),
        ):
            self.tables = block_table.BlockTables(
                [PAGE_TOKENS] * GROUPS, MOST_REQUESTS, MOST_TOKENS, [columns] * GROUPS, "cpu"
            )
        for table in self.tables.block_tables:
            table.gpu.random_(1, 10_000)
        self.tables.num_blocks.gpu = (self.lengths // PAGE_TOKENS + 1).repeat(GROUPS, 1)
        self.new_columns = self.computed[self.rows] // PAGE_TOKENS
        self.new_pages = torch.randint(1, 10_000, (requests,), dtype=torch.int32)

    def run(self) -> None:
        inputs, rows, starts, requests = self.inputs, self.rows, self.starts, len(self.rows)
        table = self.tables.block_tables[0].gpu
        self.buffers._apply_write_kernel[(requests,)](
            table, table.stride(0), rows, self.new_columns, self.new_pages, self.logit_starts[1:],
            None, BLOCK_SIZE=1024, MULTI_GROUP=False,
        )  # fmt: skip
        inputs.prepare_prefill_inputs(
            self.input_ids, self.next_tokens, rows, starts, self.token_ids, self.prompt_lengths,
            self.computed,
        )  # fmt: skip
        inputs.prepare_pos_seq_lens(
            rows, starts, self.computed, self.positions, self.sequence_lengths
        )
        inputs.combine_sampled_and_draft_tokens(
            self.input_ids, rows, self.last_sampled, starts, self.sequence_lengths,
            self.prompt_lengths, self.drafts, self.logit_starts, requests,
        )  # fmt: skip
        self.tables.gather_block_tables(rows, requests)
        self.tables.compute_slot_mappings(rows, starts, self.positions, self.tokens)
        accepted, rejected = inputs.get_num_sampled_and_rejected(
            torch.ones(requests, dtype=torch.int32), self.sequence_lengths, self.logit_starts, rows,
            self.prompt_lengths,
        )  # fmt: skip
        inputs.post_update(
            rows, self.computed, self.last_sampled, self.sampled_counts, self.sampled, accepted,
            rejected, starts, self.token_ids, self.lengths,
        )  # fmt: skip

    def microseconds(self, steps: int) -> float:
        """The median. Each step starts from the same lengths."""
        times = []
        computed, lengths = self.computed.clone(), self.lengths.clone()
        for _ in range(steps):
            start = time.perf_counter()
            self.run()
            times.append(time.perf_counter() - start)
            self.computed.copy_(computed)
            self.lengths.copy_(lengths)
        return statistics.median(times) * 1e6

    def results(self) -> list[Any]:
        own = [self.input_ids, self.positions, self.token_ids, self.last_sampled]
        return [*own, self.tables.slot_mappings, *self.tables.input_block_tables]


def compare(requests: int) -> dict[str, float]:
    ours, theirs = Step(requests), Step(requests)
    our_times, their_times = [], []
    for _ in range(ROUNDS):
        with kvproof.run_triton() as runs:
            our_times.append(ours.microseconds(STEPS_IN_A_ROUND))
        their_times.append(theirs.microseconds(1))
        if runs.unchecked or not all(map(torch.equal, ours.results(), theirs.results())):
            raise RuntimeError(f"the two did not do the same work\n{runs}")
    return {
        "us": statistics.median(our_times),
        "interpreter_us": statistics.median(their_times),
    }


if __name__ == "__main__":
    # Without the second, vLLM finds no driver and turns Triton off.
    os.environ.update(TRITON_INTERPRET="1", CUDA_VISIBLE_DEVICES="")
    torch.set_num_threads(1)
    print(json.dumps({f"triton_step/{requests}": compare(requests) for requests in BATCHES}))
