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
        ({"state_mode": "last"}, "dump.npz: state_mode: expected none, align or all"),
        ({"cache_layout": "BHNC"}, "dump.npz: cache_layout: expected a letter for each"),
        ({"ranks": 2, "rank": 2}, "dump.npz: rank: expected numbers from 0 to 1"),
        ({"slots": [0.5]}, "dump.npz: slots: expected whole numbers"),
        ({"block_table": [1, 2]}, "dump.npz: block_table: expected a table"),
    ],
)
def test_a_bad_dump_is_refused_by_key(tmp_path, change, words):
    np.savez(tmp_path / "dump.npz", **STEP | GROUP | change)
    result = inspect(tmp_path / "dump.npz")
    assert result.returncode == 2
    assert words in result.stderr


ONE = {"seq_lens": [12], "query_start_loc": [0, 4]}
STATE_GROUP = ONE | {"attn.block_table": [[1, 2, 3]], "attn.page_tokens": 4}
STATE_GROUP |= {"state.block_table": [[0, 4, 5]], "state.page_tokens": 4}
TWO_RANKS = ONE | {"query_start_loc": [0, 12], "block_table": [[3, 5]], "cache_shape": (8, 4, 16)}
TWO_RANKS |= {"slots": [12, -1, 13, -1, 14, -1, 15, -1, 20, -1, 21, -1]}
INDPTR = {"paged_kv_indptr": [0, 1, 3], "paged_kv_indices": [0, 1, 2], "qo_indptr": [0, 1, 2]}
INDPTR |= {"paged_kv_last_page_len": [3, 2], "cache_shape": (8, 2, 4, 1, 8)}
PAST_POOL = {"seq_lens": [20, 5], "query_start_loc": [0, 1, 2], "block_table_shape": (2, 2)}
PAST_POOL |= {"slots": [35, 10**9], "cache_shape": (10, 16, 2, 8)}
TWO_WRITERS = {"seq_lens": [20, 22], "query_start_loc": [0, 1, 3], "slots": [35, 36, 37]}
TWO_WRITERS |= {"block_table": [[1, 2], [1, 2]], "cache_shape": (10, 16, 2, 8)}
PADDED = {"seq_lens": [9, 0], "query_start_loc": [0, 1, 1], "block_table": [[2], [2]]}
STALE_TAIL = {"seq_lens": [17, 12], "query_start_loc": [0, 1, 9], "cache_shape": (16, 4, 1, 8)}
STALE_TAIL |= {"block_table": [[1, 2, 3, 4, 5], [6, 7, 3, 0, 0]]}
STALE_TAIL |= {"slots": [20, 28, 29, 30, 31, 12, 13, 14, 15]}
FLAT = {"seq_lens": [3, 1], "query_start_loc": [0, 1, 2], "block_table": [[7, 5, 9], [0, 0, 0]]}
FLAT |= {"out_cache_loc": [9, 0], "cache_shape": (12, 2, 64)}


def report_on(tmp_path, dump, *flags):
    np.savez(tmp_path / "dump.npz", **dump)
    result = inspect(tmp_path / "dump.npz", "--json", *flags)
    return result.returncode, json.loads(result.stdout)


@pytest.mark.parametrize(
    ("dump", "reading"),
    [
        (STATE_GROUP, {"state.state_mode": "align"}),
        (TWO_RANKS, {"ranks": "2", "rank": "0"}),
        (STEP | GROUP | {"cache_shape": (5, 2, 4, 128)}, {"cache_layout": "BHNC"}),
        (STEP | GROUP | {"cache_shape": (2, 5, 8, 4, 128)}, {"cache_layout": "KBHNC"}),
        (FLAT, {"cache_layout": "SHC", "pad_slot": "0", "requests": "1"}),
    ],
)
def test_a_reading_that_makes_the_step_healthy_is_named(tmp_path, dump, reading):
    status, report = report_on(tmp_path, dump)
    assert status == 1
    assert reading in report["readings"]
    assert "block ids" not in str(report["findings"])
    assert report_on(tmp_path, dump, *(f"--set={k}={v}" for k, v in reading.items()))[0] == 0


def test_a_word_can_be_a_key_in_the_file_and_in_check_step(tmp_path):
    told = STATE_GROUP | {"state.state_mode": "align"}
    assert report_on(tmp_path, told)[0] == 0
    assert "states in mode align" in kvproof.check_step(**told).text
    assert findings_of(**told | {"state.block_table": [[3, 0, 5]]}) == [("DUMP-2", 0, 4)]


def test_mode_all_needs_a_state_for_every_block_of_the_step():
    step = {"seq_lens": [12], "query_start_loc": [0, 12], "block_table": [[1, 0, 2]]}
    kvproof.check_step(**step, page_tokens=4, state_mode="align")
    assert findings_of(**step, page_tokens=4, state_mode="all") == [("DUMP-2", 0, 4)]


