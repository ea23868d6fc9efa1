"""A sound manager for each thing that a declaration can add."""

import dataclasses

from block_manager import BlockManager, Sequence

from kvproof.managers import Copy, Declaration, Group


def declared(base, **fields):
    return dataclasses.replace(base.declaration, **fields)


class Chained(BlockManager):
    """Its keys are built as most engines' are, from the parent's."""

    def __init__(self, num_blocks, link):
        super().__init__(num_blocks, 4)
        self.link = link

    def key(self, sequence, tokens, count):
        keys = vars(sequence).setdefault("keys", [sequence.namespace])
        del keys[count:]
        for at in range(len(keys), count + 1):
            keys.append(self.link(keys[-1], tuple(tokens[4 * at - 4 : 4 * at])))
        return "key", keys[count]


class Plain:
    """The five methods, and `commit`."""

    declaration = Declaration(
        [Group("full", 4)], null_block=0, reuses="computed_tokens", draft_tokens=2, salts=True,
        adapters=True, aborts_executing=True,
    )  # fmt: skip

    def __init__(self, limits):
        self.names = {}
        self.manager = Chained(limits.num_blocks, self.link)

    def link(self, parent, tokens):
        return self.names.setdefault((parent, tokens), len(self.names))

    def root(self, request):
        return request.salt, request.adapter

    def keyed(self, request):
        return request.tokens

    def admit(self, request):
        return self.manager.open(request.id, self.keyed(request)[:-1], self.root(request))

    def extend(self, request, end):
        return self.manager.grow(request.id, end)

    def commit(self, request):
        self.manager.seal(request.id, self.keyed(request)[: request.computed_tokens])

    def free(self, request, ending):
        self.manager.close(request.id)

    def blocks(self, request):
        return self.manager.sequences[request.id].blocks

    def tables(self, request):
        return [self.blocks(request)]

    def free_blocks(self):
        return len(self.manager.unused)

    def copies(self):
        copies, self.manager.pending_copies = self.manager.pending_copies, []
        return copies


