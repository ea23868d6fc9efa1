"""The rest of the GPU runner: sampling, drafts, and states of particular models."""

import types

import torch

from . import batches
from .vllm_runner import DRAFTS, GPU, VOCABULARY, Step
from .vllm_support import addressed_pool, addresses_of, engine, recipe


class Sampling(Step):
    """It has a row of logits for each request's last token and for each of its drafts."""

    def __init__(self, draw):
        super().__init__(draw)
        self.spans = self.logits()
        self.scores = draw.floats(self.spans.total, VOCABULARY)
        self.owners = batches.bounded(
            draw, 0, self.capacity - 1, self.spans.total, dtype=torch.int64
        )
        places = draw.ints([place for count in self.spans.counts for place in range(count)])
        self.places = draw.assume(
            places, least=0, most=DRAFTS, where=lambda cell, i: cell(places, i) <= i
        )

    def setting(self):
        return self.draw.floats(self.capacity).abs() + 0.1

    def prompt_and_longer(self):
        prompts = self.draw.ints(self.draw.numbers(1, self.most_tokens - 20, self.capacity))
        longer = prompts + self.draw.ints(self.draw.numbers(0, 20, self.capacity))
        self.draw.assume(prompts, least=1)
        return prompts, self.draw.assume(
            longer, most=self.most_tokens, where=lambda cell, i: cell(longer, i) >= cell(prompts, i)
        )


@recipe
def temperature(draw):
    step = Sampling(draw)
    engine(f"{GPU}.sample.gumbel").apply_temperature(step.scores, step.owners, step.setting())


@recipe
def min_p(draw):
    step = Sampling(draw)
    engine(f"{GPU}.sample.min_p").apply_min_p(step.scores, step.owners, step.setting() / 8)


@recipe
def penalties(draw):
    step = Sampling(draw)
    engine(f"{GPU}.sample.penalties").apply_penalties(
        step.scores, step.owners, step.token_ids(step.spans.total), step.places, step.setting(),
        step.setting(), step.setting(),
        step.per_row(-(2**31), 2**31 - 1, batches.ceil_div(VOCABULARY, 32)),
        step.per_row(0, step.most_tokens, VOCABULARY),
    )  # fmt: skip


@recipe
def count_tokens(draw):
    step = Sampling(draw)
    engine(f"{GPU}.sample.penalties").bincount(
        step.rows, step.all_token_ids(), *step.prompt_and_longer(),
        step.ints(step.capacity, batches.ceil_div(VOCABULARY, 32)),
        step.ints(step.capacity, VOCABULARY), step.most_tokens,
    )  # fmt: skip


@recipe
def bad_words(draw):
    step = Sampling(draw)
    bounds = draw.ints(
        [batches.running_totals(draw.numbers(1, 3, 2)) for _ in range(step.capacity)]
    )
    engine(f"{GPU}.sample.bad_words").apply_bad_words(
        step.scores, step.owners, step.token_ids(step.capacity, 6),
        draw.assume(bounds, least=0, most=6, rising=(1, 3)), step.per_row(0, 2),
        step.all_token_ids(), *step.prompt_and_longer(), step.token_ids(step.spans.total),
        step.places, 2,
    )  # fmt: skip


@recipe
def grammar_masks(draw):
    """Its pool is the logits: with `large`, those of 1,024 requests with 15 drafts each."""
    requests, places, vocabulary = (1024, 16, 248320) if draw.large else (4, 3, VOCABULARY)
    spans = batches.ragged(draw, counts=draw.numbers(places - 1, places, requests))
    scores, words = draw.pool(spans.total, vocabulary), batches.ceil_div(vocabulary, 32)
    kernel = engine(f"{GPU}.structured_outputs")._apply_grammar_bitmask_kernel
    kernel[6, batches.ceil_div(vocabulary, 8192)](
        scores[: spans.total], vocabulary, batches.distinct_rows(draw, requests * places, 6),
        spans.starts, batches.bounded(draw, -(2**31), 2**31 - 1, 6, words), words, vocabulary,
        MASK_STRIDE=places,
    )  # fmt: skip


