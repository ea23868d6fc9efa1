"""Writes a failure as a pytest that needs no kvproof."""

import ast
import os
import re
from pathlib import Path
from types import ModuleType

from kvproof._subjects.running import printable
from kvproof._reproducers.source import Import, ModuleSource, NoSource, SubjectSource, bound_names, global_names

FIRST_LINE = "# A failure that kvproof found. This test needs no kvproof.\n"


def harness_statements(module: str, wanted: set[str]) -> list[str]:
    """What a module of ours has under those names, and what that needs from our other modules."""
    source = ModuleSource.of_module(module)
    statements = []
    for node in source.needed_for(wanted):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("kvproof"):
            statements += harness_statements(str(node.module), bound_names(node))
        else:
            statements.append(source.text(node))
    return list(dict.fromkeys(statements))


def joined(statements: list[str]) -> str:
    text = ""
    for before, statement in zip(["", *statements], statements, strict=False):
        are_imports = all(one.startswith(("import ", "from ")) for one in (before, statement))
        text += ("" if not before else "\n" if are_imports else "\n\n\n") + statement
    return text


def without_names(source: str, taken: set[str]) -> str:
    """Renames our definitions where the subject has its own of that name."""
    ours = [node for node in ast.parse(source).body if not isinstance(node, Import)]
    for name in set().union(*map(bound_names, ours)) & taken:
        source = re.sub(rf"(?<![\w.]){name}\b", f"{name}_of_test", source)
    return source


def reproducer_text(failure: str, subject: object, harness: ModuleType, test: str) -> str:
    theirs = joined(list(dict.fromkeys(SubjectSource(subject).statements)))
    if re.search(r"^\s*(import|from) kvproof\b", theirs, re.MULTILINE):
        raise NoSource("the subject uses kvproof")
    ours = harness_statements(harness.__name__, global_names(test))
    ours.sort(key=lambda statement: not statement.startswith(("import ", "from ")))
    # Triton reads this when it is imported.
    interprets = os.environ.get("TRITON_INTERPRET") == "1"
    return "".join(
        [
            f"{FIRST_LINE}#\n",
            *(f"# {line}\n" for line in printable(failure).splitlines()),
            "from __future__ import annotations\n\n",
            'import os\n\nos.environ.setdefault("TRITON_INTERPRET", "1")\n\n' * interprets,
            f"{theirs}\n\n# The rest sets up the input and compares the result.\n\n",
            without_names(f"{joined(ours)}\n\n\n{test}", bound_names(ast.parse(theirs))),
        ]
    )


def write_reproducer(
    path: str | os.PathLike[str], failure: str, subject: object, harness: ModuleType, test: str
) -> str:
    """Returns a line for the report, as nothing here may hide the failure itself."""
    file = Path(path)
    try:
        if file.exists() and not file.read_text("utf-8", "replace").startswith(FIRST_LINE):
            return f"\n  no reproducer: {printable(str(file))} exists, and is not an earlier one"
        text = reproducer_text(failure, subject, harness, test)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    except (NoSource, OSError, SyntaxError) as error:
        return f"\n  no reproducer: {printable(str(error))}"
    return f"\n  reproducer: {printable(str(file))}"