class Window(Plain):
    """It caches nothing, and schedules ahead."""

    declaration = Declaration(
        [Group("window", 4, window_tokens=6)], null_block=0, draft_tokens=2, overlaps=True
    )

    def commit(self, request):
        pass

    def settled(self, request):
        return request.computed_tokens

    def extend(self, request, end):
        blocks = self.blocks(request)
        for at in range(max(self.settled(request) - 5, 0) // 4):
            if blocks[at]:
                self.manager.release(blocks[at])
                blocks[at] = 0
        return super().extend(request, end)

    def free(self, request, ending):
        self.blocks(request)[:] = filter(None, self.blocks(request))
        super().free(request, ending)


class Images(Plain):
    declaration = declared(Plain, images=True)

    def mark(self, image):
        return image.id, image.position

    def keyed(self, request):
        tokens = list(request.tokens)
        for image in request.images:
            tokens[image.position] = (tokens[image.position], self.mark(image))
        return tokens


class Rewinds(Plain):
    declaration = declared(Plain, rewinds=True)

    def rewind(self, request, kept):
        sequence = self.manager.sequences.get(request.id)
        if sequence is None:
            return 0
        count = self.blocks_kept(min(kept, request.computed_tokens, len(request.tokens) - 1))
        while len(sequence.blocks) > count:
            self.manager.release(sequence.blocks.pop())
        sequence.sealed = min(sequence.sealed, count)
        return min(4 * count, kept, request.computed_tokens, len(request.tokens) - 1)

    def blocks_kept(self, tokens):
        return tokens // 4


class Drafter(Plain):
    """The drafter's layers use the same block ids, and a key has the token after its block."""

    declaration = Declaration(
        [Group("full", 4), Group("full", 4, pool=1, drafter=True, name="drafter")],
        null_block=0, draft_tokens=3, hold_back_tokens=4,
    )  # fmt: skip
    lookahead = 2

    def keyed(self, request):
        return list(zip(request.tokens, [*request.tokens[1:], None], strict=True))

    def extend(self, request, end):
        return super().extend(request, end + self.lookahead)

    def tables(self, request):
        return super().tables(request) * 2

    def free_blocks(self):
        return [super().free_blocks()] * 2


class OwnBlock(Plain):
    """Each request also has one block of a second pool."""

    def __init__(self, limits):
        super().__init__(limits)
        self.second = BlockManager(limits.num_blocks, 1)

    def admit(self, request):
        self.second.sequences[request.id] = Sequence(())
        return super().admit(request)

    def extend(self, request, end):
        return self.second.grow(request.id, 1) and super().extend(request, end)

    def own(self, request):
        return self.second.sequences[request.id].blocks

    def tables(self, request):
        return [self.blocks(request), self.own(request)]

    def free(self, request, ending):
        self.second.close(request.id)
        super().free(request, ending)

    def free_blocks(self):
        return super().free_blocks(), len(self.second.unused)


class Pooled(OwnBlock):
    declaration = Declaration(
        [Group("pooled", 4, entry_tokens=4), Group("ring", entry_tokens=4, ring_tokens=5, pool=1)],
        null_block=0, reuses="computed_tokens", draft_tokens=2, forks=True,
    )  # fmt: skip

    def fork(self, parent, child):
        if self.manager.pending_copies or not self.second.unused:
            return False
        if not self.manager.clone(parent.id, child.id, parent.computed_tokens):
            return False
        self.second.sequences[child.id] = Sequence((), [self.second.allocate()])
        self.copy_ring(parent, child)
        return True

    def copy_ring(self, parent, child):
        self.manager.pending_copies.append(Copy(*self.own(parent), *self.own(child), pool=1))


class Checkpoints(OwnBlock):
    """It keeps the state of a step that ends with a block, if there is room."""

    declaration = Declaration(
        [Group("full", 4), Group("ssm", pool=1)],
        null_block=0, reuses="checkpoints", chunk_alignment=4, reads_first_state=True,
    )  # fmt: skip

    def __init__(self, limits):
        super().__init__(limits)
        self.sources, self.kept = {}, []

    def admit(self, request):
        hit = super().admit(request)
        while hit and tuple(request.tokens[:hit]) not in self.second.block_of:
            self.manager.release(self.blocks(request).pop())
            hit -= 4
        self.manager.sequences[request.id].sealed = hit // 4
        if hit:
            source = self.second.block_of[tuple(request.tokens[:hit])]
            self.sources[request.id] = self.second.share(source)
        return hit

    def states(self, request, group, end):
        (own,) = self.own(request)
        if request.computed_tokens == 0:
            self.start_afresh(own)
        return self.sources.get(request.id, own), own

    def start_afresh(self, block):
        self.manager.pending_copies.append(Copy(None, block, pool=1))

    def unpin(self, request):
        if request.id in self.sources:
            self.second.release(self.sources.pop(request.id))

    def commit(self, request):
        self.unpin(request)
        super().commit(request)
        key = tuple(request.tokens[: request.computed_tokens])
        self.kept = []
        if len(key) % 4 == 0 and key not in self.second.block_of and self.second.unused:
            block = self.second.allocate()
            self.manager.pending_copies.append(Copy(*self.own(request), block, pool=1))
            self.second.block_of[key], self.second.key_of[block] = block, key
            self.second.release(block)
            self.kept = [len(key)]

    def checkpoints(self, request):
        return self.kept

    def free(self, request, ending):
        self.unpin(request)
        super().free(request, ending)


class Priorities(Plain):
    """A scheduler that caches blocks as it allocates them, and preempts the least urgent."""

    declaration = Declaration([Group("full", 4)], null_block=0)
    CHUNK = 9

    def __init__(self, limits):
        super().__init__(limits)
        self.waiting, self.running = [], []

    def add(self, request):
        self.waiting.append(request)

    def place(self, request, start, rows):
        end = min(len(request.tokens), start + self.CHUNK)
        if self.extend(request, end):
            self.manager.seal(request.id, request.tokens[:end])
            rows[request.id] = (request.id, start, end)
        return request.id in rows

    def take_back(self, victim, rows):
        """The blocks that its row would have written must leave the cache."""
        _, start, _ = rows.pop(victim.id)
        for block in self.blocks(victim)[start // 4 :]:
            self.manager.block_of.pop(self.manager.key_of.pop(block, None), None)

    def schedule(self):
        rows, preempted = {}, []
        for request in list(self.running):
            while request in self.running and not self.place(
                request, request.computed_tokens, rows
            ):
                victim = max(self.running, key=lambda one: (one.priority, one.id))
                if victim.id in rows:
                    self.take_back(victim, rows)
                self.running.remove(victim)
                self.manager.close(victim.id)
                preempted.append(victim)
        self.waiting += preempted
        self.waiting.sort(key=lambda one: (one.priority, one.id))
        while self.waiting and not preempted:
            request = self.waiting[0]
            hit = self.admit(request)
            fits = len(request.tokens) - hit <= 4 * len(self.manager.unused)
            if not (fits and self.place(request, hit, rows)):
                self.manager.close(request.id)
                break
            self.running.append(self.waiting.pop(0))
        return rows.values(), [request.id for request in preempted]

    def commit(self, request):
        pass

    def free(self, request, ending):
        if request in self.running:
            super().free(request, ending)
        (self.running if request in self.running else self.waiting).remove(request)


class SchedulesAhead(Plain):
    """A scheduler that plans each step as though all drafts in flight were right."""

    declaration = declared(Plain, overlaps=True)

    def __init__(self, limits):
        super().__init__(limits)
        self.requests, self.longest = {}, limits.max_model_len

    def add(self, request):
        self.requests[request.id] = request

    def schedule(self):
        rows, preempted = [], []
        for id, request in self.requests.items():
            is_running = id in self.manager.sequences
            if not is_running and (preempted or any(other < id for other in self.starved())):
                continue
            start = (
                request.computed_tokens + request.in_flight_tokens
                if is_running
                else self.admit(request)
            )
            end = min(max(len(request.tokens), start + 1) + len(request.drafts), self.longest)
            if end > start and self.extend(request, end):
                rows.append((id, start, end))
            elif end > start and (not is_running or id == max(self.manager.sequences)):
                self.manager.close(id)
                preempted += [id] * is_running
        return rows, preempted

    def starved(self):
        return [id for id in self.requests if id not in self.manager.sequences]

    def free(self, request, ending):
        del self.requests[request.id]
        if request.id in self.manager.sequences:
            super().free(request, ending)
