"""Builds one `kvproof` with a whole sample of mutants, from the commands of a finished build."""

import hashlib
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mutation.mutants import FOLDERS, Mutant, files_in_scope
from mutation.schemata import SWITCH_HEADER, blamed_mutants, with_mutants

# A mutant that runs off the end of a function must stop there, and not be optimized away.
_FLAGS = ["-w", "-fdiagnostics-plain-output", "-ftemplate-backtrace-limit=0", "-fsanitize=return"]
_FLAGS += ["-fsanitize-undefined-trap-on-error"]
# The checker's files that run the inline functions of the executor and of device memory.
_CALLS_SUBJECT = re.compile(r"\blaunch\(|\bexecutor_\b")


class MutationError(Exception):
    """Something failed that says nothing about a mutant."""


@dataclass(frozen=True)
class _Unit:
    command: list[str]
    source: Path
    output: Path


def _files_of(source: Path) -> list[Path]:
    """Those that a unity source includes, or else the source itself."""
    if source.parent.name != "Unity":
        return [source]
    return [Path(file) for file in re.findall(r'#include "(.*)"', source.read_text())]


def _unity(command: list[str], files: list[Path], stem: Path, role: str) -> _Unit:
    source = stem.with_suffix(f".{role}.cc")
    source.write_text("".join(f'#include "{file}"\n' for file in files))
    return _Unit(command, source, source.with_suffix(".o"))


class Workshop:
    """A folder with mutated copies of impl/ and kernels/, which hide the originals."""

    def __init__(self, root: Path, build: Path, folder: Path, jobs: int) -> None:
        self._root, self._build, self._folder, self._jobs = root, build, folder, jobs
        self._sources = {file: (root / file).read_text() for file in files_in_scope(root)}
        for name in FOLDERS:
            shutil.rmtree(folder / name, ignore_errors=True)
            shutil.copytree(root / name, folder / name)
        (folder / "switch.h").write_text(SWITCH_HEADER)
        self._subject: list[_Unit] = []
        self._callers: list[_Unit] = []
        self._judges: list[_Unit] = []
        (folder / "objects").mkdir(exist_ok=True)
        for entry in json.loads((build / "compile_commands.json").read_text()):
            self._add_unit(Path(entry["file"]), shlex.split(entry["command"]))

    def _add_unit(self, source: Path, command: list[str]) -> None:
        at = command.index("-o")
        compiler, target = command[:at], Path(command[at + 1])
        if source.suffix not in (".cc", ".cxx") or "faults" in target.parts:
            return
        flags = ["-iquote", str(self._folder), "-include", str(self._folder / "switch.h"), *_FLAGS]
        output = self._folder / "objects" / "-".join(target.parts)
        if target.parts[0] in FOLDERS:
            # It may be a unity source, which includes others by their whole paths.
            copy = self._folder / target.parts[0] / source.name
            copy.write_text(source.read_text().replace(f"{self._root}/", ""))
            self._subject.append(_Unit([*compiler, *flags], copy, output))
        elif target.parts[0] == "properties":
            files = _files_of(source)
            callers = [file for file in files if _CALLS_SUBJECT.search(file.read_text())]
            if callers:
                # The rest of a unity source judges, so it must not see the mutated headers.
                rest = [file for file in files if file not in callers]
                self._callers.append(_unity([*compiler, *flags], callers, output, "callers"))
                self._judges.append(_unity(compiler, rest, output, "judges"))

    def _write(self, mutants: Mapping[int, Mutant]) -> None:
        for file, text in self._sources.items():
            (self._folder / file).write_text(with_mutants(file, text, mutants))

    def _run(self, command: list[str]) -> str:
        """What it complains of, if it fails."""
        done = subprocess.run(command, cwd=self._build, capture_output=True, text=True, check=False)
        return (done.stderr or f"{command[0]} was killed") if done.returncode != 0 else ""

    def _rejected(self, mutants: Mapping[int, Mutant]) -> dict[int, str]:
        """An error hides those in the templates that its function calls, so this takes rounds."""
        rejected: dict[int, str] = {}
        for unit in self._subject:
            while True:
                self._write({key: one for key, one in mutants.items() if key not in rejected})
                errors = self._run([*unit.command, "-fsyntax-only", str(unit.source)])
                if not errors:
                    break
                blamed = blamed_mutants(errors)
                if not blamed:
                    raise MutationError(f"no mutant is to blame for this:\n{errors[:4000]}")
                rejected |= blamed
                print(f"{len(rejected)} of {len(mutants)} do not compile", file=sys.stderr)
        return rejected

    def first_that_compile(self, mutants: list[Mutant], count: int) -> list[Mutant]:
        """The compiler's verdicts are kept for as long as the sources stay the same."""
        files = sorted(file for name in FOLDERS for file in (self._root / name).iterdir())
        digest = hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:16]
        kept = self._folder / f"errors-{digest}.json"
        errors: dict[str, str | None] = json.loads(kept.read_text()) if kept.exists() else {}
        sample: list[Mutant] = []
        for at, mutant in enumerate(mutants):
            if len(sample) == count:
                break
            if mutant.name not in errors:
                batch = dict(enumerate(mutants[at : at + 3 * (count - len(sample)) + 50], 1))
                rejected = self._rejected(batch)
                errors |= {one.name: rejected.get(number) for number, one in batch.items()}
                kept.write_text(json.dumps(errors, indent=0))
            if errors[mutant.name] is None:
                sample.append(mutant)
        return sample

    def build(self, mutants: Mapping[int, Mutant]) -> Path:
        """Compiles the subject and the units that call it. The rest comes from the first build."""
        self._write(mutants)
        units = self._subject + self._callers + self._judges
        cache = ["ccache"] if shutil.which("ccache") else []
        commands = [
            [*cache, *unit.command, "-c", str(unit.source), "-o", str(unit.output)]
            for unit in units
        ]
        with ThreadPoolExecutor(self._jobs) as pool:
            errors = "".join(pool.map(self._run, commands))
        program = self._folder / "kvproof"
        errors = errors or self._run(self._link_command([unit.output for unit in units], program))
        if errors:
            raise MutationError(f"the mutants do not build:\n{errors[:4000]}")
        return program

    def _link_command(self, objects: list[Path], program: Path) -> list[str]:
        listing = ["ninja", "-t", "commands", "-s", "kvproof"]
        line = subprocess.check_output(listing, cwd=self._build, text=True)
        linker, *arguments = [word for word in shlex.split(line) if word not in (":", "&&")]
        arguments[arguments.index("-o") + 1] = str(program)
        # First, so that the linker takes these and leaves their originals in the archives.
        return [linker, *map(str, objects), *arguments]
