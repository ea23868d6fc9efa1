"""Each public format of traces, and hits against pool size."""

import json
import os
import pty
import random
import select
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest
from command_line import KVPROOF, kvproof, report_of
from test_docs import ROOT

pytestmark = pytest.mark.usefixtures("in_a_folder")

TRACES = ROOT / "tests/traces"
ROWS = [
    {"input_length": 600, "output_length": 1, "hash_ids": [1, 2]},
    {"input_length": 700, "output_length": 1, "hash_ids": [1, 3]},
]
CONVERSATION = json.loads((TRACES / "one-session.json").read_text())


def saved(rows, name="input"):
    Path(name).parent.mkdir(exist_ok=True)
    text = rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows)
    Path(name).write_text(text)
    return name


def counts(line, warning=None):
    report = report_of(f"trace {line}")
    assert [warning in one for one in report["warnings"]] == ([True] if warning else [])
    return report["input_tokens"], report["hit_tokens"]


def without(key, row):
    return {other: value for other, value in row.items() if other != key}


@pytest.mark.parametrize(
    ("line", "right"),
    [
        ("session-deltas.jsonl --session-deltas", (4704, 2592)),
        ("one-session.json", (420, 128)),
        ("hex-ids.jsonl", (1300, 512)),
        ("nan-in-other-key.jsonl", (1300, 512)),
        ("dynamo-events.jsonl", (170, 64)),
        ("dynamo-agentic.jsonl", (170, 64)),
        ("sub-agent.json", (785, 64 + 128 + 192)),
        # By time, the sub-agent's second request comes after its parent's.
        ("sub-agent.json --limit 3", (525, 64 + 128)),
    ],
)
def test_each_format_gives_its_right_counts(line, right):
    assert counts(f"{TRACES}/{line}") == right


def test_sessions_that_may_be_deltas_keep_their_reading_and_warn():
    file = TRACES / "session-deltas.jsonl"
    assert counts(file, "--session-deltas") == (2048, 0)
    assert "--session-deltas" in kvproof(f"trace {file}").stderr
    assert counts(f"{file} --whole-prompts") == (2048, 0)
    whole = saved([row | {"session_id": 7} for row in ROWS])
    assert counts(whole) == (1300, 512)
    assert counts(f"{whole} --session-deltas", "may be whole prompts") == (1901, 592)


def test_interleaved_sessions_of_lengths_share_only_their_own_past():
    file = saved([{"session_id": name, "input_length": 64, "output_length": 16} for name in "abab"])
    assert "--session-deltas" in kvproof(f"trace {file}", 2).stderr
    assert counts(f"{file} --session-deltas", "missing in 4 requests") == (416, 128)


def test_a_trace_with_no_prefix_data_is_refused_for_that_reason():
    for file in (
        TRACES / "lengths-only.csv",
        saved([without("hash_ids", row) for row in ROWS], "lengths"),
        saved([row | {"hash_ids": []} for row in ROWS], "empty"),
        saved('[{"prompt_len": 5}]', "list"),
        saved([{"event_type": "request_end", "request": {"input_tokens": 9}}], "event"),
        saved([{"event_type": "request_end", "request": {}}], "bare"),
    ):
        assert "nothing of which prompts share a prefix" in kvproof(f"trace {file}", 2).stderr


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"text_input": "hello"}', "no tokenizer"),
        ("version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("input_length,hash_ids\n5,1\n", "write its rows as JSON"),
        ('\n{"input_length": 9, "hash_ids": [1, NaN]}', "input:2: hash_ids[1]: expected"),
        ('{"input_length": 9, "hash_ids": [1.5]}', "hash_ids[0]: expected"),
        ('{"input_length": 9, "hash_ids": 1}', "hash_ids: expected a list"),
        ('{"input_length": 9, "input_length": 8}', "appears twice"),
        ('{"input_length": 640, "hash_ids": [1, 2, 3, 4, 5]}', "(128 fits this request)"),
        ('{"block_size": 4, "requests": [{"in": 99, "hash_ids": [1]}]}', "requests[0].hash_ids"),
    ],
)
def test_a_refusal_names_its_cause(text, why):
    assert why in kvproof(f"trace {saved(text)}", 2).stderr


def test_rows_may_be_written_in_other_ways():
    for text in (
        json.dumps(ROWS, indent=1),
        json.dumps({"requests": ROWS}),
        '// a "note\n' + ",\n".join(map(json.dumps, ROWS)) + "/* end */",
        [row | {"note": 'NaN \\" //', "low": float("-inf"), "block_size": 16} for row in ROWS],
        [row | {"hash_ids": [2**200 + one for one in row["hash_ids"]]} for row in ROWS],
        [ROWS[0], {"input_length": "700", "hash_ids": ["1", "3"]}],
    ):
        assert counts(saved(text)) == (1300, 512)


def sized(block_size, *rows):
    lines = [{"input_length": length, "hash_ids": [*range(1, ids + 1)]} for length, ids in rows]
    return saved([line | {"block_size": block_size} for line in lines])


def test_a_row_s_block_size_counts_only_where_the_usual_sizes_do_not_fit():
    assert counts(sized(256, (1000, 2), (2048, 4), (700, 2)), "--hash-block-size") == (3748, 1680)
    assert counts("input --hash-block-size 512") == (3748, 1680)
    assert counts(sized(256, (700, 2), (700, 2)), "--hash-block-size") == (1400, 688)
    assert counts("input --hash-block-size 256") == (1400, 512)
    assert counts(sized(512, (700, 2), (700, 2))) == (1400, 688)
    # The last row would fit 512 too.
    assert counts(sized(256, (9, 1), (1024, 4), (700, 2))) == (1733, 512)


