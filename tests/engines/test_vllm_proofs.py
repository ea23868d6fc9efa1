"""vLLM's kernels are proved at the size of a deployment, and mistakes planted in them are refuted.

`--durations=0` gives the time of each proof.
"""

import contextlib
import linecache
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from launches import Draw, vllm_attention, vllm_states, vllm_writes
from launches.vllm_support import addressed_pool, engine, vllm_platform
from planting import planted

import kvproof
from kvproof._triton.stand_in import stand_in_gpu

BOUNDS, OVERFLOW, PADDING, RESERVED, RACE = (f"TRITON-{number}" for number in range(1, 6))


@dataclass
class Kernel:
    recipe: object
    module: str
    name: str


DECODE = "v1.attention.ops.triton_decode_attention"
GROUPED = Kernel(vllm_attention.decode_grouped, DECODE, "_fwd_grouped_kernel_stage1")
MHA = Kernel(vllm_attention.decode_mha, DECODE, "_fwd_kernel_stage1")
SECOND_STAGE = Kernel(vllm_attention.decode_mla, DECODE, "_fwd_kernel_stage2")
DIFF_KV = Kernel(vllm_writes.diff_kv, vllm_writes.FLASH, "reshape_and_cache_kernel_flash_diffkv")
CONV = Kernel(
    vllm_states.conv_update, f"{vllm_states.MAMBA}.causal_conv1d", "_causal_conv1d_update_kernel"
)
STATE_UPDATE = Kernel(
    vllm_states.state_update, f"{vllm_states.MAMBA}.mamba_ssm", "_selective_scan_update_kernel"
)
GDN = Kernel(
    vllm_states.gdn_packed_decode,
    f"{vllm_states.FLA}.fused_recurrent",
    "fused_recurrent_gated_delta_rule_packed_decode_kernel",
)
UNIFIED = Kernel(
    vllm_attention.unified_prefill,
    "v1.attention.ops.triton_unified_attention",
    "kernel_unified_attention",
)
KERNELS = [GROUPED, MHA, SECOND_STAGE, DIFF_KV, CONV, STATE_UPDATE, GDN, UNIFIED]


@dataclass
class Mistake:
    kernel: Kernel
    old: str
    new: str
    rule: str
    blamed: str  # The refutation names the nearest line that has this.
    occurrence: int | None = None


CAST = ".to(tl.int64)"
MISTAKES = {
    "decode_drops_its_cast": Mistake(
        GROUPED, CAST, "", OVERFLOW, "kv_page_number * stride_buf_kpbs", occurrence=0
    ),
    "conv_drops_its_cast": Mistake(
        CONV, CAST, "", OVERFLOW, "conv_states_input_coord * stride", occurrence=0
    ),
    "gdn_drops_its_cast": Mistake(GDN, CAST, "", OVERFLOW, "state_idx * stride_init_state_token"),
    "state_update_writes_the_null_block": Mistake(
        STATE_UPDATE, "state_batch_idx != null_block_id", "state_batch_idx != -1", PADDING,
        "tl.store(dst_state_ptrs",
    ),
    "decode_takes_a_head_too_many": Mistake(
        GROUPED, "cur_head < (cur_head_id", "cur_head <= (cur_head_id", RACE, "tl.store("
    ),
    "diff_kv_strides_values_as_keys": Mistake(
        DIFF_KV, "tile_i * head_size_v", "tile_i * head_size_k", BOUNDS, "value_load = tl.load("
    ),
    "decode_strides_tokens_as_pages": Mistake(
        GROUPED, "PAGE_SIZE) * stride_buf_kbs", "PAGE_SIZE) * stride_buf_kpbs", BOUNDS,
        " k = tl.load(",
    ),
    "gdn_writes_the_state_of_the_key_head": Mistake(
        GDN, "p_ht + i_hv", "p_ht + i_h", RACE, "tl.store(p_ht"
    ),
    "decode_reads_the_table_with_no_mask": Mistake(
        GROUPED, "mask=offs_n < split_kv_end,", "mask=offs_n >= 0,", BOUNDS,
        "kv_page_number = tl.load(",
    ),
}  # fmt: skip


@pytest.fixture(autouse=True)
def gpu():
    with stand_in_gpu(), vllm_platform():
        yield


