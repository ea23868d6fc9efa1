"""`run_triton`, and what captures and lowers a launch."""

import collections
import gc
import importlib
import inspect
import os
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import kvproof

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = triton.language

from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from kvproof._triton import front_end  # noqa: E402
from kvproof._triton.front_end import intercepting  # noqa: E402
from kvproof._triton.native import native  # noqa: E402


@pytest.fixture(params=["compiled", "interpreted"])
def jit(request):
    """As `triton.jit` is without TRITON_INTERPRET, and with it."""
    from triton.runtime.interpreter import InterpretedFunction

    return triton.JITFunction if request.param == "compiled" else InterpretedFunction


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def copy_rows(source, rows, out, stride, WIDTH: tl.constexpr):
    lanes = tl.arange(0, WIDTH)
    start = tl.load(rows + tl.program_id(0)) * stride
    values = tl.load(source + start + lanes)
    tl.store(out + tl.program_id(0) * WIDTH + lanes, values)


def rows_of(*rows):
    return torch.tensor(rows, dtype=torch.int32)


def test_a_launch_runs_and_is_counted(jit):
    source, out = torch.arange(24.0).view(6, 4), torch.zeros(2, 4)
    with kvproof.run_triton() as runs:
        jit(copy_rows)[lambda meta: (meta["WIDTH"] // 2,)](source, rows_of(5, 1), out, 4, WIDTH=4)
    assert torch.equal(out, source[[5, 1]])
    assert (runs.checked, runs.unchecked) == (1, 0)
    assert "copy_rows: 1 checked" in str(runs)


def test_a_finding_has_the_kernels_line(jit, monkeypatch):
    monkeypatch.setenv("TRITON_DISABLE_LINE_INFO", "1")
    source = torch.zeros(6, 4)[:, :3]
    with kvproof.run_triton(), pytest.raises(kvproof.Failure, match="in a gap") as caught:
        jit(copy_rows)[(1,)](source, rows_of(0), torch.zeros(4), 4, 4)
    failure = caught.value
    assert (failure.invariant, failure.file) == ("TRITON-1", __file__)
    assert failure.line == line_of(copy_rows, "values = ")
    assert "values = tl.load(source + start + lanes)" in str(failure)


def test_a_meta_tensor_is_a_sparse_pool(jit):
    pool, out = torch.empty(2**23, 1024, device="meta"), torch.ones(4)
    with kvproof.run_triton():
        jit(copy_rows)[(1,)](pool, rows_of(2**21 - 1), out, 1024, 4)
        with pytest.raises(kvproof.Failure, match="TRITON-2") as caught:
            jit(copy_rows)[(1,)](pool, rows_of(2**21), out, 1024, 4)
    assert not out.any()
    assert caught.value.line == line_of(copy_rows, "start = ")


def test_storages_that_share_bytes_are_one(jit):
    whole = np.arange(12, dtype=np.float32)
    source, out = torch.from_numpy(whole[:8]), torch.from_numpy(whole[4:])
    with kvproof.run_triton(), pytest.raises(kvproof.Failure, match="TRITON-5"):
        jit(copy_rows)[(2,)](source, rows_of(0, 1), out, 4, 4)


def test_a_kernel_that_does_not_compile_raises_tritons_error(jit):
    with kvproof.run_triton(), pytest.raises(triton.CompilationError, match="power of 2"):
        jit(copy_rows)[(1,)](torch.zeros(3), rows_of(0), torch.zeros(3), 3, 3)


@triton.jit(noinline=True)
def tripled(value):
    return value * 3


def with_helpers(values, out, function, SIZE: tl.constexpr):
    lanes = tl.arange(0, SIZE)
    sums = tl.cumsum(tl.load(values + lanes), 0)
    for _ in tl.static_range(2):
        sums += tl.zeros_like(sums) + function(tripled(tl.argmax(sums, 0)))
    tl.store(out + lanes, sums + sums.sum() + tl.max(sums))


def test_the_executor_and_the_interpreter_take_turns(jit, tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for size in (2, 4):
        values = torch.ones(size, dtype=torch.int32)
        sums = values.cumsum(0) + 18 * (size - 1)
        for running in (intercepting(lambda launch: launch.interpret()), kvproof.run_triton()):
            out = torch.zeros_like(values)
            with running:
                jit(with_helpers)[(1,)](values, out, tripled, size)
            assert out.tolist() == (sums + sums.sum() + sums.max()).tolist()


def test_a_kernel_is_lowered_after_the_interpreter_ran_by_itself(tmp_path):
    source = f"""
        import sys, torch
        sys.path.insert(0, {os.path.dirname(__file__)!r})
        from test_run_triton import kvproof, tripled, triton, with_helpers
        values, theirs, ours = torch.ones(3, 4, dtype=torch.int32)
        triton.jit(with_helpers)[(1,)](values, theirs, tripled, 4)
        with kvproof.run_triton():
            triton.jit(with_helpers)[(1,)](values, ours, tripled, 4)
        assert ours.tolist() == theirs.tolist() != values.tolist()
    """
    environment = os.environ | {"TRITON_INTERPRET": "1", "TRITON_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", textwrap.dedent(source)], env=environment, check=True)


Pair = collections.namedtuple("Pair", ["left", "right"])


def of_every_kind(pair, absent, as_bits, flag, real, large, one, out):
    total = tl.load(pair.left) + tl.load(pair.right[0]) * pair.right[1]
    if absent is not None:
        total += tl.load(absent)
    tl.store(out, total + real + one + flag)
    tl.store(out + 1, tl.load(as_bits))
    tl.store(out + 2, large)


def test_arguments_of_every_kind_reach_the_kernel(jit):
    pair = Pair(torch.tensor([2.0]), (torch.tensor([3.0]), 10))
    as_bits = triton.reinterpret(torch.tensor([-1], dtype=torch.int8), tl.uint8)
    out, seen = torch.zeros(3, dtype=torch.float64), []
    arguments = (pair, None, as_bits, True, 0.5, 2**40, 1, out)
    with kvproof.run_triton():
        with intercepting(seen.append):
            jit(of_every_kind)[(1,)](*arguments)
        assert not out.any()
        jit(of_every_kind)[(1,)](*arguments)
    assert out.tolist() == [34.5, 255, 2**40]
    names = ["pair.left", "pair.right[0]", "as_bits", "out"]
    assert [name for name, _ in seen[0].tensors] == native(seen[0]).names == names


def test_a_descriptor_reaches_the_kernel(jit):
    def tile_of(descriptor, out):
        places = tl.arange(0, 2)[:, None] * 4 + tl.arange(0, 4)[None, :]
        tl.store(out + places, descriptor.load([2, 4]))

    source, out = torch.arange(24.0).view(3, 8), torch.ones(2, 4)
    with kvproof.run_triton():
        jit(tile_of)[(1,)](TensorDescriptor.from_tensor(source, [2, 4]), out)
    assert out.tolist() == [[20, 21, 22, 23], [0, 0, 0, 0]]


def test_amds_fp8_and_options_are_taken(jit):
    source, out = torch.tensor([1.5, -2]).to(torch.float8_e4m3fnuz), torch.zeros(2)
    with kvproof.run_triton():
        jit(copy_rows)[(1,)](source, rows_of(0), out, 2, 2, waves_per_eu=2, num_warps=2)
    assert out.tolist() == [1.5, -2]


def test_constants_that_python_calls_equal_are_told_apart(jit):
    def store_sum(out, VALUE: tl.constexpr):
        tl.store(out, tl.full([], 2**24, tl.int32) + VALUE)

    kernel, out = jit(store_sum), torch.zeros(2, dtype=torch.float64)
    with kvproof.run_triton():
        kernel[(1,)](out, 1)
        kernel[(1,)](out[1:], 1.0)
    assert out.tolist() == [2**24 + 1, 2**24]


def through_tables(tables, row, out):
    table = tl.load(tables).to(tl.pointer_type(tl.int64))
    values = tl.load(table + 1).to(tl.pointer_type(tl.float32))
    tl.store(out, tl.load(values + row))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_raw_pointers_lead_to_live_tensors(jit, is_frozen, request):
    values, out = torch.arange(5.0), torch.zeros(1)
    table = torch.tensor([0, values.data_ptr()])
    tables = torch.tensor([table.data_ptr()], dtype=torch.uint64)
    if is_frozen:
        gc.freeze()
        request.addfinalizer(gc.unfreeze)
    with kvproof.run_triton():
        jit(through_tables)[(1,)](tables, 4, out)
        with pytest.raises(kvproof.Failure, match=r"\*\*tables\[0\]\[1\]"):
            jit(through_tables)[(1,)](tables, 5, out)
    assert out.item() == 4


def tuned(jit, calls):
    def fill(out, SIZE: tl.constexpr, TWICE: tl.constexpr):
        tl.static_assert(SIZE > 2)
        tl.store(out, tl.load(out) + SIZE + TWICE)

    kernel = jit(fill)
    kernel.add_pre_run_hook(lambda *_, **meta: calls.append(("run", meta["SIZE"])))
    configs = [
        triton.Config({"SIZE": size}, pre_hook=lambda meta: calls.append(("config", meta["SIZE"])))
        for size in (2, 4, 8, 16)
    ]
    prune = {"early_config_prune": lambda configs, *_, **__: configs[:3]}
    kernel = triton.heuristics({"TWICE": lambda meta: 2 * meta["SIZE"]})(kernel)
    return triton.autotune(configs, key=[], prune_configs_by=prune)(kernel)


def test_an_autotuner_runs_its_first_config_that_compiles(jit):
    calls, out = [], torch.zeros(1)
    with kvproof.run_triton() as runs:
        tuned(jit, calls)[(1,)](out)
    assert (out.item(), runs.checked) == (12, 1)
    assert calls[-2:] == [("config", 4), ("run", 4)]


def test_an_autotuner_offers_every_config_that_it_could_choose(jit):
    calls, seen = [], []
    with intercepting(seen.append, every_config=True):
        tuned(jit, calls)[(1,)](torch.zeros(1))
    assert [(launch.config, launch.is_trial) for launch in seen] == [
        ("SIZE=8, num_warps=4", True),
        ("SIZE=4, num_warps=4", False),
    ]
    assert calls[-2:] == [("config", 4), ("run", 4)]


def test_a_warmup_is_no_launch(jit):
    with kvproof.run_triton() as runs:
        jit(copy_rows).warmup(torch.float32, torch.int32, torch.float32, 4, 4, grid=(1,))
    assert runs.checked + runs.unchecked == 0


def test_triton_is_left_as_it_was():
    classes = (triton.JITFunction, front_end.InterpretedFunction, front_end.Autotuner)
    before = [dict(vars(one)) for one in classes], os.environ.get("TRITON_INTERPRET")
    out = torch.zeros(2, dtype=torch.int32)
    with kvproof.run_triton():
        triton.JITFunction(with_helpers)[(1,)](out, out, tripled, 2)
    with intercepting(lambda launch: launch.interpret()):
        triton.JITFunction(with_helpers)[(1,)](out, out, tripled, 2)
    assert before == ([dict(vars(one)) for one in classes], os.environ.get("TRITON_INTERPRET"))


def test_what_the_executor_lacks_is_interpreted_and_reported(jit, monkeypatch):
    def refuse(_):
        raise kvproof._core.Unsupported("an operation of the future")

    monkeypatch.setattr(kvproof._core, "run_launch", refuse)
    source, out = torch.arange(8.0), torch.zeros(4)
    with kvproof.run_triton() as runs, pytest.warns(RuntimeWarning, match="copy_rows .* unchecked"):
        jit(copy_rows)[(1,)](source, rows_of(1), out, 4, 4)
    assert (out.tolist(), runs.checked, runs.unchecked) == ([4, 5, 6, 7], 0, 1)
    assert "an operation of the future" in str(runs)


def test_what_neither_can_run_says_so(jit):
    def in_assembly(out):
        bits = tl.load(out + tl.arange(0, 1))
        bits = tl.inline_asm_elementwise("bfind.u32 $0, $1;", "=r,r", [bits], tl.int32, True, 1)
        tl.store(out + tl.arange(0, 1), bits)

    with kvproof.run_triton(), pytest.raises(kvproof.Undecided, match="interpreter cannot either"):
        jit(in_assembly)[(1,)](rows_of(5))


KERNEL_FILE = """
import triton, triton.language as tl
import numbers_of_kernel

@triton.jit
def store_number(out):
    tl.store(out, numbers_of_kernel.NUMBER)
"""


@pytest.fixture
def stored_number(tmp_path, monkeypatch):
    """Runs a kernel as a new process would, unless it `is_loaded`. Also counts the lowerings."""
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "kernel_of_number.py").write_text(KERNEL_FILE)
    (tmp_path / "numbers_of_kernel.py").write_text("NUMBER = 1")
    lowerings, make_ir = [], front_end.ASTSource.make_ir
    monkeypatch.setattr(
        front_end.ASTSource, "make_ir", lambda *args: lowerings.append(1) or make_ir(*args)
    )

    def run(is_loaded=False):
        if not is_loaded:
            sys.modules.pop("kernel_of_number", None)
        out = rows_of(0)
        with kvproof.run_triton():
            importlib.import_module("kernel_of_number").store_number[(1,)](out)
        return out.item(), len(lowerings)

    yield run
    del sys.modules["kernel_of_number"], sys.modules["numbers_of_kernel"]


def test_a_kernel_is_lowered_once_until_what_it_names_changes(stored_number):
    assert stored_number() == stored_number(is_loaded=True) == stored_number() == (1, 1)
    sys.modules["numbers_of_kernel"].NUMBER = 2
    assert stored_number(is_loaded=True) == stored_number() == (2, 2)


@pytest.mark.parametrize("damage", [lambda _: b"", lambda x: x[:-9], lambda x: x[:40] + x[41:]])
def test_a_damaged_entry_is_lowered_again(stored_number, tmp_path, damage):
    stored_number()
    (entry,) = (tmp_path / "cache/kvproof").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert stored_number() == stored_number() == (1, 2)


def test_a_cache_that_cannot_be_written_only_costs_time(stored_number, tmp_path):
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert [stored_number(), stored_number()] == [(1, 1), (1, 2)]


def test_a_triton_that_does_not_fit_says_so():
    source = (
        "import triton, kvproof; del triton.JITFunction._pack_args\nwith kvproof.run_triton(): 0"
    )
    done = subprocess.run([sys.executable, "-c", source], capture_output=True, text=True)
    assert f"kvproof cannot read the kernels of Triton {triton.__version__}" in done.stderr


def test_the_package_imports_neither_torch_nor_triton():
    source = "import sys, kvproof; assert not {'torch', 'triton'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", source], check=True)
