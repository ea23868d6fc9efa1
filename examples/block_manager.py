"""A small cache manager with a prefix cache and forks. docs/your-manager.md adapts it."""

from dataclasses import dataclass, field


@dataclass
class Sequence:
    namespace: tuple
    blocks: list = field(default_factory=list)
    sealed: int = 0


class BlockManager:
    def __init__(self, num_blocks, block_size):
        self.block_size = block_size
        self.references = [0] * num_blocks
        self.unused = dict.fromkeys(range(1, num_blocks))  # The least recently used first.
        self.block_of = {}
        self.key_of = {}
        self.sequences = {}
        self.pending_copies = []
        self.log = []

    def key(self, sequence, tokens, count):
        return sequence.namespace, tuple(tokens[: count * self.block_size])

    def share(self, block):
        self.unused.pop(block, None)
        self.references[block] += 1
        return block

    def release(self, block):
        self.references[block] -= 1
        if self.references[block] == 0:
            self.unused[block] = None

    def allocate(self):
        block = self.share(next(iter(self.unused)))
        if key := self.key_of.pop(block, None):
            del self.block_of[key]
            self.log.append(("evicted", key))
        return block

    def open(self, name, tokens, namespace):
        """Returns how many of the tokens are cached."""
        self.sequences[name] = sequence = Sequence(namespace)
        while (sequence.sealed + 1) * self.block_size <= len(tokens):
            block = self.block_of.get(self.key(sequence, tokens, sequence.sealed + 1))
            if block is None:
                break
            sequence.blocks.append(self.share(block))
            sequence.sealed += 1
        return sequence.sealed * self.block_size

    def grow(self, name, length):
        blocks = self.sequences[name].blocks
        missing = -(-length // self.block_size) - len(blocks)
        if missing > len(self.unused):
            return False
        blocks += [self.allocate() for _ in range(missing)]
        return True

    def seal(self, name, tokens):
        """Caches the whole blocks among these tokens, which have been computed."""
        sequence = self.sequences[name]
        for count in range(sequence.sealed + 1, len(tokens) // self.block_size + 1):
            key, block = self.key(sequence, tokens, count), sequence.blocks[count - 1]
            if key not in self.block_of:
                self.block_of[key], self.key_of[block] = block, key
                self.log.append(("cached", key))
            sequence.sealed = count

    def clone(self, name, new_name, length):
        old = self.sequences[name]
        whole, rest = divmod(length, self.block_size)
        if rest and not self.unused:
            return False
        blocks = [self.share(block) for block in old.blocks[:whole]]
        if rest:
            blocks.append(self.allocate())
            self.pending_copies.append((old.blocks[whole], blocks[-1]))
        self.sequences[new_name] = Sequence(old.namespace, blocks, old.sealed)
        return True

    def close(self, name):
        for block in reversed(self.sequences.pop(name).blocks):
            self.release(block)