def prove(kernel):
    return kvproof.prove_kernel(lambda: kernel.recipe(Draw(0, deployed=True, states_facts=True)))


@contextlib.contextmanager
def changed(kernel, old, new, occurrence):
    """vLLM wraps some kernels in dispatchers, which hold the kernel itself."""
    module = engine(kernel.module)
    before = getattr(module, kernel.name)
    with contextlib.ExitStack() as undo:
        line = undo.enter_context(planted(before, old, new, occurrence=occurrence))
        for holder in list(vars(module).values()):
            if getattr(holder, "__dict__", {}).get("kernel") is before:
                undo.enter_context(mock.patch.object(holder, "kernel", vars(module)[kernel.name]))
        yield module.__file__, line


def nearest_line(file, line, text):
    having = [n for n, words in enumerate(linecache.getlines(file), 1) if text in words]
    # A statement can begin a few lines above the change.
    return min(n for n in having if n >= line - 4)


@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: kernel.name)
def test_a_kernel_is_proved_at_the_size_of_a_deployment(kernel):
    assert kernel.name in str(prove(kernel))


@pytest.mark.parametrize("mistake", MISTAKES.values(), ids=MISTAKES)
def test_a_planted_mistake_is_refuted_at_its_line(mistake):
    with changed(mistake.kernel, mistake.old, mistake.new, mistake.occurrence) as (file, line):
        blamed = nearest_line(file, line, mistake.blamed)
        with pytest.raises(kvproof.Failure) as caught:
            prove(mistake.kernel)
    failure = caught.value
    assert (failure.invariant, failure.file) == (mistake.rule, file)
    if mistake.rule == RACE:  # It has two lines.
        assert f"a store at {Path(file).name}:{blamed}," in str(failure)
    else:
        assert failure.line == blamed


def test_values_read_with_no_mask_are_wrong_but_stay_in_bounds():
    masked = "(offs_n[:, None] < split_kv_end) & (mask_dv[None, :])"
    with changed(GROUPED, masked, "mask_dv[None, :]", None):
        assert GROUPED.name in str(prove(GROUPED))


# Overflows that vLLM 0.35.0 ships. The prover found them; these run them through its own wrappers.


def wraps_first_at(first, launch, file, line):
    with kvproof.run_triton():
        launch(first - 1)
        with pytest.raises(kvproof.Failure) as caught:
            launch(first)
    failure = caught.value
    assert (failure.invariant, Path(failure.file).name) == (OVERFLOW, file)
    assert f"{file}:{line}" in str(failure)


@pytest.mark.parametrize(("copy", "line"), [("scatter_kv_caches", 51), ("gather_kv_caches", 98)])
def test_the_hf3fs_connector_wraps_at_2_to_the_31_elements(copy, line):
    draw = Draw(0, large=True)
    layer = addressed_pool(draw, 1, 8, 16, 256)
    helper = engine("distributed.kv_transfer.kv_connector.v1.hf3fs.utils.gather_scatter_helper")

    def launch(block):
        getattr(helper, copy)(
            draw.ints([layer.data_ptr()], torch.int64), 16 * len(layer), draw.floats(1, 8, 16, 256),
            list(range(16 * block, 16 * block + 16)), 16, 8, 256, layer.stride(),
        )  # fmt: skip

    wraps_first_at(65_536, launch, "gather_scatter_helper.py", line)


def test_grammar_masks_wrap_with_many_drafts_of_a_large_vocabulary():
    draw, vocabulary, places = Draw(0, large=True), 248_320, 16
    logits = addressed_pool(draw, 1, vocabulary)
    outputs = engine("v1.worker.gpu.structured_outputs")
    worker = outputs.StructuredOutputsWorker(places, vocabulary, "cuda", places)
    batch = SimpleNamespace(
        req_ids=range(1024), cu_num_logits=draw.ints(range(0, 1025 * places, places))
    )
    forbids_all = torch.zeros(places, vocabulary // 32, dtype=torch.int32).numpy()

    def launch(request):
        worker.apply_grammar_bitmask(logits, batch, [request], forbids_all)

    wraps_first_at(540, launch, "structured_outputs.py", 127)
