"""The time and memory of `check_manager` at scale, on a manager that needs next to none."""

import multiprocessing
import resource
import time
from array import array

import kvproof
from kvproof.managers import Declaration, Group, Limits, Request

BLOCK_TOKENS = 16
# The size, and the megabytes that docs/figures.md allows it.
SIZES = {
    "context_tokens": (2**20, 100),
    "live_requests": (4096, 200),
    "pool_blocks": (2_000_000, 400),
}


class InTurn:
    """Hands out every block before it uses one again, and caches nothing."""

    declaration = Declaration([Group("full", BLOCK_TOKENS)], reuses="nothing")

    def __init__(self, limits: Limits) -> None:
        self.unused = range(limits.num_blocks)
        self.freed = array("i")
        self.blocks: dict[int, list[int]] = {}

    def admit(self, request: Request) -> int:
        self.blocks[request.id] = []
        return 0

    def extend(self, request: Request, end: int) -> bool:
        blocks = self.blocks[request.id]
        missing = -(-end // BLOCK_TOKENS) - len(blocks)
        if missing > self.free_blocks():
            return False
        new, self.unused = self.unused[:missing], self.unused[missing:]
        blocks += [*new, *(self.freed.pop() for _ in range(missing - len(new)))]
        return True

    def free(self, request: Request, ending: str) -> None:
        self.freed.extend(self.blocks.pop(request.id))

    def tables(self, request: Request) -> list[list[int]]:
        return [self.blocks[request.id]]

    def free_blocks(self) -> int:
        return len(self.unused) + len(self.freed)


def measure(option: str) -> str:
    size, budget = SIZES[option]
    before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
    kvproof.check_manager(InTurn, operations=0, **{option: size})  # type: ignore[arg-type]
    megabytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024
    took = time.perf_counter() - start
    return f"{option}={size}: {took:.1f} s, {megabytes} MB of a budget of {budget}"


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(*pool.map(measure, SIZES, chunksize=1), sep="\n")
