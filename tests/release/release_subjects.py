"""A user's code, written against release 0.1.0: sound subjects, and some with a bug."""

import os
import time

import numpy as np

from kvproof.managers import Declaration, Group

BLOCK_TOKENS = 4


class Manager:
    """It caches nothing, and a fork copies every block."""

    declaration = Declaration([Group("full", BLOCK_TOKENS)], reuses="nothing", forks=True)

    def __init__(self, limits):
        self.unused = list(range(limits.num_blocks))
        self.blocks = {}
        self.pending = []

    def admit(self, request):
        self.blocks[request.id] = []
        return 0

    def extend(self, request, end):
        blocks = self.blocks[request.id]
        missing = -(-end // BLOCK_TOKENS) - len(blocks)
        if missing > len(self.unused):
            return False
        blocks += [self.unused.pop() for _ in range(missing)]
        return True

    def fork(self, parent, child):
        # One fork a step, so that no copy reads what another writes.
        if self.pending or len(self.blocks[parent.id]) > len(self.unused):
            return False
        self.blocks[child.id] = [self.unused.pop() for _ in self.blocks[parent.id]]
        self.pending = list(zip(self.blocks[parent.id], self.blocks[child.id], strict=True))
        return True

    def copies(self):
        pending, self.pending = self.pending, []
        return pending

    def free(self, request, ending):
        self.unused += self.blocks.pop(request.id)

    def tables(self, request):
        return [self.blocks[request.id]]

    def free_blocks(self):
        return len(self.unused)


class Leaks(Manager):
    def free(self, request, ending):
        del self.blocks[request.id]


class Raises(Manager):
    def admit(self, request):
        if len(self.blocks) == 2:
            raise KeyError(request.id)
        return super().admit(request)


class Aborts(Manager):
    def fork(self, parent, child):
        os.abort()


class Hangs(Manager):
    def fork(self, parent, child):
        time.sleep(1000)


def map_slots(block_table, token_rows, positions, page_tokens):
    pages = block_table[token_rows.clip(0), np.where(token_rows < 0, 0, positions // page_tokens)]
    slots = pages.astype(np.int64) * page_tokens + positions % page_tokens
    return np.where(token_rows < 0, -1, slots)


def map_slots_to_page_starts(block_table, token_rows, positions, page_tokens):
    return map_slots(block_table, token_rows, positions - positions % page_tokens, page_tokens)


class Wiring:
    def __init__(self, num_blocks, max_requests):
        self.caches = [np.zeros((num_blocks, BLOCK_TOKENS), np.int32)]

    def places(self, step, row, positions):
        return np.array(step.blocks[row])[positions // BLOCK_TOKENS], positions % BLOCK_TOKENS

    def write(self, step):
        for row, _ in enumerate(zip(step.requests, step.table_rows, step.seq_lens, strict=True)):
            tokens = slice(*step.query_start_loc[row : row + 2])
            self.caches[0][self.places(step, row, step.positions[tokens])] = step.stamps[tokens]

    def read(self, step, row, positions):
        return self.caches[0][self.places(step, row, positions)]


class ReadsTheFirstToken(Wiring):
    def read(self, step, row, positions):
        return super().read(step, row, positions * 0)
