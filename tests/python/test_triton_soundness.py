"""Random kernels, on inputs so few that the executor can try them all. The prover must agree.

KVPROOF_KERNELS sets how many of each kind there are.
"""

import itertools
import linecache
import os
import random

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

import kvproof  # noqa: E402
from kvproof._triton.prove import proofs_of  # noqa: E402

KERNELS = int(os.environ.get("KVPROOF_KERNELS", 40))
MARGIN = 2**14
FACTS = {
    "range": ({"least": -1, "most": 2}, lambda cells: True),
    "distinct": ({"least": 0, "most": 3, "distinct": True}, lambda cells: len(set(cells)) == 3),
    "rising": (
        {"least": 0, "most": 5, "rising": (1, 2)},
        lambda cells: all(1 <= b - a <= 2 for a, b in itertools.pairwise(cells)),
    ),
}


class Writer:
    """Of a kernel's body, in which `x` and `y` are single integers and `v` has lanes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lanes = self.random.choice([4, 4, 128])
        self.names = ["x", "y", "tl.program_id(0)"]

    def number(self, depth=2):
        pick = self.random.choice
        if depth == 0 or self.random.random() < 0.2:
            return pick(self.names)
        a, b = self.number(depth - 1), self.number(depth - 1)
        small = self.random.randint(1, 7)
        return pick(
            [
                f"({a} {pick('+-+-*&|^')} {b})",
                f"({a} {pick(['+', '-', '*', '//', '%', '&', '<<', '>>'])} {small})",
                f"tl.{pick(['minimum', 'maximum'])}({a}, {b})",
                f"tl.where({self.test(depth - 1)}, {a}, {b})",
                f"tl.load(cells + tl.abs({a}) % 3)",
                f"tl.load(cells + {a}, mask=({a} >= 0) & ({a} < 3), other={small})",
                f"(({a}).to(tl.int8) * {small * 9} // 16).to(tl.int32)",
                f"tl.{pick(['sum', 'max', 'min'])}(tl.where(lanes < {a}, v, {small}) % 5)",
            ]
        )

    def test(self, depth=1):
        sign = self.random.choice(["<", "<=", "==", "!=", ">"])
        return f"({self.number(depth)} {sign} {self.number(0)} + {self.random.randint(0, 2)})"

    def statements(self, depth):
        return [line for _ in range(self.random.randint(1, 2)) for line in self.statement(depth)]

    def nested(self, depth, *names):
        self.names += names
        lines = self.statements(depth - 1)
        del self.names[len(self.names) - len(names) :]
        return [f"    {line}" for line in lines]

    def statement(self, depth):
        pick = self.random.choice
        kind = self.random.randrange(11 if depth else 6)
        name, counter = pick("xy"), f"i{depth}"
        if kind < 2:
            return [f"{name} = {self.number()} % 64"]
        if kind < 4:
            return [f"{name} += {pick(['1', '-2', self.number(1) + ' % 3'])}"]
        if kind == 4:
            scan = f"tl.cumsum(v & 1, 0, reverse={pick([True, False])})"
            return [f"v = {pick([f'v + {self.number(1)} % 3', scan, f'{self.lanes - 1} - v'])}"]
        if kind == 5:
            return [
                pick(
                    [
                        f"{name} -= 1",
                        f"tl.store(own + tl.program_id(0), {name} % 3)",
                        f"{name} = tl.load(own + tl.program_id(0))",
                    ]
                )
            ]
        if kind < 8:
            return [f"if {self.test()}:", *self.nested(depth), "else:", *self.nested(depth)]
        end = pick(["3", "9", "70", f"{self.number(1)} % 8"])
        if kind < 10:
            return [
                f"for {counter} in range(0, {end}, {pick('112')}):",
                *self.nested(depth, counter),
            ]
        other = pick(["", f" & {self.test(0)}"])
        return [
            f"w{depth} = x * 0",
            f"while (w{depth} < {end}){other}:",
            *self.nested(depth, f"w{depth}"),
            f"    w{depth} += {pick(['1', '1 + (y & 1)'])}",
        ]

    def kernel(self, last_line):
        body = [
            f"lanes = tl.arange(0, {self.lanes})",
            "x, y, v = tl.load(cells + tl.program_id(0)), tl.load(cells + 2), lanes",
            *self.statements(2),
            *([f"if {self.test()}:", "    return"] if self.random.random() < 0.2 else []),
            last_line.format(
                number=self.number(), test=self.test(), lanes=self.random.choice(["v", "lanes"])
            ),
        ]
        source = "def kernel(cells, own, pool, out):\n" + "".join(f"    {line}\n" for line in body)
        file = f"<kernel {hash(source)}>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        scope = {"tl": tl, "__name__": __name__}
        exec(compile(source, file, "exec"), scope)
        return triton.jit(scope["kernel"]), source


class Trial:
    def __init__(self, seed, last_line):
        writer = Writer(seed)
        self.kernel, self.source = writer.kernel(last_line)
        self.facts, allows = FACTS[writer.random.choice(list(FACTS))]
        values = range(self.facts["least"], self.facts["most"] + 1)
        self.contents = [
            torch.tensor(cells, dtype=torch.int32)
            for cells in itertools.product(values, repeat=3)
            if allows(cells)
        ]
        self.noise = torch.rand(2 * MARGIN)

    def launch(self, cells, own, size):
        self.kernel[(2,)](cells, own, self.noise.clone()[:size], self.noise.clone())

    def fails(self, size):
        with kvproof.run_triton():
            try:
                for cells in self.contents:
                    self.launch(cells, torch.zeros(2, dtype=torch.int32), size)
            except kvproof.Failure:
                return True
        return False

    def status(self, size):
        cells = kvproof.assume(torch.empty(3, dtype=torch.int32, device="meta"), **self.facts)
        own = kvproof.assume(torch.zeros(2, dtype=torch.int32), least=0, most=0)
        (proof,) = proofs_of(lambda: self.launch(cells, own, size), 2)
        wrong = "proved" if self.fails(size) else "refuted"
        assert proof.status != wrong, f"{self.facts}, {size}\n{self.source}\n{proof.text}"
        return proof.status


def assert_many_are_decided(statuses):
    assert statuses.count("proved") > len(statuses) / 5, statuses
    assert statuses.count("refuted") > len(statuses) / 5, statuses


def test_a_load_is_proved_in_no_tensor_that_it_leaves():
    address = f"pool + {MARGIN} + {{number}} + {{lanes}}"
    load = f"tl.store(out + tl.program_id(0), tl.sum(tl.load({address})))"
    statuses = []
    for seed in range(KERNELS):
        trial = Trial(seed, load)
        fits, too_small = 2 * MARGIN, 1
        while fits - too_small > 1:
            middle = (fits + too_small) // 2
            fits, too_small = (fits, middle) if trial.fails(middle) else (middle, too_small)
        statuses += [trial.status(fits), trial.status(too_small)]
    assert_many_are_decided(statuses)


def test_stores_that_race_are_not_proved():
    value = "tl.load(pool + tl.program_id(0) * 128 + lanes)"
    store = f"tl.store(out + {MARGIN} + {{number}} % 16 * 128 + {{lanes}}, {value}, mask={{test}})"
    assert_many_are_decided([Trial(-seed, store).status(256) for seed in range(1, KERNELS + 1)])
