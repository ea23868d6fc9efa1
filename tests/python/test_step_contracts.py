"""The contracts of numpy_step_kernels.py. KVPROOF_CASES=1000 gives the long form."""

import inspect
import os
import re

import numpy as np
import numpy_kernels
import numpy_step_kernels
import pytest
from test_docs import snippets
from test_reproducers import run_without_kvproof

import kvproof
from kvproof import Conventions

CASES = int(os.environ.get("KVPROOF_CASES", 40))
SKIPS_LATE_ROWS = ("state_indices >= 0)", "state_indices[:128] >= 0)")
SEEN = "seen = window_of(seq_lens[row], window_tokens)"
TOKEN = r"row \d+, position \d+ \(slot \d+\)"

# The contract, the text that is replaced, what replaces it, and what the failure must say.
MISTAKES = [
    ("decode_attention", "window_of(seq_lens[row],", "window_of(max(seq_lens[row] - 1, 1),",
     r"it missed row 0, position 1 \(slot \d+\)"),
    ("decode_attention", SEEN,
     SEEN + "; seen = np.append(seen, seen[-1] | key_cache.shape[1] % 2 ^ 1)",
     f"it wrongly read {TOKEN}"),
    ("decode_attention", "end - window_tokens,", "end - window_tokens - 1,",
     f"it wrongly read {TOKEN}, which is behind the window|memory that no row owns"),
    ("decode_attention", "end - window_tokens,", "end - window_tokens + 1,", f"it missed {TOKEN}"),
    ("decode_attention", "block_table[row]", "block_table[row if seq_lens[0] < 1 else 0]",
     f"it missed {TOKEN}\n.*it wrongly read {TOKEN}, which is another request's"),
    ("decode_attention", "seen % page_tokens", "seen & (page_tokens - 1)",
     r"page_tokens +(3|12|48)"),
    ("decode_attention", " * softmax_scale\n", "\n", "look at the heads, the scale"),
    ("mla_attention", "window_of(positions[token] + 1,",
     "window_of(positions[token_rows == token_rows[token]].max() + 1,",
     f"it wrongly read {TOKEN}, which is after the query"),
    ("mla_attention", "rows[..., :latent_size], softmax", "rows[..., -latent_size:], softmax",
     "KERNEL-1"),
    ("mla_attention", "(query[token], rows,",
     "(query[token, :, :latent_size], rows[..., :latent_size],",
     "KERNEL-1"),
    ("sparse_attention", "listed[listed >= 0]", "np.maximum(listed, 0)",
     "it wrongly read memory that no row owns"),
    ("sparse_mla_attention", "listed = topk_slots[token]",
     "listed = -np.sort(-topk_slots[token])[:32]",
     f"it missed {TOKEN}"),
    ("cp_attention", "on_rank(positions + 1, ranks, rank, interleave_tokens)\n    lse",
     "on_rank(positions + 1, ranks, 0, interleave_tokens)\n    lse", "KERNEL-1"),
    ("cp_attention", "sums.reshape(-1)", "sums.reshape(-1) / np.log(2)", r"lse\[0, 0\]: row 0"),
    ("cp_attention", "lse[:] = -np.inf", "lse[:] = 0", r"expected  -inf"),
    ("attention_metadata", "(lengths - 1) % page_cells + 1", "lengths % page_cells",
     r"kv_last_page_len\[0\]: row 0"),
    ("attention_metadata", "np.minimum(positions + 1, window)", "np.minimum(positions, window) + 1",
     r"causal_lens\[0\]: row 0"),
    ("attention_metadata", "np.cumsum(counts))",
     "np.cumsum(counts * (np.arange(len(counts)) < 128)))",
     r"page_counts\[\d+\]: row (12[89]|1[3-9]\d)"),
    ("pooled_attention_metadata", "(positions + 1) // entry", "positions // entry", "causal_lens"),
    ("cp_attention_metadata",
     "causal_lens[:] = on_rank(positions + 1, ranks, rank, interleave_tokens)",
     "causal_lens[:] = kv_lens.max() + np.minimum(positions + 1 - seq_lens.max(), 0)",
     "causal_lens"),
    ("slot_allocation", "position % page_tokens == 0", "(position - prefix) % page_tokens == 0",
     "KERNEL-[13]"),
    ("slot_allocation", "else slot + 1", "else slot + (position > prefix)", r"slots\[0\]: row 0"),
    ("state_update", "state_indices >= 0)", "state_indices >= -1)", None),
    ("state_update", "np.tanh(state[index] +", "np.tanh(state[index] + 0 * state[0] +",
     "KERNEL-5.*the state of row 0.*memory that no row owns"),
    ("state_update", "np.tanh(state[index] +", "np.tanh(state[state_indices.max()] +",
     "KERNEL-5.*the neighbouring rows"),
    ("state_update", "+ x[token])", "+ x[token] + x[max(token - 1, 0)])", "KERNEL-[56]"),
    ("state_update", "state[index] = np", "state[index % 2**16] = np", "KERNEL-[26]"),
    ("state_update", "index = state_indices[row]", "index = state_indices[row]; state[0] = 1",
     "KERNEL-2.*a state that no row owns"),
    ("state_update", *SKIPS_LATE_ROWS, "KERNEL-6.*not written.*opposite order"),
    ("fused_write", "slots >= 0", "slots >= -1", "KERNEL-2.*which no row owns"),
    ("fused_write", "np.divmod(slots[stored], page_tokens)", "slots[stored] // page_tokens, 0",
     "KERNEL-2"),
    ("fused_write", "cos(positions[stored, None])", "cos(slots[stored, None])",
     "KERNEL-6.*under other block ids"),
    ("fused_write", "x[stored] *", "x[stored] / abs(x).max() *", "KERNEL-5"),
]  # fmt: skip
KERNELS = sorted({one[0] for one in MISTAKES})


