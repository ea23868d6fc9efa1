"""`check_pipeline`, on variations of the example."""

import functools
import json
import os

import numpy as np
import pytest
from test_pipeline import BLOCK_TOKENS, MAX_MODEL_LEN, PAGE_TOKENS, Group

import kvproof

HISTORIES = int(os.environ.get("KVPROOF_WIRING_HISTORIES", "30"))


def check(factory, **options):
    return kvproof.check_pipeline(
        factory, block_tokens=BLOCK_TOKENS, max_model_len=MAX_MODEL_LEN, **options
    )


def failure_of(factory, **options):
    with pytest.raises(kvproof.Failure) as failure:
        check(factory, **options)
    return failure.value


class Plain(Group):
    """Has only what every pipeline must have."""

    copy = attended = None


class BlocksForPages(Group):
    def pages(self, blocks):
        return np.array(blocks)


class OnlyAppends(Group):
    """Misses that a commit may swap a request's block for the tree's copy."""

    def write(self, step):
        self.known = getattr(self, "known", {})
        for row, request in enumerate(step.requests):
            old = self.known.get(request, [])
            step.blocks[row] = self.known[request] = old + step.blocks[row][len(old) :]
        super().write(step)


class NarrowTable(Group):
    def __init__(self, num_blocks, max_requests):
        super().__init__(num_blocks, max_requests)
        self.table = self.table[:, :-1]


class ReadsByBatchRow(Group):
    def read(self, step, row, positions):
        return self.caches[0][self.places(row, positions)]


class Ring(Group):
    def places(self, table_row, positions):
        return self.table[table_row, 0], positions % PAGE_TOKENS


class Window(Group):
    TOKENS = 70

    def attended(self, step, row):
        oldest = max(step.positions[step.query_start_loc[row]] - self.TOKENS + 1, 0)
        return self.read(step, row, np.arange(oldest, step.seq_lens[row]))


