"""Finds the blocks of statements in C++ that clang-format has laid out."""

import re
from dataclasses import dataclass

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
# What stands before the brace of a function, a lambda, a loop or a branch. A braced value has no
# such space, and a class has a name there.
_BEFORE_BLOCK = re.compile(
    r"(?:[)\]]|\b(?:const|noexcept|override|else|do|try)|\)\s*->[^;{}()]+)\s+$"
)
_LONGEST_HEAD = 200


@dataclass(frozen=True)
class Block:
    """The text between two braces, as offsets into its file."""

    begin: int
    end: int


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: found[0] if found[0][0] == '"' else " ", text)


def _masked(text: str) -> str:
    """With the same offsets, and no bracket left in a comment or a string."""
    return _COMMENT_OR_STRING.sub(lambda found: " " * len(found[0]), text)


def is_balanced(text: str) -> bool:
    expected: list[str] = []
    for bracket in re.findall(r"[][(){}]|/\*|\*/|\"", _masked(text)):
        if bracket in ("(", "[", "{"):
            expected.append({"(": ")", "[": "]", "{": "}"}[bracket])
        elif not expected or expected.pop() != bracket:
            return False
    return not expected


def statement_blocks(text: str) -> list[Block]:
    """Each comes before those around it. The body of a switch is none: its labels cannot repeat."""
    code = _masked(text)
    blocks = []
    opened = []
    for brace in re.finditer("[{}]", code):
        if brace[0] == "{":
            opened.append(brace.start())
            continue
        at = opened.pop()
        is_switch = re.match(r"\s*case\b", code[at + 1 : brace.start()])
        if _BEFORE_BLOCK.search(code[max(at - _LONGEST_HEAD, 0) : at]) and not is_switch:
            blocks.append(Block(at + 1, brace.start()))
    return blocks