def edited(kernel, right, wrong):
    source = inspect.getsource(numpy_step_kernels)
    assert right in source
    names = {}
    exec(source.replace(right, wrong), names)
    return names[kernel]


def failure_text(kernel, subject, conventions=None, **options):
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.check_kernel(kernel, subject, conventions, shrink_seconds=2, **options)
    return str(failure.value)


def test_every_contract_has_a_mistake_here():
    with pytest.raises(ValueError, match="is no kernel") as refusal:
        kvproof.check_kernel("slots", print)
    assert sorted(str(refusal.value).partition("paged_attention, ")[2].split(", ")) == KERNELS


@pytest.mark.parametrize("kernel", KERNELS)
def test_a_right_kernel_passes(kernel):
    report = kvproof.check_kernel(kernel, getattr(numpy_step_kernels, kernel), cases=CASES)
    assert f"passed {CASES:,} cases" in report.text
    assert "no power of two" not in report.text


@pytest.mark.parametrize(
    ("kernel", "right", "wrong", "words"), MISTAKES, ids=[one[0] for one in MISTAKES]
)
def test_a_mistake_is_found(kernel, right, wrong, words):
    # Only in a batch of decodes does a padding row have a token.
    conventions = Conventions(decode_only=words is None)
    text = failure_text(kernel, edited(kernel, right, wrong), conventions)
    assert re.search(words or "KERNEL-2", text, re.DOTALL), text


@pytest.mark.parametrize("kernel", ["state_update", "fused_write", "attention_metadata"])
def test_a_kernel_that_does_nothing_does_not_pass(kernel):
    with pytest.raises(kvproof.Undecided, match=r"the subject (wrote no number|took no output)"):
        kvproof.check_kernel(kernel, lambda: None, cases=5)


def test_metadata_is_judged_by_the_outputs_that_are_taken():
    def lengths(seq_lens, kv_lens):
        kv_lens[:] = seq_lens

    text = kvproof.check_kernel("attention_metadata", lengths, cases=10).text
    assert "not checked: windows" in text
    assert "kv_indptr[0]" in failure_text("attention_metadata", lambda kv_indptr: None)


def test_a_subject_may_state_or_refuse_windows():
    ignores = edited("decode_attention", "if window_tokens else 0", "* 0")
    assert "behind the window" in failure_text("decode_attention", ignores)
    kvproof.check_kernel("decode_attention", ignores, Conventions(window_tokens=0), cases=10)
    refuses = edited("decode_attention", SEEN, "assert not window_tokens; " + SEEN)
    text = kvproof.check_kernel("decode_attention", refuses, cases=10).text
    assert "no window where it raises AssertionError\n" in text
    assert "not checked: windows" in text


TWO_POOLS = {
    "pools": "conv: bfloat16[3, 8], ssm: float32[2, 4, 4]",
    "inputs": "x: float32[8], gate: float32[]",
    "outputs": "y: float32[8]",
    "decode_only": True,
}


def two_pools(conv, ssm, state_indices, x, gate, skipped=0, filled=8):
    y = np.full(x.shape, np.random.default_rng().random(), np.float32)
    for row in np.flatnonzero(state_indices != skipped):
        index = state_indices[row]
        conv[index] = np.vstack([conv[index, 1:], x[row]])
        ssm[index] *= gate[row]
        y[row, :filled] = (conv[index].astype(float).sum(axis=0) + ssm[index].sum())[:filled]
    return y


def test_attention_that_was_written_before_windows_were_a_default_passes():
    def attention(window_tokens, **given):
        assert not {"slot_indptr", "kv_slots"} & set(given)
        if window_tokens:
            raise RuntimeError("no windows")
        names = inspect.signature(numpy_kernels.paged_attention).parameters
        numpy_kernels.paged_attention(*(given.get(name, 0) for name in names))

    assert "window" in kvproof.check_kernel("paged_attention", attention, cases=20).text