def test_no_reading_is_offered_that_does_not_pass(tmp_path):
    slots = [*TWO_RANKS["slots"][:-2], 22, -1]
    assert report_on(tmp_path, TWO_RANKS | {"slots": slots})[1]["readings"] == []
    assert report_on(tmp_path, TWO_RANKS | {"ranks": 1})[1]["readings"] == []


def test_ranks_may_be_dealt_several_tokens_at_a_time():
    step = TWO_RANKS | {"slots": [-1, -1, 12, 13, -1, -1, 14, 15, -1, -1, 20, 21], "ranks": 2}
    kvproof.check_step(**step, rank=1, interleave_tokens=2)
    assert findings_of(**step, rank=0, interleave_tokens=2) == [("DUMP-3", 0, 0)]


def test_page_0_is_real_in_an_indptr_table(tmp_path):
    assert report_on(tmp_path, INDPTR)[0] == 0
    kvproof.check_step(**INDPTR, slots=[2, 9], seq_lens=[3, 6])


@pytest.mark.parametrize(
    ("dump", "findings"),
    [
        (PAST_POOL, [("DUMP-7", 1, 4)]),
        (PAST_POOL | {"slots": [35, 53]}, [("DUMP-3", 1, 4)]),
        (PAST_POOL | {"slots": [35, 36]}, [("DUMP-5", 1, 0)]),
        (TWO_WRITERS, [("DUMP-8", 1, 16)]),
        (PADDED | {"ring_tokens": 4}, [("DUMP-10", 1, None)]),
        (STALE_TAIL | {"strict": True}, [("DUMP-9", 1, 8)]),
        (INDPTR | {"paged_kv_indices": [0, 1, 8]}, [("DUMP-2", 1, 4)]),
        (INDPTR | {"paged_kv_indptr": [0, 1, 4]}, [("DUMP-6", 1, None)]),
        *(
            (INDPTR | {"paged_kv_last_page_len": lasts}, [("DUMP-6", row, None)])
            for lasts, row in [([0, 2], 0), ([-3, 2], 0), ([5, 2], 0), ([3, 0], 1), ([3, 5], 1)]
        ),
        (INDPTR | {"paged_kv_indptr": [0, 0, 2]}, [("DUMP-6", 0, None)]),
        (INDPTR | {"paged_kv_indptr": [0, 1, 1]}, [("DUMP-6", 1, None)]),
        (INDPTR | {"seq_lens": [3, 7]}, [("DUMP-6", 1, None)]),
        (INDPTR | {"seq_lens": [3, 10]}, [("DUMP-1", 1, 8)]),
    ],
)
def test_all_that_one_step_shows_is_reported(dump, findings):
    assert findings_of(**dump) == findings


def test_an_indptr_row_may_be_padding():
    empty = INDPTR | {"paged_kv_indptr": [0, 1, 1], "paged_kv_last_page_len": [3, 0]}
    kvproof.check_step(**empty | {"qo_indptr": [0, 1, 1]})
    kvproof.check_step(**{key: value for key, value in empty.items() if key != "qo_indptr"})
    kvproof.check_step(**empty, seq_lens=[3, 0])
    kvproof.check_step(**empty, requests=1)
    kvproof.check_step(**empty | {"paged_kv_indptr": [0, 1, 2]}, requests=1)


def test_a_short_indptr_row_of_a_window_is_told_by_the_pages_that_it_has():
    step = {"kv_indptr": [0, 1], "kv_indices": [1], "seq_lens": [1000], "page_tokens": 16}
    with pytest.raises(kvproof.Failure, match="needs 9 pages, but its row has 1, not counting"):
        kvproof.check_step(**step, window_tokens=128)


def test_a_page_may_be_hit_in_the_step_that_fills_it_but_not_before():
    step = {"block_table": [[1, 0], [1, 2]], "page_tokens": 4}
    kvproof.check_step(**step, seq_lens=[4, 5], query_start_loc=[0, 4, 5])
    assert findings_of(**step, seq_lens=[3, 5], query_start_loc=[0, 3, 4]) == [("DUMP-8", 1, 0)]


def test_a_stale_tail_is_a_warning(tmp_path):
    status, report = report_on(tmp_path, STALE_TAIL)
    assert (status, [one["invariant"] for one in report["warnings"]]) == (0, ["DUMP-9"])
    with pytest.warns(RuntimeWarning, match="writes page 3 after page 7"):
        kvproof.check_step(**STALE_TAIL)
    only_read = {"seq_lens": [9, 9], "block_table": [[1, 2, 3], [4, 2, 5]], "page_tokens": 4}
    assert "WARNING" not in kvproof.check_step(**only_read).text
    assert findings_of(**only_read, strict=True) == [("DUMP-9", 1, 4)]


def test_a_dump_that_is_cut_short_is_refused(tmp_path):
    file = tmp_path / "dump.npz"
    np.savez(file, **STEP, **GROUP)
    assert inspect(file).returncode == 0
    file.write_bytes(file.read_bytes()[:-30])
    assert inspect(file).returncode == 2