@recipe
def prompt_logprob_targets(draw):
    """The step leaves a token spare, as it does for a prompt."""
    step = Step(draw)
    engine(f"{GPU}.sample.prompt_logprob").get_prompt_logprobs_token_ids(
        step.queries.total, step.starts, step.rows, step.computed(spare=1), step.all_token_ids()
    )


@recipe
def flatten_sampled(draw):
    step = Sampling(draw)
    engine(f"{GPU}.spec_decode.rejection_sampler")._flatten_sampled_kernel[(step.requests,)](
        step.ints(step.spans.total, dtype=torch.int64),
        step.token_ids(step.requests, DRAFTS + 1, dtype=torch.int64), DRAFTS + 1,
        step.counts_below(step.spans, 0), step.spans.starts,
    )  # fmt: skip


@recipe
def gather_drafts(draw):
    step = Sampling(draw)
    tokens = step.queries.total
    engine(f"{GPU}.spec_decode.rejection_sampler").gather_draft_sampled(
        step.token_ids(tokens), step.positions(),
        batches.distinct_rows(draw, tokens, step.spans.total, dtype=torch.int64), step.owners,
        step.places, step.per_row(1, step.most_tokens),
    )  # fmt: skip


@recipe
def drafter_inputs(draw):
    step = Sampling(draw)
    tokens = step.queries.total
    target = types.SimpleNamespace(
        num_reqs=step.requests,
        input_ids=step.token_ids(tokens),
        positions=step.positions(),
        idx_mapping=step.rows,
        query_start_loc=step.starts,
        seq_lens=batches.sequence_lengths(draw, step.queries, step.most_tokens),
    )
    engine(f"{GPU}.spec_decode.target_dependent_ar.speculator").prepare_prefill_inputs(
        step.ints(step.capacity, dtype=torch.int64), step.ints(1, dtype=torch.int64),
        engine(f"{GPU}.input_batch").InputBuffers(step.capacity, tokens, "cuda"), target,
        step.counts_below(step.spans, 0), step.counts_below(step.spans, 0, fewer=1),
        step.token_ids(step.capacity, 1, dtype=torch.int64), step.token_ids(step.capacity),
        step.capacity,
    )  # fmt: skip


@recipe
def multimodal_positions(draw):
    step, axes = Step(draw), 3
    out = step.ints(axes, step.queries.total + 1, dtype=torch.int64)
    engine(f"{GPU}.mm.rope")._prepare_rope_positions_kernel[(step.requests,)](
        out, out.stride(0), step.per_row(0, step.most_tokens, axes, step.most_tokens),
        axes * step.most_tokens, step.most_tokens, step.per_row(-20, 20), step.rows, step.starts,
        step.per_row(1, step.most_tokens), step.positions(), BLOCK_SIZE=1024, NUM_DIMS=axes,
    )  # fmt: skip


@recipe
def record_accepted(draw):
    step, hybrid = Step(draw, pad=-1), engine(f"{GPU}.model_states.mamba_hybrid")
    accepted, sampled = step.ints(step.capacity), step.counts_below(step.logits(), 0)
    hybrid._fill_num_accepted_kernel[(step.requests,)](step.rows, accepted, 2)
    hybrid._scatter_num_accepted_kernel[(step.requests,)](step.rows, sampled, accepted)


@recipe
def advance_state_columns(draw):
    step = Step(draw, pad=-1)
    engine("v1.worker.mamba_utils").preprocess_mamba_align_fused_kernel[(1,)](
        step.rows, step.per_row(-1, 7), step.per_row(0, step.most_tokens), step.starts,
        step.per_row(1, DRAFTS + 1), step.ints(step.capacity), step.ints(step.capacity),
        step.requests, BLOCK_SIZE=256, MAMBA_BLOCK_SIZE=16,
    )  # fmt: skip


@recipe
def zero_new_blocks(draw):
    layers = [addressed_pool(draw, 8, 24) for _ in range(2)]
    words = draw.assume(draw.ints([24, 24], torch.int64), as_is=True)
    blocks = batches.distinct_rows(draw, len(layers[0]), 3, first=1, dtype=torch.int64)
    engine("v1.worker.utils")._zero_kv_blocks_kernel[3, 2, 1](
        addresses_of(draw, *layers), words, words, blocks, BLOCK_SIZE=32
    )