def scan(starts_afresh=True, most_tokens=10_000):
    def update(state, state_indices, query_start_loc, has_initial_state, x, y):
        for row in np.flatnonzero(state_indices >= 0):
            tokens = slice(*query_start_loc[row : row + 2])
            first = state[state_indices[row]] * (has_initial_state[row] or not starts_afresh)
            sums = first + np.cumsum(x[tokens], axis=0)
            y[tokens][:most_tokens] = sums[:most_tokens]
            state[state_indices[row]] = sums[-1] if len(sums) else first

    return update


def test_a_new_request_must_ignore_its_state_and_rows_get_long():
    arrays = {"outputs": "y: float32[16]"}
    kvproof.check_kernel("state_update", scan(), Conventions(**arrays), cases=CASES)
    assert "KERNEL-5" in failure_text("state_update", scan(False), Conventions(**arrays))
    zeroed = Conventions(**arrays, zeroed_states=True)
    kvproof.check_kernel("state_update", scan(False), zeroed, cases=20)
    assert "y[" in failure_text("state_update", scan(most_tokens=256), Conventions(**arrays))


def test_declared_arrays_and_a_null_state():
    conventions = Conventions(**TWO_POOLS, pad_slot=0, keeps_slot_zero=True, inner_strides=True)
    kvproof.check_kernel("state_update", two_pools, conventions, cases=CASES)

    def with_change(**change):
        return lambda conv, ssm, state_indices, x, gate: two_pools(
            conv, ssm, state_indices, x, gate, **change
        )

    assert "conv[0, 0, 0]" in failure_text("state_update", with_change(skipped=-1), conventions)
    assert "y[0, 7]: row 0" in failure_text("state_update", with_change(filled=7), conventions)
    sink = Conventions(**TWO_POOLS, pad_slot=0)
    kvproof.check_kernel("state_update", with_change(skipped=-1), sink, cases=20)


def test_state_0_is_a_state_where_blocks_start_at_0():
    subject = edited("state_update", "state_indices >= 0", "state_indices > 0")
    assert "KERNEL-6" in failure_text("state_update", subject, Conventions(null_block=-1))


@pytest.mark.parametrize(
    ("fields", "place"),
    [
        ({"pools": "cache: float32[2, page_tokens, 8]"}, "cache[page, :, at]"),
        ({"pools": "cache: float32[2, 8, page_tokens]", "inner_strides": True},
         "cache[page, ..., at]"),
        ({"pools": "cache: float32[page_tokens, 2, 8]", "flat_slots": True}, "cache[slot]"),
        ({"pools": "cache: float32[64, 2, 8]", "padded_keys": True}, "cache[page, at]"),
    ],
)  # fmt: skip
def test_a_fused_write_takes_pages_of_any_shape(fields, place):
    def write(cache, slots, x, page_tokens):
        for token, slot in enumerate(slots):
            page, at = divmod(slot, page_tokens)
            if slot >= 0:
                eval(place, {"cache": cache, "slot": slot, "page": page, "at": at})[:] = x[token]

    conventions = Conventions(inputs="x: float32[2, 8]", **fields)
    text = kvproof.check_kernel("fused_write", write, conventions, cases=CASES // 2).text
    assert ("places within a page of cache" in text) == ("page_tokens" not in fields["pools"])


@pytest.mark.parametrize(
    ("pools", "cause"),
    [
        ("state float32[2]", "is not like"),
        ("state: float64[2]", "whose dtype"),
        ("state: float32[0]", "positive"),
        ("state: float32[page_tokens]", "only a pool of fused_write"),
        ("positions: float32[2]", "another argument"),
    ],
)
def test_a_bad_declaration_is_named(pools, cause):
    with pytest.raises(ValueError, match=f"conventions: pools has .*{cause}"):
        kvproof.check_kernel("state_update", print, Conventions(pools=pools))


@pytest.mark.parametrize(
    ("kernel", "right", "wrong"),
    [
        ("fused_write", "cos(positions[stored, None])", "cos(slots[stored, None])"),
        ("cp_attention", "lse[:] = -np.inf", "lse[:] = 0"),
    ],
)
def test_a_reproducer_passes_once_the_kernel_is_fixed(tmp_path, monkeypatch, kernel, right, wrong):
    source = inspect.getsource(numpy_step_kernels)
    engine, file = tmp_path / f"engine_{kernel}.py", tmp_path / "test_found.py"
    engine.write_text(source.replace(right, wrong))
    monkeypatch.syspath_prepend(tmp_path)
    subject = getattr(__import__(engine.stem), kernel)
    assert f"reproducer: {file}" in failure_text(kernel, subject, reproducer=file)
    engine.write_text(source)
    assert run_without_kvproof(file).returncode == 0


def test_the_manuals_example_passes():
    (source,) = snippets("docs/kernel-contracts.md")
    exec(source, {})
