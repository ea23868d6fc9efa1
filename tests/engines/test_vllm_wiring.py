"""vllm#56380: GLM-5.3-Flash's indexer, through vLLM's size selection, tables and slot mapping."""

from types import SimpleNamespace

import pytest
import torch
from vllm.platforms import current_platform
from vllm.v1.attention.backend import MultipleOf
from vllm.v1.attention.backends.mla import compressor_utils, indexer, sparse_utils
from vllm.v1.kv_cache_interface import MLAAttentionSpec
from vllm.v1.worker.gpu import buffer_utils
from vllm.v1.worker.gpu.block_table import BlockTables
from vllm.v1.worker.utils import AttentionGroup

import kvproof

BLOCK_TOKENS, ENTRY_TOKENS, MAX_MODEL_LEN = 640, 4, 10_240
# What the logits kernels take, and the report's cache has.
PAGE_ENTRIES = 32
COLUMNS = MAX_MODEL_LEN // BLOCK_TOKENS


class NoBuilder:
    """The real one needs a whole model."""

    requires_block_table_width = False

    def __init__(self, *_):
        pass


class Indexer:
    def __init__(self, num_blocks, max_requests):
        pages = num_blocks * BLOCK_TOKENS // (ENTRY_TOKENS * PAGE_ENTRIES)
        self.caches = [torch.zeros(pages, PAGE_ENTRIES, dtype=torch.int32)]
        self.tables = BlockTables([BLOCK_TOKENS], max_requests, MAX_MODEL_LEN, [COLUMNS], "cpu")
        spec = MLAAttentionSpec(
            block_size=BLOCK_TOKENS, num_kv_heads=1, head_size=132, dtype=torch.uint8,
            tokens_per_state=ENTRY_TOKENS,
        )  # fmt: skip
        self.group = AttentionGroup(indexer.Glm5NextIndexerBackend, ["indexer"], spec, 0)
        self.group.create_metadata_builders(
            SimpleNamespace(scheduler_config=SimpleNamespace(max_num_seqs=max_requests)),
            "cpu",
            BLOCK_TOKENS,
            kv_cache_group=SimpleNamespace(max_num_blocks_per_req=lambda _: COLUMNS),
        )

    def write(self, step):
        for table_row, blocks in zip(step.table_rows, step.blocks, strict=True):
            self.tables.append_block_ids(table_row, (blocks,), overwrite=True)
        self.tables.apply_staged_writes()
        rows = torch.tensor(step.table_rows, dtype=torch.int32)
        starts, positions = torch.tensor(step.query_start_loc), torch.tensor(step.positions)
        (table,) = self.tables.gather_block_tables(rows, len(rows))
        self.table = self.group.map_to_kernel_block_table(table)
        (own_slots,) = self.tables.compute_slot_mappings(rows, starts, positions, len(positions))
        slots = compressor_utils.get_compressed_slot_mapping(
            len(positions), own_slots, starts, torch.tensor(step.seq_lens), self.table,
            PAGE_ENTRIES, ENTRY_TOKENS,
        )  # fmt: skip
        self.caches[0].view(-1)[slots[slots >= 0]] = torch.tensor(step.stamps)[slots >= 0]

    def read(self, step, row, positions):
        entries = torch.tensor(positions // ENTRY_TOKENS, dtype=torch.int32)
        listed = torch.nn.functional.pad(entries, (0, -len(entries) % 128), value=-1)[None]
        slots = sparse_utils.triton_convert_req_index_to_global_index(
            torch.tensor([row], dtype=torch.int32), self.table, listed, PAGE_ENTRIES,
            NUM_TOPK_TOKENS=listed.shape[1],
        )  # fmt: skip
        return self.caches[0].view(-1)[slots[0, : len(entries)]]


@pytest.fixture(autouse=True)
def on_the_cpu(device, monkeypatch):
    if device != "cpu":
        pytest.skip("runs in Triton's interpreter; set CUDA_VISIBLE_DEVICES to nothing")
    monkeypatch.setattr(current_platform, "device_type", "cpu", raising=False)
    monkeypatch.setattr(buffer_utils, "is_uva_available", lambda: False)
    monkeypatch.setattr(buffer_utils, "is_pin_memory_available", lambda: False)
    monkeypatch.setattr(indexer.Glm5NextIndexerBackend, "get_builder_cls", lambda: NoBuilder)


def check():
    return kvproof.check_pipeline(
        Indexer, block_tokens=BLOCK_TOKENS, entry_tokens=ENTRY_TOKENS, max_model_len=MAX_MODEL_LEN,
        histories=10,
    )  # fmt: skip


def test_the_release_passes():
    print(check())


def test_56380_is_found_when_patched_back_in(monkeypatch):
    # On ROCm the backend claimed any multiple of 16, so the table stayed in blocks of 640.
    monkeypatch.setattr(
        indexer.Glm5NextIndexerBackend,
        "get_supported_kernel_block_sizes",
        lambda *_: [1, MultipleOf(16)],
    )
    with pytest.raises(kvproof.Failure, match="WIRE-1") as failure:
        check()
    print(failure.value)
