"""Every mutant that universalmutator makes of the code in scope, in the order that a seed gives."""

import contextlib
import hashlib
import io
import itertools
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from universalmutator.mutator import mutants_regexp

from mutation.blocks import Block, is_balanced, statement_blocks, without_comments

FOLDERS = ("impl", "kernels")
# The cpu backend and the manager's audit are part of the judge, and the rest is for GPUs.
_OUT_OF_SCOPE = ("impl/audit.cc", "kernels/cpu_*", "kernels/device.cc", "kernels/gpu_*")
_RULES = ["universal.rules", "c_like.rules", "cpp.rules"]


@dataclass(frozen=True)
class Mutant:
    file: str
    line: int
    repeat: int  # Among the file's lines with this text, from 1.
    before: str
    after: str
    block: Block  # The smallest one around the change,
    body: str  # and its text with the change.

    @property
    def name(self) -> str:
        """Unlike a line number, this outlives edits elsewhere in the file."""
        place = self.file if self.repeat == 1 else f"{self.file}#{self.repeat}"
        return f"{place}\n- {self.before}\n+ {self.after}"


def files_in_scope(root: Path) -> list[str]:
    return sorted(
        str(path.relative_to(root))
        for folder in FOLDERS
        for path in (root / folder).iterdir()
        if path.suffix in (".h", ".cc") and not any(map(path.match, _OUT_OF_SCOPE))
    )


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _lines_for_gpus(lines: list[str]) -> set[int]:
    """Every #if in scope asks for a GPU, and the cpu has no pragma to unroll a loop."""
    found = set()
    is_inside = False
    for number, line in enumerate(lines, 1):
        if line.startswith("#"):
            is_inside = line.startswith("#if")
        if is_inside or line.startswith("#") or line.strip() == "KVPROOF_UNROLL":
            found.add(number)
    return found


def _breaks_template(rule: re.Pattern[str], old: str, new: str) -> bool:
    """The rules take its brackets for comparisons. Real ones have spaces around them."""
    comparison = re.compile(r"\s[<>=!]+(?=\s)")
    return rule.pattern[-1] in "<>" and comparison.findall(old) == comparison.findall(new)


def _common_length(one: str, other: str) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _changed_span(old: str, new: str) -> tuple[int, int, str]:
    """The part of `old` that has changed, and what it has become."""
    head = _common_length(old, new)
    tail = _common_length(old[head:][::-1], new[head:][::-1])
    return head, len(old) - tail, new[head : len(new) - tail]


def mutants_of(file: str, text: str) -> Iterator[Mutant]:
    """Those inside a function's body, which alone can be switched at run time."""
    lines = text.splitlines(keepends=True)
    with contextlib.redirect_stdout(io.StringIO()):
        changes = mutants_regexp(lines, _RULES, ignorePatterns=[], ignoreStringOnly=True)
    blocks = statement_blocks(text)
    for_gpus = _lines_for_gpus(lines)
    plain = [_one_line(line) for line in lines]
    seen = {
        (number, re.sub(r"\s", "", without_comments(old))) for number, old in enumerate(lines, 1)
    }
    for number, new, _, (pattern, _) in changes:
        code = (number, re.sub(r"\s", "", without_comments(new)))
        if number in for_gpus or code in seen or plain[number - 1].startswith("//"):
            continue
        seen.add(code)
        if _breaks_template(pattern, lines[number - 1], new):
            continue
        start = sum(map(len, lines[: number - 1]))
        begin, end, replacement = _changed_span(lines[number - 1], new)
        begin, end = start + begin, start + end
        around = [one for one in blocks if one.begin <= begin and end <= one.end]
        if not around:
            continue
        block = around[0]
        body = text[block.begin : begin] + replacement + text[end : block.end]
        # The project's warnings reject a function that has lost its last return.
        lacks_result = len(around) == 1 and re.search(r"/\*return [^\n]*\*/\s*$", body)
        if is_balanced(body) and not lacks_result:
            repeat = plain[:number].count(plain[number - 1])
            yield Mutant(file, number, repeat, plain[number - 1], _one_line(new), block, body)


def shuffled_mutants(root: Path, seed: int) -> list[Mutant]:
    """Ordered by a hash, so that editing one line leaves the rest of a sample as it is."""
    every = [
        mutant
        for file in files_in_scope(root)
        for mutant in mutants_of(file, (root / file).read_text())
    ]
    return sorted(every, key=lambda one: hashlib.sha256(f"{seed} {one.name}".encode()).digest())
