"""An adapter with transfers: it keeps cached blocks on the host, and trades with another engine.

docs/manager-features.md explains the calls.
"""

from dataclasses import dataclass
from itertools import count

from block_manager import BlockManager

from kvproof.managers import Declaration, Group, Transfer

BLOCK = 4
HOST_BLOCKS = 24


@dataclass
class Job:
    """A transfer under way, and the blocks that it keeps from other use."""

    blocks: list
    host_blocks: list
    keys: list
    stores: bool = False


class HostTier:
    declaration = Declaration(
        [Group("full", BLOCK)],
        null_block=0, draft_tokens=2, aborts_executing=True,
        overlaps=True, transfers=True, transfers_fail=True, remote=True,
    )  # fmt: skip

    def __init__(self, limits):
        self.manager = BlockManager(limits.num_blocks, BLOCK)
        self.host = BlockManager(HOST_BLOCKS, BLOCK)
        self.ids = count()
        self.jobs = {}
        self.started = []
        self.load_of = {}  # By request. Each gets one try.

    def start(self, job, *sides, **more):
        self.jobs[id := next(self.ids)] = job
        self.started.append(Transfer(id, *sides, **more))
        return id

    def admit(self, request):
        if self.load_of.get(request.id) in self.jobs:
            return None
        hit = self.manager.open(request.id, request.tokens[:-1], ())
        if request.id in self.load_of or not self.load(request, hit // BLOCK):
            return hit
        self.manager.close(request.id)
        return None

    def load(self, request, first):
        """Starts to fetch the blocks after the hit. They enter the cache when they have landed."""
        last = min((len(request.tokens) - 1) // BLOCK, first + len(self.manager.unused))
        keys = [((), tuple(request.tokens[: (at + 1) * BLOCK])) for at in range(first, last)]
        remote = min(last, request.remote_tokens // BLOCK) - first
        stored = next(
            (at for at, key in enumerate(keys) if key not in self.host.block_of), len(keys)
        )
        if max(remote, stored) <= 0:
            return False
        keys = keys[: max(remote, stored)]
        blocks = [self.manager.allocate() for _ in keys]
        if remote > stored:
            self.load_of[request.id] = self.start(
                Job(blocks, [], keys), range(first, first + remote), blocks, "remote",
                request=request.id, tokens=request.remote_tokens,
            )  # fmt: skip
        else:
            sources = [self.host.share(self.host.block_of[key]) for key in keys]
            self.load_of[request.id] = self.start(
                Job(blocks, sources, keys), sources, blocks, "host"
            )
        return True

    def extend(self, request, end):
        return self.manager.grow(request.id, end)

    def commit(self, request):
        self.manager.seal(request.id, request.tokens[: request.computed_tokens])
        while self.manager.log:
            what, key = self.manager.log.pop(0)
            if what == "cached" and key in self.manager.block_of and self.host.unused:
                self.store(key)

    def store(self, key):
        blocks, targets = [self.manager.share(self.manager.block_of[key])], [self.host.allocate()]
        self.start(Job(blocks, targets, [key], stores=True), blocks, targets, 0, "host")

    def send(self, request):
        """Hands the prompt to another engine."""
        count = -(-request.prompt_tokens // BLOCK)
        blocks = [self.manager.share(block) for block in self.tables(request)[0][:count]]
        self.start(
            Job(blocks, [], []), blocks, range(count), 0, "remote",
            request=request.id, tokens=request.prompt_tokens,
        )  # fmt: skip

    def transfers(self):
        started, self.started = self.started, []
        return started

    def transferred(self, id, succeeded):
        job = self.jobs.pop(id)
        tier, blocks = (self.host, job.host_blocks) if job.stores else (self.manager, job.blocks)
        for key, block in zip(job.keys, blocks, strict=False):
            if succeeded and key not in tier.block_of:
                tier.block_of[key], tier.key_of[block] = block, key
        self.let_go(job)

    def let_go(self, job):
        for block in job.blocks:
            self.manager.release(block)
        for block in job.host_blocks:
            self.host.release(block)

    def free(self, request, ending):
        if ending == "finished" and request.priority == 1:
            self.send(request)
        self.manager.close(request.id)
        self.drop(request)

    def drop(self, request):
        self.load_of.pop(request.id, None)

    def tables(self, request):
        return [self.manager.sequences[request.id].blocks]

    def free_blocks(self):
        return len(self.manager.unused)

    def free_host_blocks(self):
        return len(self.host.unused)
