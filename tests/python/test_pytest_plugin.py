"""`pytest --kvproof`, on the tests in examples/triton_tests and on mistakes planted in them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("torch")
pytest.importorskip("triton")

EXAMPLES = Path(__file__).parents[2] / "examples/triton_tests"
pytestmark = pytest.mark.usefixtures("in_a_folder")


def run_pytest(*arguments, status=0):
    environment = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    environment.pop("TRITON_INTERPRET", None)
    command = [sys.executable, "-m", "pytest", "-rA", "--strict-markers", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def table_in(output):
    header, *lines = output[re.search(r"^kernel  +launches", output, re.M).start() :].splitlines()
    columns = re.split(r"  +", header)[1:]
    rows = [line.split() for line in lines if re.fullmatch(r"\w+( +\d+)+", line)]
    return {name: dict(zip(columns, map(int, counts), strict=True)) for name, *counts in rows}


def outcomes_in(output):
    found = re.findall(r"^(PASSED|FAILED|XFAIL|ERROR) \S+::(\S+)", output, re.M)
    return {test: outcome for outcome, test in found}


def plant(file, old, new):
    """Returns the place of the change."""
    source = (EXAMPLES / file).read_text()
    assert source.count(old) == 1
    Path(file).write_text(source.replace(old, new))
    return f"{file}:{source[: source.index(old)].count(chr(10)) + 1}"


def test_the_examples_are_run_and_proved():
    shutil.copytree(EXAMPLES, "tests")
    assert not any("kvproof" in file.read_text() for file in EXAMPLES.glob("*.py"))
    output = run_pytest("--kvproof", "--kvproof-strict")
    assert " 9 passed" in output
    assert "11 of the 11 that are proved rest on guessed facts" in output
    rows = table_in(output)
    ran = {name: row["run"] + row.get("on GPU", 0) for name, row in rows.items()}
    assert ran == {"store_kv_kernel": 5, "decode_kernel": 2, "kv_indices_kernel": 2}
    assert {name: row["proved"] for name, row in rows.items()} == ran | {"decode_kernel": 4}


def test_planted_mistakes_are_refuted_in_workers():
    pytest.importorskip("xdist")
    cast = plant("test_decode_attention.py", "page.to(tl.int64)", "page")
    plant("test_store_kv.py", "    if slot < 0:\n        return\n", "")
    mask = plant("test_kv_indices.py", "slots, mask=at < length", "slots, mask=at <= length")
    output = run_pytest("--kvproof", "--numprocesses", "2", status=1)
    assert f"refuted  decode_kernel TRITON-2 at {cast}" in output
    assert f"refuted  kv_indices_kernel TRITON-1 at {mask}" in output
    assert re.search(r"refuted  store_kv_kernel TRITON-[13] ", output)
    assert table_in(output)["decode_kernel"]["launches"] == 2


KERNELS = """
import pytest, torch, triton, triton.language as tl

@triton.jit
def gather(pool, rows, out, WIDTH: tl.constexpr):
    tl.store(out + tl.program_id(0), tl.load(pool + tl.load(rows + tl.program_id(0)) * WIDTH))

def gathered(width):
    pool, out = torch.ones(4, width, device="cuda"), torch.zeros(2, device="cuda")
    gather[(2,)](pool, torch.tensor([3, 1], dtype=torch.int32, device="cuda"), out, width)
    return out.tolist()

@triton.jit
def collide(out):
    tl.store(out, tl.load(out) + tl.program_id(0) + 1)

def collided():
    out = torch.zeros(1, device="cuda")
    collide[(2,)](out)
    return out.item()

@triton.jit
def fill(out):
    tl.store(out + tl.program_id(0), 1.0)

def filled(count):
    fill[(count,)](torch.zeros(count, device="cuda"))
"""
REFUTED = """
def test_that_passes():
    assert gathered(64) == [1, 1]

def test_with_an_equal_launch():
    gathered(64)

def test_with_a_worse_limit():
    gathered(128)

def test_that_catches():
    try:
        assert collided() in (1, 2, 3)
    except Exception as error:
        assert "TRITON-5" in str(error)

@pytest.mark.xfail
def test_that_expects_to_fail():
    gathered(64)
    raise ValueError

@pytest.mark.no_kvproof
def test_that_is_left_out():
    assert gathered(256) == [1, 1]
    assert collided() in (1, 2, 3)

def test_with_many_launches():
    for count in (1, 1, 2, 3, 4, 5):
        filled(count)
"""


def test_a_refutation_fails_its_test_until_it_is_accepted():
    Path("test_mine.py").write_text(KERNELS + REFUTED)
    output = run_pytest("--kvproof", "--kvproof-launches=3", status=1)
    passed = {test for test, outcome in outcomes_in(output).items() if outcome == "PASSED"}
    assert passed == {"test_that_is_left_out", "test_with_many_launches"}
    assert " 5 failed, 2 passed" in output
    rows = table_in(output)
    assert (rows["gather"]["launches"], rows["gather"]["refuted"]) == (4, 2)
    assert (rows["fill"]["proved"], rows["fill"]["skipped"]) == (3, 2)
    assert "up to 3 different launches" in output
    assert "left out by no_kvproof: 2 launches" in output

    overflow, race = f"gather TRITON-2 {2**31 // 64}", "collide TRITON-5"
    assert f"settings:\n    {overflow}\n" in output
    assert f"settings:\n    {race}\n" in output
    Path("pytest.ini").write_text(f"[pytest]\nkvproof_accept =\n  {overflow}\n  gone TRITON-1\n")
    output = run_pytest("--kvproof", "--kvproof-accept", race, status=1)
    failed = [test for test, outcome in outcomes_in(output).items() if outcome == "FAILED"]
    assert failed == ["test_with_a_worse_limit"]
    assert re.findall("accepted, but not found: (.*)", output) == ["gone TRITON-1"]


STATED = """
import kvproof