class Share:
    """One rank's share of the entries of a group."""

    ENTRY, RANKS, RUN = 1, 1, 1

    def __init__(self, num_blocks, max_requests, rank=0):
        self.rank, self.cells = rank, BLOCK_TOKENS // self.RANKS // self.ENTRY
        self.caches = [np.zeros((num_blocks, self.cells), np.int32)]

    def local(self, positions):
        rounds, rest = np.divmod(positions, self.RUN * self.RANKS)
        return (rounds * self.RUN + rest % self.RUN) // self.ENTRY

    def slots(self, blocks, cells):
        return np.array(blocks)[cells // self.cells] * self.cells + cells % self.cells

    def stores(self, positions):
        closes = (positions + 1) % self.ENTRY == 0
        return closes & (positions // self.RUN % self.RANKS == self.rank)

    def length(self, tokens):
        return Share.stores(self, np.arange(tokens)).sum()

    def write_slots(self, blocks, positions):
        return self.slots(blocks, self.local(positions))

    def write(self, step):
        for row, blocks in enumerate(step.blocks):
            tokens = np.arange(*step.query_start_loc[row : row + 2])
            tokens = tokens[self.stores(step.positions[tokens])]
            slots = self.write_slots(blocks, step.positions[tokens])
            self.caches[0].put(slots, step.stamps[tokens], mode="clip")

    def read(self, step, row, positions):
        return self.caches[0].take(self.slots(step.blocks[row], self.local(positions)))

    def copy(self, source, destination):
        self.caches[0][destination] = self.caches[0][source]

    def attended(self, step, row):
        cells = np.arange(self.length(step.seq_lens[row]))
        return self.caches[0].take(self.slots(step.blocks[row], cells))


class Pooled(Share):
    ENTRY = 4


class Ranked(Share):
    RANKS, RUN = 2, 4


class PooledAndRanked(Share):
    ENTRY, RANKS, RUN = 2, 4, 4


POOLED, RANKED = {"entry_tokens": 4}, {"ranks": 2, "interleave_tokens": 4}
DRAFTS, RING, WINDOW = {"draft_tokens": 3}, {"ring_tokens": PAGE_TOKENS}, {"window_tokens": 70}


class CopiesOnePage(Group):
    def copy(self, source, destination):
        self.caches[0][self.pages([destination])[0]] = self.caches[0][self.pages([source])[0]]


class CopiesPagesForBlocks(Group):
    def copy(self, source, destination):
        self.caches[0][destination] = self.caches[0][self.pages([source])[0]]


class CopiesBackwards(Group):
    def copy(self, source, destination):
        super().copy(destination, source)


class RingIsNotCopied(Ring):
    def copy(self, source, destination):
        pass


class HitsAreWholeBlocks(Group):
    """Takes a request that it has not seen to start at the beginning of a block."""

    def write(self, step):
        self.seen = getattr(self, "seen", set())
        for row, table_row in enumerate(step.table_rows):
            tokens = slice(*step.query_start_loc[row : row + 2])
            if table_row not in self.seen:
                step.positions[tokens] -= step.positions[tokens][0] % BLOCK_TOKENS
            self.seen.add(table_row)
        super().write(step)


class KeepsRejectedDrafts(Group):
    """Its length does not go back when drafts are rejected."""

    def write(self, step):
        super().write(step)
        self.ends = getattr(self, "ends", {})
        for row, request in enumerate(step.requests):
            end, drafts = self.ends.get(request, (0, 0))
            goes_on = end - drafts <= step.positions[step.query_start_loc[row]]
            self.ends[request] = max(step.seq_lens[row], end * goes_on), step.draft_tokens[row]

    def attended(self, step, row):
        return self.read(step, row, np.arange(self.ends[step.requests[row]][0]))


class LeavesOutDrafts(Group):
    def attended(self, step, row):
        return self.read(step, row, np.arange(step.seq_lens[row] - step.draft_tokens[row]))


class ReadsWholeBlocks(Group):
    def attended(self, step, row):
        return self.read(step, row, np.arange(-(-step.seq_lens[row] // 64) * 64))


class WindowTooWide(Window):
    TOKENS = 71


class ReadsTheOpenEntry(Pooled):
    def length(self, tokens):
        return -(-tokens // self.ENTRY)


class TokensForEntries(Pooled):
    def write_slots(self, blocks, positions):
        return np.array(blocks)[positions // BLOCK_TOKENS] * self.cells + positions % BLOCK_TOKENS


class WritesEveryRanksTokens(Ranked):
    def stores(self, positions):
        return positions >= 0


class WritesByGlobalPosition(Ranked):
    write_slots = TokensForEntries.write_slots


class SplitsItsLengthEvenly(Ranked):
    def length(self, tokens):
        return tokens // self.RANKS


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (Group, DRAFTS),
        (Window, WINDOW | DRAFTS),
        (Plain, POOLED | {"null_block": -1}),
        (Pooled, POOLED | DRAFTS),
        (Group, {"timeout": 60}),
        (Ring, RING),
        (Ring, RING | DRAFTS),
        (Ranked, RANKED | DRAFTS),
        (PooledAndRanked, {"entry_tokens": 2, "ranks": 4, "interleave_tokens": 4}),
    ],
)
def test_right_wiring_passes(factory, options):
    assert check(factory, histories=HISTORIES, **options).text.startswith("ok")


@pytest.mark.parametrize(
    ("factory", "options", "rule", "words"),
    [
        (BlocksForPages, {}, "WIRE-1", "block ids taken for page indices (a block is 4 pages of"),
        (Group, RING, "WIRE-1", "a change in block"),
        (ReadsByBatchRow, {}, "WIRE-2", "the batch row taken for the table row"),
        (OnlyAppends, {}, "WIRE-", "an earlier step left in the table"),
        (NarrowTable, {}, "WIRE-3", "ValueError"),
        (CopiesOnePage, {}, "WIRE-2", "the last copy into that block"),
        (CopiesPagesForBlocks, {}, "WIRE-1", "block ids taken for page indices"),
        (CopiesBackwards, {}, "WIRE-1", "swapped"),
        (RingIsNotCopied, RING, "WIRE-2", "for a fork"),
        (HitsAreWholeBlocks, {}, "WIRE-2", "copy block"),
        (KeepsRejectedDrafts, DRAFTS, "WIRE-4", "wrote for a draft at position"),
        (LeavesOutDrafts, DRAFTS, "WIRE-4", "a length without the drafts"),
        (ReadsWholeBlocks, {}, "WIRE-4", "rounded up to whole blocks"),
        (WindowTooWide, WINDOW, "WIRE-4", "one token too wide"),
        (ReadsTheOpenEntry, POOLED, "WIRE-4", "a length in entries that is rounded up"),
        (TokensForEntries, POOLED, "WIRE-", "tokens taken for entries"),
        (WritesEveryRanksTokens, RANKED, "WIRE-", "writes the tokens of other ranks"),
        (WritesByGlobalPosition, RANKED, "WIRE-", "taken for positions on the rank"),
        (SplitsItsLengthEvenly, RANKED, "WIRE-4", "an even share"),
    ],
)
def test_wrong_wiring_is_found_and_explained(factory, options, rule, words):
    failure = failure_of(factory, **options)
    print(failure)
    assert failure.invariant.startswith(rule)
    assert factory.__name__ in str(failure)
    assert words in str(failure)


def test_a_pass_lists_what_was_neither_offered_nor_declared():
    text = check(Plain, histories=3).text
    for words in ["forks and partial reuse", "reads too far", "drafts", "several ranks"]:
        assert words in text
    assert "not checked" not in check(functools.partial(Ranked), **RANKED, **DRAFTS).text


def test_a_copy_with_another_meaning_is_left_alone():
    class Clones(Plain):
        def copy(self, deep=True, shared=False):
            raise NotImplementedError

    assert "no method copy" in check(Clones).text


def test_a_history_with_partial_reuse_replays(tmp_path):
    for seed in range(20):
        failure_of(CopiesOnePage, seed=seed, out=tmp_path / str(seed), shrink_seconds=0)
        (file,) = (tmp_path / str(seed)).rglob("*.jsonl")
        if "partial_reuse" in json.loads(file.read_text().splitlines()[0])["wiring"]:
            break
    else:
        pytest.fail("no failure had partial reuse")
    assert failure_of(CopiesOnePage, replay=file).invariant == "WIRE-2"
    assert check(Group, replay=file).text.startswith("ok")
    with pytest.raises(TypeError, match="needs a method copy"):
        check(Plain, replay=file)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"interleave_tokens": 2}, "needs ranks above 1"),
        ({"ranks": 3}, "does not divide block_tokens"),
        ({"ranks": 2, "entry_tokens": 4}, "would split an entry"),
        ({"draft_tokens": -1}, "draft_tokens"),
    ],
)
def test_facts_that_no_group_has_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        check(Group, **options)


def test_a_pipeline_that_hides_its_cache_is_refused():
    class Hidden(Plain):
        def __init__(self, num_blocks, max_requests):
            self.inner = Group(num_blocks, max_requests)
            self.caches = [np.zeros(num_blocks)]
            self.write, self.read = self.inner.write, self.inner.read

    with pytest.raises(TypeError, match="never changed"):
        check(Hidden)
