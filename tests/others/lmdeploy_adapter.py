"""LMDeploy's paging scheduler, called as its engine's `InputsMakerAsync` calls it."""

import numpy as np
from lmdeploy.pytorch.config import CacheConfig, SchedulerConfig
from lmdeploy.pytorch.messages import MessageStatus, SequenceMeta, UpdateTokenMode
from lmdeploy.pytorch.paging import Scheduler
from lmdeploy.pytorch.strategies.ar.sequence import ARSequenceStrategy

from kvproof.managers import Declaration, Group

# LMDeploy's own are 64 and 16. With 1, no prompt would get a block ahead of its first decode.
BLOCK_TOKENS, PREALLOCATED_TOKENS = 4, 2


class Lmdeploy:
    def __init__(self, limits, prefix_caching=False, window_tokens=0):
        kind = "window" if window_tokens else "full"
        self.declaration = Declaration(
            [Group(kind, BLOCK_TOKENS, window_tokens=window_tokens)],
            null_block=0,
            # A block that decoding fills is published only when the sequence next gets a block.
            reuses="finished_prompts" if prefix_caching else "nothing",
            adapters=True,
            not_checked=["the engine's loop, which schedules one step ahead"],
        )
        batch = min(limits.max_requests, limits.max_step_tokens)
        self.chunk_tokens = limits.max_step_tokens
        cache = CacheConfig(
            batch, BLOCK_TOKENS, 0, limits.num_blocks, window_size=window_tokens or -1,
            max_prefill_token_num=self.chunk_tokens, enable_prefix_caching=prefix_caching,
            num_reserved_gpu_blocks=1,
        )  # fmt: skip
        meta = SequenceMeta(BLOCK_TOKENS, ARSequenceStrategy())
        self.scheduler = Scheduler(SchedulerConfig(batch, limits.max_model_len), cache, meta)
        self.sequences, self.decoding, self.preempted = {}, [], []
        self.chunked = None  # The one long prompt that is under way.
        self.turn = 0

    def add(self, request):
        name = None if request.adapter is None else str(request.adapter)
        session = self.scheduler.add_session(request.id)
        self.sequences[request.id] = session.add_sequence(np.array(request.tokens), None, name)

    def schedule(self):
        self.turn += 1
        self.preempted = []
        turns = [self.prefill, self.next_chunk, self.decode] * 2
        batch = next(filter(None, (turn() for turn in turns[self.turn % 3 :][:3])), [])
        ends = [seq.kv_token_limit or seq.num_all_ids for seq in batch]
        rows = [(s.session_id, s.num_history_ids, end) for s, end in zip(batch, ends, strict=True)]
        return rows, self.preempted

    def prefill(self):
        if self.preempted:
            return []  # kvproof takes no request back in the step that preempts it.
        batch = self.scheduler.schedule(True, PREALLOCATED_TOKENS, self.chunked is None).running
        self.scheduler.activate_seqs(batch)
        self.chunked = next((seq for seq in batch if seq.kv_token_limit), self.chunked)
        self.decoding += [seq for seq in batch if seq is not self.chunked]
        return batch

    def next_chunk(self):
        if (seq := self.chunked) is None:
            return []
        is_last = seq.num_token_ids <= self.chunk_tokens
        reserve = self.scheduler.reserve_long_context_chunk
        if not reserve(seq, self.chunk_tokens, PREALLOCATED_TOKENS, is_last):
            return []
        if is_last:
            self.chunked = None
            self.decoding.append(seq)
        return [seq]

    def decode(self):
        if self.decoding:
            self.scheduler.schedule_running(self.decoding, 1, PREALLOCATED_TOKENS)
        self.preempted += [s.session_id for s in self.decoding if s.status != MessageStatus.RUNNING]
        self.decoding = [seq for seq in self.decoding if seq.status == MessageStatus.RUNNING]
        return self.decoding

    def commit(self, request):
        seq = self.sequences[request.id]
        if seq is self.chunked:
            seq.set_step(request.computed_tokens)
        else:
            seq.update_token_ids(np.array(request.tokens[-1:]), mode=UpdateTokenMode.DECODE)

    def free(self, request, ending):
        seq = self.sequences.pop(request.id)
        self.scheduler.end_session(request.id)
        self.decoding = [other for other in self.decoding if other is not seq]
        self.chunked = None if self.chunked is seq else self.chunked

    def drop(self, request):
        self.free(request, "aborted")

    def tables(self, request):
        seq = self.sequences[request.id]
        dropped = [0] * (seq.num_ignored_history // BLOCK_TOKENS)
        return [dropped + self.scheduler.get_block_tables([seq])[0].tolist()]

    def free_blocks(self):
        """The trie and waiting sequences give theirs up on demand."""
        manager = self.scheduler.block_manager
        counts = manager.allocator.get_ref_count(slice(None)).copy()
        for seq in self.scheduler.waiting:
            np.subtract.at(counts, seq.logical_blocks.get_real_blocks(), 1)
        nodes = list(self.scheduler.block_trie._roots.values())
        for node in nodes:
            nodes += node.children.values()
        np.subtract.at(counts, [node.block_id for node in nodes if node.block_id >= 0], 1)
        return manager.num_gpu_blocks - 1 - int(np.count_nonzero(counts))