@triton.jit
def scatter(slots, pool):
    tl.store(pool + tl.load(slots + tl.program_id(0)), tl.program_id(0).to(tl.float32))

def slots_of(*cells):
    return kvproof.assume(torch.tensor(cells, device="cuda"), 1, 7, distinct=True, sink=0)

def scattered(slots):
    pool = torch.zeros(8, device="cuda")
    scatter[(len(slots),)](slots, pool)
    return pool.tolist()

def test_an_accepted_race():
    assert collided() in (1, 2, 3)

def test_a_race_on_a_sink():
    assert scattered(slots_of(0, 0, 5, 0, 7))[1:] == [0, 0, 0, 0, 2, 0, 4]

def test_a_race_beside_a_sink():
    scattered(slots_of(0, 0, 5, 5, 7))

def test_facts_that_a_change_voids():
    scattered(slots_of(1, 2, 3).mul_(2))
"""


def test_a_test_goes_on_past_races_that_are_accepted_or_on_a_sink(device):
    Path("test_mine.py").write_text(KERNELS + STATED)
    on_cpu = device != "cuda"
    output = run_pytest("--kvproof", "--kvproof-accept", "collide TRITON-5", status=int(on_cpu))
    failed = [test for test, outcome in outcomes_in(output).items() if outcome != "PASSED"]
    assert failed == ["test_a_race_beside_a_sink"] * on_cpu
    assert re.search(r"undecided  scatter: changed; first in .*::test_facts_that_a_change", output)


UNDECIDED = """
@triton.jit
def by_float(pool, out):
    tl.store(out, tl.load(pool + (tl.sigmoid(tl.load(out)) * 3).to(tl.int32)))

def test_by_float():
    by_float[(1,)](torch.ones(4, device="cuda"), torch.zeros(1, device="cuda"))
"""


@pytest.mark.parametrize(("flags", "status"), [((), 0), (("--kvproof-strict",), 1)])
def test_undecided_is_listed_and_fails_only_if_asked(flags, status):
    Path("test_mine.py").write_text(KERNELS + UNDECIDED)
    output = run_pytest("--kvproof", *flags, status=status)
    assert re.search(r"undecided  by_float: .+; first in test_mine.py::test_by_float", output)


def test_a_refutation_outside_any_test_fails_the_run():
    Path("conftest.py").write_text("import torch\nassert torch.cuda.is_available()")
    Path("test_mine.py").write_text(KERNELS + "gathered(64)\ndef test_nothing(): pass")
    assert "Outside any test:\nFAILED  TRITON-2" in run_pytest("--kvproof", status=1)


ON_A_GPU = """
def test_an_autotuner_measures_as_always():
    configs = [triton.Config({}, num_warps=warps) for warps in (1, 2)]
    tuned = triton.autotune(configs, key=[])(fill)
    tuned[(2,)](torch.zeros(2, device="cuda"))
    assert len(tuned.configs_timings) == 2

def test_a_launch_and_a_warmup_give_the_compiled_kernel():
    assert fill.warmup(torch.float32, grid=(1,)).asm["ptx"]
    assert fill[(1,)](torch.zeros(1, device="cuda")).asm["ptx"]

def test_a_graph_is_captured():
    out, graph = torch.zeros(7, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        fill[(7,)](out)
    graph.replay()
    assert out.sum() == 7

@triton.jit
def through(table):
    tl.store(tl.load(table).to(tl.pointer_type(tl.float32)) + tl.arange(0, 4), 1.0)

@pytest.mark.parametrize("size", [4, 3])
def test_raw_pointers(size):
    out = torch.zeros(size, device="cuda")
    through[(1,)](torch.tensor([out.data_ptr()], device="cuda"))
    assert out.sum() == size
"""


def test_on_a_gpu_the_tests_run_as_always(device):
    if device != "cuda":
        pytest.skip("needs a GPU")
    Path("test_mine.py").write_text(KERNELS + ON_A_GPU)
    output = run_pytest("--kvproof", status=1)
    failed = [test for test, outcome in outcomes_in(output).items() if outcome == "FAILED"]
    assert failed == ["test_raw_pointers[3]"]
    assert "refuted  through TRITON-1" in output
    row = table_in(output)["fill"]
    assert (row["launches"], row["on GPU"], row["skipped"]) == (3, 3, 1)


def test_a_run_with_no_launch_says_so():
    Path("test_mine.py").write_text("def test_nothing(): pass")
    assert "NO TRITON LAUNCH WAS SEEN" in run_pytest("--kvproof", "--kvproof-strict", status=1)


def test_a_limit_that_is_miswritten_is_refused():
    output = run_pytest("--kvproof", "--kvproof-accept", "gather TRITON-1 64", status=4)
    assert "only TRITON-2 takes a number of rows" in output


def test_when_it_is_off_it_imports_nothing():
    source = """
import sys, pytest
@pytest.mark.no_kvproof
def test_modules():
    assert "pytest_kvproof" in sys.modules
    assert not {"kvproof", "torch", "triton"} & set(sys.modules)
"""
    Path("test_mine.py").write_text(source)
    assert "= kvproof =" not in run_pytest()
