"""Puts many mutants into one source, of which the environment chooses one at run time."""

import re
from collections import defaultdict
from collections.abc import Mapping

from mutation.blocks import Block
from mutation.mutants import Mutant

VARIABLE = "KVPROOF_MUTANT"

# For every translation unit. Mutants are numbered from 1.
SWITCH_HEADER = f"""#include <cstdlib>
[[gnu::visibility("hidden")]] inline const int kvproof_mutant =
    std::getenv("{VARIABLE}") ? std::atoi(std::getenv("{VARIABLE}")) : 0;
#define {VARIABLE} (__builtin_is_constant_evaluated() ? 0 : kvproof_mutant)
"""

_TAG = re.compile(r"\bmutant-(\d+):")


def with_mutants(file: str, text: str, mutants: Mapping[int, Mutant]) -> str:
    """Each block that has mutants becomes a choice between itself and a changed copy for each."""
    by_block: dict[Block, list[int]] = defaultdict(list)
    for number, mutant in mutants.items():
        if mutant.file == file:
            by_block[mutant.block].append(number)
    insertions = []
    for block, numbers in by_block.items():
        is_unchanged = " && ".join(f"{VARIABLE} != {number}" for number in numbers)
        # The original comes first, so that it decides a return type and a copy takes the blame.
        insertions.append((block.begin, f" if (__builtin_expect({is_unchanged}, 1)) {{"))
        copies = [
            (f" else if ({VARIABLE} == {number})" if number != numbers[-1] else " else")
            + f' {{\n#line 1 "mutant-{number}"\n{mutants[number].body}\n}}'
            for number in numbers
        ]
        line = text.count("\n", 0, block.end) + 1
        insertions.append((block.end, f'}}{"".join(copies)}\n#line {line} "{file}"\n'))
    for at, inserted in sorted(insertions, reverse=True):
        text = text[:at] + inserted + text[at:]
    # It would inline every copy of a callee into every copy of its caller.
    return text.replace("[[gnu::flatten]]", "")


def blamed_mutants(diagnostics: str) -> dict[int, str]:
    """The mutants that g++ rejects, each with its first error."""
    blamed: dict[int, str] = {}
    instantiated_by = None
    for line in diagnostics.splitlines():
        tag = _TAG.match(line)
        if re.search(r": (In|At) ", line):
            instantiated_by = None
        elif re.search(r":   (recursively )?required ", line):
            instantiated_by = instantiated_by or tag
        elif " error: " in line:
            if culprit := tag or instantiated_by:
                blamed.setdefault(int(culprit[1]), line.partition(" error: ")[2])
            elif blamed:
                break  # The parser has lost its way, and would blame sound mutants from here on.
    return blamed
