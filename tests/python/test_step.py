"""`check_step`, and `kvproof inspect` on dumps as numpy writes them."""

import json
import subprocess
import sys

import numpy as np
import pytest

import kvproof

STEP = {"seq_lens": [6, 3], "query_start_loc": [0, 2, 3]}
GROUP = {"block_table": [[1, 2], [3, 0]], "slots": [8, 9, 14, -1], "cache_shape": (5, 4, 128)}
# What vllm#56380 logged.
REPORT = {
    "cache_shape": (91780, 32, 132),
    "block_table_shape": (1, 410),
    "entry_tokens": 4,
    "seq_lens": [160_640],
}


def findings_of(**arrays):
    with pytest.raises(kvproof.Failure) as failure:
        kvproof.check_step(**arrays)
    return [(one.invariant, one.request, one.position) for one in failure.value.findings]


def inspect(*arguments):
    command = [sys.executable, "-m", "kvproof", "inspect", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_right_step_passes_and_says_what_it_cannot_show():
    assert "not checked:\n  what the pages hold" in kvproof.check_step(**STEP, **GROUP).text


@pytest.mark.parametrize(
    ("change", "findings"),
    [
        ({"block_table": [[1], [3]]}, [("DUMP-1", 0, 4)]),
        ({"block_table": [[0, 2], [3, 0]]}, [("DUMP-2", 0, 0)]),
        ({"block_table": [[5, 2], [3, 0]]}, [("DUMP-2", 0, 0)]),
        ({"slots": [8, 10, 14]}, [("DUMP-3", 0, 5)]),
        ({"slots": [8, 9, 14, 0]}, [("DUMP-3", None, None)]),
        ({"slots": [8, 9, 9]}, [("DUMP-3", 1, 2), ("DUMP-4", 1, 2)]),
        ({"block_table": [[1, 2], [2, 0]], "slots": [8, 9, 10]}, [("DUMP-5", 1, 0)]),
        ({"seq_lens": [1, 3]}, [("DUMP-6", 0, None)]),
    ],
)
def test_each_rule_names_the_request_and_position(change, findings):
    assert findings_of(**STEP | GROUP | change) == findings


def test_a_released_block_behind_the_window_is_fine():
    kvproof.check_step(seq_lens=[7], block_table=[[0, 2]], page_tokens=4, window_tokens=3)
    assert findings_of(seq_lens=[7], block_table=[[0, 2]], page_tokens=4, window_tokens=4)


def test_groups_overlap_only_in_one_tensor():
    ring = {"block_table": [[4], [2]], "ring_tokens": 4, "cache_shape": (5, 2, 4, 128)}
    kvproof.check_step(**STEP, groups={"kv": GROUP | {"tensor": 0}, "tail": ring | {"tensor": 1}})
    groups = {"kv": GROUP | {"tensor": 0}, "tail": ring | {"tensor": 0}}
    assert findings_of(**STEP, groups=groups) == [("DUMP-5", 1, 0)]


def test_the_report_is_diagnosed_from_its_logged_shapes(tmp_path):
    np.savez(tmp_path / "dump.npz", **REPORT, max_model_len=262_144)
    result = inspect(tmp_path / "dump.npz")
    assert result.returncode == 1
    assert "needs 1255 columns, but the table has 410, which reach 52480 tokens" in result.stdout
    assert "blocks of 640 tokens (5 pages)" in result.stdout
    assert findings_of(**REPORT) == [("DUMP-1", 0, 52_480)]


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", ["<i4", ">i8", "u2", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_dump_reads_alike_however_it_was_saved(tmp_path, save, dtype, order):
    table = np.array([[1, 2], [0, 4]], dtype, order=order)
    save(tmp_path / "dump.npz", **STEP | GROUP | {"block_table": table})
    (finding,) = json.loads(inspect(tmp_path / "dump.npz", "--json").stdout)["findings"]
    assert (finding["invariant"], finding["request"], finding["position"]) == ("DUMP-2", 1, 0)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"slot": [1]}, "dump.npz: slot: is not a key"),
        ({"slots": None}, "dump.npz: slots: holds Python objects"),
        ({"slots": [0.5]}, "dump.npz: slots: expected whole numbers"),
        ({"block_table": [1, 2]}, "dump.npz: block_table: expected a table"),
    ],
)
def test_a_bad_dump_is_refused_by_key(tmp_path, change, words):
    np.savez(tmp_path / "dump.npz", **STEP | GROUP | change)
    result = inspect(tmp_path / "dump.npz")
    assert result.returncode == 2
    assert words in result.stderr


def test_a_dump_that_is_cut_short_is_refused(tmp_path):
    file = tmp_path / "dump.npz"
    np.savez(file, **STEP, **GROUP)
    assert inspect(file).returncode == 0
    file.write_bytes(file.read_bytes()[:-30])
    assert inspect(file).returncode == 2