def test_one_file_has_one_size_of_id():
    late = sized(256, (700, 2), (1024, 4))
    assert "give --hash-block-size 256" in kvproof(f"trace {late}", 2).stderr
    assert counts(f"{late} --hash-block-size 256") == (1724, 512)
    rows = [{"input_length": 2 * size, "hash_ids": [1, 2], "block_size": size} for size in (64, 32)]
    assert "2 ids of 64 tokens each" in kvproof(f"trace {saved(rows)}", 2).stderr


@pytest.mark.parametrize("value", [0, -1, 2**40, 0.5, None, "auto", [1], {"a": 1}])
def test_a_plain_row_may_use_the_keys_of_other_formats_for_anything(value):
    keys = "block_size trace_block_size hash_id_scope session_id schema event event_type requests"
    keys += " in out input_tokens output_tokens input_sequence_hashes t"
    others = dict.fromkeys(keys.split(), value)
    rows = [without("output_length", row) | others for row in ROWS]
    assert counts(saved(rows)) == (1300, 512)


def test_ids_hold_as_far_as_their_scope():
    local, shared = (840, 2 * 128), (840, 128 + 128 + 256)
    assert counts(saved([CONVERSATION] * 2)) == local
    assert counts("input --verify --backend cpu")[1] == 0  # All four run at once.
    assert counts("input --verify --backend cpu --config " + one_at_a_time()) == local
    assert counts("input --hash-id-scope global") == shared
    assert counts(saved([CONVERSATION | {"hash_id_scope": "global"}] * 2)) == shared
    for name in ("a", "b"):
        saved([without("hash_id_scope", CONVERSATION)], f"unsaid/{name}.json")
        shutil.copy(TRACES / "dynamo-events.jsonl", saved("", f"events/{name}.jsonl"))
    assert counts("unsaid", "--hash-id-scope") == local
    assert counts("unsaid --hash-id-scope local") == local
    assert counts("events") == (340, 64 + 64 + 96)


def one_at_a_time():
    model = {"num_hidden_layers": 1, "hidden_size": 16, "num_attention_heads": 1}
    saved([model], "model.json")
    flags = "--block-size 16 --max-model-len 512 --num-blocks 64 --max-num-seqs 1"
    return saved(kvproof(f"layout --model model.json {flags} --as-config").stdout, "config.json")


def chats():
    draw = random.Random(1)
    ids = [[chat] for chat in range(12)]
    for turn in range(100):
        chat = draw.choice(ids)
        chat.append(100 + turn)
        yield {"input_length": 16 * len(chat), "hash_ids": list(chat)}


@pytest.mark.parametrize("layout", ["", "--preset tiny-window --max-model-len 400"])
def test_each_point_of_a_sweep_is_a_single_run(layout):
    line = f"trace {saved(chats())} {layout}"
    swept = report_of(f"{line} --sweep")
    chosen = report_of(f"{line} --pool-sizes 70,9,70")["sweep"]
    assert [point["num_blocks"] for point in chosen] == [9, 70]
    assert len({point["hit_tokens"] for point in swept["sweep"]}) > 3
    assert swept["sweep"][-1]["hit_tokens"] == swept["unlimited_hit_tokens"]
    assert swept["hit_tokens"] == report_of(line)["hit_tokens"]
    for point in swept["sweep"] + chosen:
        single = report_of(f"{line} --num-blocks {point['num_blocks']}")
        assert single | point == single | {"num_blocks": point["num_blocks"]}


def test_the_table_and_the_plot_show_the_points():
    line = "trace - --pool-sizes 20,40,80"
    text = Path(saved(chats())).read_text()
    hits = [f"{point['hit_tokens']:,}" for point in report_of(line, input=text)["sweep"]]
    table = kvproof(f"{line} --plot hits.svg", input=text).stdout.splitlines()[3:6]
    assert [row.split()[2] for row in table] == hits
    marks = ElementTree.parse("hits.svg").findall("{*}circle")
    assert [mark[0].text.split()[2] for mark in marks] == hits
    heights = [float(mark.get("cy")) for mark in marks]
    assert heights[0] > heights[1] > heights[2]
    assert "--pool-sizes: expected" in kvproof("trace input --pool-sizes 4,,0", 2).stderr


def test_a_long_line_costs_little_memory():
    def peak_bytes(cells):
        saved(json.dumps(ROWS[0])[:-1] + ', "other": [' + "0," * cells + "0]}")
        run = subprocess.Popen([*KVPROOF, "trace", "input"])
        _, status, usage = os.wait4(run.pid, 0)
        run.returncode = status
        assert status == 0
        return usage.ru_maxrss * 1024

    assert peak_bytes(4 << 20) - peak_bytes(1) < 32 << 20


def test_a_long_run_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*KVPROOF, "trace", "-"], stdin=subprocess.PIPE, stderr=theirs) as run:
        for _ in range(2000):
            run.stdin.write((json.dumps(ROWS[0]) + "\n").encode() * 2000)
            if select.select([ours], [], [], 0)[0]:
                shown += os.read(ours, 4096)
            if b"input tokens" in shown:
                break
    os.close(ours)
    os.close(theirs)
    assert b" requests, " in shown
