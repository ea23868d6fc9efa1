"""The judge of an engine that stores its stamps itself, on one scripted request."""

import json
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from toy_engine import Engine, Toy, numbers

from kvproof import _core
from kvproof._engine.adapter import Ending, Pool, Returned
from kvproof._engine.errors import rule_and_trouble

PROMPT, OUTPUT = list(range(100, 106)), [200, 201, 202]
HISTORY = (
    {"version": 1, "engine": {"command": ["toy"], "gpu": ""}, "sizes": {"max_model_len": 64}},
    {"op": "arrive", "request": 0, "prompt": PROMPT, "output": OUTPUT},
    {"op": "step", "count": 2},
)
WINDOW_TOKENS = 4
# The root, two children, and a child of the second. The last two are right.
DRAFTS, PARENTS, POSITIONS = [200, 300, 201, 202], [0, 0, 0, 2], [6, 7, 7, 8]
RIGHT = [[3, 4, 5, 6], [4, 5, 6, 7], [4, 5, 6, 8], [5, 6, 8, 9]]


class Scripted:
    """A prefill, and then a tree whose tokens attend to these slots."""

    def __init__(self, seen, values_shift=0, positions=POSITIONS):
        self.seen, self.values_shift, self.positions = seen, values_shift, positions
        self.pool, self.device, self.used = np.zeros((2, 16), np.uint32), _core.Device(), 0

    def grid(self, part):
        return _core.EngineGrid(self.pool[part].ctypes.data, 16, 4, 1, 0, [(0, 4)], 2)

    def layers(self):
        keys, values = (_core.EngineLayer("a", "window attention", self.grid(at)) for at in (0, 1))
        keys.window_tokens, keys.values_layer = WINDOW_TOKENS, 1
        return [keys, values]

    def be_judged_by(self, judge):
        self.judge = judge

    def run(self, tokens, positions, parents, seen):
        told = ([0], [0, len(tokens)], tokens, positions, parents)
        self.judge.begin_trees(*map(numbers, told))
        for part in (0, 1):
            first = self.used + part * self.values_shift
            self.pool[part, first : first + len(tokens)] = self.judge.stamps(part)
        self.used += len(tokens)
        ends = np.cumsum([len(own) for own in seen])
        slots, firsts = np.concatenate(seen), numbers([0, *ends[:-1]])
        self.judge.look(self.device, 0, self.grid(0), self.grid(1), numbers(slots), firsts, ends)
        return self.judge.end(numbers([0]))[0].tolist()

    def step(self):
        if self.used == 0:
            seen = [range(max(at - WINDOW_TOKENS + 1, 0), at + 1) for at in range(len(PROMPT))]
            return [Returned(0, self.run(PROMPT, range(len(PROMPT)), [], seen)[-1:], Ending.NONE)]
        sampled = self.run(DRAFTS, self.positions, PARENTS, self.seen)
        return [Returned(0, [sampled[0], sampled[2]], Ending.TURN)]

    def submit(self, _):
        pass

    def is_busy(self):
        return True

    def running(self):
        return numbers([0])

    def pools(self):
        return [Pool("", [], 0, [], 0)]

    def block_tokens(self):
        return 1

    def verdict(self):
        declared = json.loads(Toy(Engine, "", False, False).load()) | {"draft_tokens": 3}
        history = "\n".join(map(json.dumps, HISTORY)).encode()
        return _core.serve_engine(
            self, self.device, history, json.dumps(declared), False, rule_and_trouble
        )


class Converting(Scripted):
    """It reads a copy of its whole pool, as a backend does that converts it to another type."""

    def be_judged_by(self, judge):
        self.judge = mock.Mock(wraps=judge, look=lambda *told: self.look(judge, *told))

    def look(self, judge, device, layer, _keys, _values, *told):
        self.pool[:, 12] = self.pool[:, 5]
        pool, self.pool = self.pool, self.pool.copy()
        judge.look(device, layer, self.grid(0), self.grid(1), *told)
        self.pool = pool


def with_last(slots):
    return Scripted([*RIGHT[:-1], slots]).verdict()


def test_a_tree_with_a_window_passes_in_any_order():
    assert Scripted(RIGHT).verdict().rule == ""
    assert with_last(RIGHT[-1][::-1]).rule == ""


@pytest.mark.parametrize(("slot", "is_a_copy"), [(5, False), (12, True)])
def test_a_read_of_copied_keys_counts_in_a_converted_pool_too(slot, is_a_copy):
    verdict = Converting([*RIGHT[:-1], [slot, 6, 8, 9]]).verdict()
    assert verdict.rule == ""
    assert (b"a read of copied keys and values" in verdict.packed()) == is_a_copy


@pytest.mark.parametrize(
    ("slots", "found"),
    [
        ([6, 8, 9], "3 tokens, without position 5"),
        ([5, 8, 9], "3 tokens, without position 6"),
        ([4, 5, 6, 8, 9], "position 4"),
        ([5, 6, 7, 9], "position 7, written by r0 in step 2, after other tokens"),
        ([5, 6, 6, 9], "position 6, written by r0 in step 2"),
        ([5, 6, 8, 9, 10], "zeros"),
        ([5, 6, 8, 16], "none of them"),
    ],
)
def test_a_query_that_sees_other_tokens_is_caught(slots, found):
    verdict = with_last(slots)
    assert verdict.rule == "ENGINE-1"
    assert found in verdict.detail.partition("found")[2]


def test_values_that_lie_beside_their_keys_are_caught():
    assert "slot 0 of the values" in Scripted(RIGHT, values_shift=1).verdict().detail


def test_a_draft_that_is_placed_by_its_number_is_caught():
    assert Scripted(RIGHT, positions=[6, 7, 8, 9]).verdict().rule == "ENGINE-5"


def test_a_wrong_mask_does_not_hide_a_wrong_cell():
    verdict = Scripted([RIGHT[0][1:], *RIGHT[1:3], [5, 6, 7, 9]]).verdict()
    assert "after other tokens" in verdict.detail


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, np.float16])
def test_a_stamp_survives_a_cast_and_back(dtype):
    engine = Scripted(RIGHT)
    engine.verdict()
    words = np.concatenate([engine.judge.stamps(0) for _ in range(20_000)])
    wide = words.view(dtype).astype(np.float32)
    assert np.isfinite(wide).all()
    assert (wide.astype(dtype).view(np.uint32) == words).all()
    assert len(set(words.tolist())) == len(words)
