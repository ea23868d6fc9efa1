"""A cache group's wiring under test: blocks of 64 tokens, served by kernels with pages of 16."""

import numpy as np

import kvproof

BLOCK_TOKENS, PAGE_TOKENS, MAX_MODEL_LEN = 64, 16, 4096
PAGES = BLOCK_TOKENS // PAGE_TOKENS


class Group:
    def __init__(self, num_blocks, max_requests):
        self.caches = [np.zeros((num_blocks * PAGES, PAGE_TOKENS), np.int32)]
        self.table = np.zeros((max_requests, MAX_MODEL_LEN // PAGE_TOKENS), np.int32)

    def pages(self, blocks):
        return (np.array(blocks)[:, None] * PAGES + np.arange(PAGES)).ravel()

    def places(self, table_row, positions):
        return self.table[table_row, positions // PAGE_TOKENS], positions % PAGE_TOKENS

    def write(self, step):
        for row, table_row in enumerate(step.table_rows):
            pages = self.pages(step.blocks[row])
            self.table[table_row, : len(pages)] = pages
            tokens = slice(*step.query_start_loc[row : row + 2])
            self.caches[0][self.places(table_row, step.positions[tokens])] = step.stamps[tokens]

    def read(self, step, row, positions):
        return self.caches[0][self.places(step.table_rows[row], positions)]

    # Optional: with this, histories have forks and hits that end inside a block.
    def copy(self, source, destination):
        self.caches[0][self.pages([destination])] = self.caches[0][self.pages([source])]

    # Optional: all that attention reads, by the length that it would be given.
    def attended(self, step, row):
        return self.read(step, row, np.arange(step.seq_lens[row]))


def test_wiring():
    kvproof.check_pipeline(
        Group, block_tokens=BLOCK_TOKENS, max_model_len=MAX_MODEL_LEN, draft_tokens=3
    )
