"""Writes a failure as a pytest that needs no kvproof, if that test then fails in the same way."""

import ast
import builtins
import os
import shlex
import site
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from kvproof._reproducers.source import Copies, ModuleSource, NoSource, global_names, is_kvproof
from kvproof._reproducers.subject import SubjectSource
from kvproof._reproducers.trial import CRASH, Expectation, Outcome, outcome_of
from kvproof._subjects.running import printable

FIRST_LINE = "# A failure that kvproof found. This test needs no kvproof.\n"


def source_folders() -> list[str]:
    """The folders of `sys.path` from which code that is not installed has been imported."""
    homes: set[Path] = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and not is_kvproof(name) and name != "__main__":
            depth = name.count(".") + file.endswith("__init__.py")
            homes.update(Path(file).absolute().parents[depth : depth + 1])
    installed = [os.path.dirname(os.__file__), *site.getsitepackages(), site.getusersitepackages()]
    return [
        str(folder)
        for folder in dict.fromkeys(Path(entry).absolute() for entry in sys.path)
        if folder in homes and not any(map(folder.is_relative_to, installed))
    ]


def preamble(interprets_triton: bool) -> str:
    text = "from __future__ import annotations\n\n"
    if folders := source_folders():
        lines = "".join(f"    {folder!r},\n" for folder in folders)
        text += f"import sys\n\nsys.path += [\n{lines}]\n\n"
    # Triton reads this when it is imported.
    if interprets_triton or os.environ.get("TRITON_INTERPRET") == "1":
        text += 'import os\n\nos.environ.setdefault("TRITON_INTERPRET", "1")\n\n'
    return text


def enclosed_test(harness: ModuleType, test: str, name: str) -> str:
    """Inside a function, the names of the harness cannot clash with those of the subject."""
    copies = Copies()
    copies.add(ModuleSource(vars(harness)), global_names(test))
    source = f"{copies.text()}\n\n\n{test.rstrip()}"
    # The subject's module may have its own `any` or `max`, such as numpy's.
    needed = sorted(n for n in global_names(source) if hasattr(builtins, n) and n[0] != "_")
    names = textwrap.fill(", ".join(needed), 90, initial_indent="    ", subsequent_indent="    ")
    body = textwrap.indent(f"from builtins import (\n{names}\n)\n{source}\n\nreturn {name}", "    ")
    return (
        'def make_test():\n    """Sets up the input, calls SUBJECT and compares the result."""\n'
        f"{body}\n\n\n{name} = make_test()\n"
    )


def doubt_about(outcome: Outcome, plain_globals: list[tuple[str | None, str, str]]) -> str:
    text = f"in a new process without kvproof, the test {outcome}"
    changes = [
        f"\n    the global `{name}` is {here[:60]} here, but {there[:60]} there"
        for (_, name, here), there in zip(plain_globals, outcome.globals, strict=False)
        if here != there
    ]
    if changes or not outcome.is_loaded:
        return text + "".join(changes[:5])
    return f"{text}\n    the failure may depend on earlier calls, or on a global set at run time"


def write_reproducer(
    path: str | os.PathLike[str],
    failure: str,
    subject: object,
    harness: ModuleType,
    test: str,
    *,
    rule: str | None = None,
    trouble: str | None = None,
    timeout: float | None = None,
    launcher: Sequence[str] = (),
    interprets_triton: bool = False,
    is_executors: bool = False,
) -> str:
    """Returns the lines to add to the report, as nothing here may hide the failure itself.

    Args:
        test: Source that ends in a test function. It may use `SUBJECT` and the names of `harness`.
        rule: The rule that the test must break.
        trouble: For KERNEL-3 and WIRE-3: "hang", "crash", or the name of the exception's class.
        timeout: Seconds after which the subject counted as hanging.
        launcher: The command under which the failure shows, such as compute-sanitizer's.
        interprets_triton: Whether a Triton kernel would have no GPU to run on.
        is_executors: Whether the executor found it. It may then show as any crash or wrong output.
    """
    file = Path(path)
    name = [node.name for node in ast.parse(test).body if isinstance(node, ast.FunctionDef)][-1]
    expected = Expectation(None if is_executors else rule, trouble, timeout)
    try:
        if file.exists() and not file.read_text("utf-8", "replace").startswith(FIRST_LINE):
            return f"\n  no reproducer: {printable(str(file))} exists, and is not an earlier one"
        source = SubjectSource(subject)
        comment = "".join(f"# {line}\n" for line in printable(failure).splitlines())
        text = (
            f"{FIRST_LINE}#\n{comment}{preamble(interprets_triton)}"
            f"{source.copies.text()}\n\n\n{enclosed_test(harness, test, name)}"
        )
        plain_globals = source.plain_globals()
        names = [one[:2] for one in plain_globals]
        outcome = outcome_of(text, name, file.parent, expected, names, launcher)
        if is_executors and not (outcome.trouble in (None, CRASH) and outcome.meets(expected)):
            why = f"only kvproof's executor sees this; without it, the test {outcome}"
            return f"\n  no reproducer: {printable(why)}"
        if not outcome.meets(expected):
            return f"\n  no reproducer: {printable(doubt_about(outcome, plain_globals))}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8")
    except Exception as error:
        kind = "" if isinstance(error, NoSource | OSError) else f"{type(error).__name__}: "
        return f"\n  no reproducer: {kind}{printable(str(error))}"
    how = f", to be run under {shlex.join(launcher)}" if launcher else ""
    return f"\n  reproducer: {printable(f'{file}{how}')}"
