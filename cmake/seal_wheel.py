"""Copies into a wheel the libraries that it needs, under private names, and their licences.

auditwheel renames a library's file but not its symbols, and the loader prefers the symbols of any
library that was loaded with RTLD_GLOBAL. The system's libstdc++ often is, and would be mixed with
ours. Here every symbol gets a private name too.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SUFFIX = ".kvproof"
# PEP 599 has these limits.
PLATFORM = "manylinux_2_17_x86_64"
NEWEST = {"GLIBC": (2, 17), "GCC": (4, 8, 0)}
PREFACE = """\
This wheel holds the libraries below, and the folder of each has its licence. Those in kvproof.libs/
are changed only in the names of their files and symbols. Z3 and nanobind, with its robin-map, come
from PyPI. The others come from conda-forge, whose recipes at https://github.com/conda-forge name
their sources. That of libstdc++ is at https://ftp.gnu.org/gnu/gcc/.
"""
# A process must have only one of each.
SYSTEM = re.compile(r"(ld-linux-x86-64|lib(c|dl|gcc_s|m|pthread|rt|util))\.so")


def run(*command: str | Path, **variables: str) -> str:
    environment = os.environ | variables
    return subprocess.check_output(command, text=True, env=environment)


def libraries_of(module: Path, search_path: str) -> dict[str, Path]:
    """All that it loads, by soname, but for the system's own."""
    found = re.findall(r"(\S+) => (\S+)", run("ldd", module, LD_LIBRARY_PATH=search_path))
    return {name: Path(path).resolve(strict=True) for name, path in found if not SYSTEM.match(name)}


def symbols_of(file: Path) -> set[str]:
    rows = [line.split() for line in run("nm", "-DP", "--defined-only", file).splitlines()]
    # The absolute ones name versions.
    return {name.partition("@")[0] for name, kind, *_ in rows if kind != "A"}


def bundle(module: Path, libraries: dict[str, Path], folder: Path, scratch: Path) -> None:
    folder.mkdir()
    copies = [folder / (name + SUFFIX) for name in libraries]
    for copy, library in zip(copies, libraries.values(), strict=True):
        run("strip", "--strip-unneeded", "-o", copy, library)
        run("patchelf", "--set-soname", copy.name, copy)

    files = [module, *copies]
    symbols = {name for file in files for name in symbols_of(file)} - {"PyInit__core"}
    renames = scratch / "renames"
    renames.write_text("".join(f"{name} {name}{SUFFIX}\n" for name in sorted(symbols)))
    for file in files:
        needed = libraries.keys() & run("patchelf", "--print-needed", file).split()
        for name in sorted(needed):
            run("patchelf", "--replace-needed", name, name + SUFFIX, file)
        way = os.path.relpath(folder, file.parent)
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{way}", file)
        run("patchelf", "--rename-dynamic-symbols", renames, file)
        check_age(file)


def check_age(file: Path) -> None:
    """auditwheel cannot, since it takes our own libstdc++ for the system's."""
    needs = run("objdump", "--private-headers", file).partition("Version References:")[2]
    for library, version in re.findall(r" (GLIBC|GCC)_([\d.]+)$", needs, re.MULTILINE):
        if tuple(map(int, version.split("."))) > NEWEST[library]:
            sys.exit(f"kvproof: {file.name} needs {library}_{version}, which {PLATFORM} lacks")


def conda_licence(file: Path) -> tuple[str, list[Path]]:
    """The licence of the package that has this file, and the files with its text."""
    for prefix in file.parents:
        records = [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]
        for record in records:
            if str(file.relative_to(prefix)) not in record["files"]:
                continue
            texts = [*Path(record["extracted_package_dir"]).glob("info/licenses/*")]
            texts += [prefix / f for f in record["files"] if f.startswith("share/licenses/")]
            if texts and record["license"].startswith("GPL-3.0"):
                # GCC's packages have only their exception to it. The linker's has the text.
                [linker] = [r for r in records if r["name"] == "ld_impl_linux-64"]
                texts.append(Path(linker["extracted_package_dir"], "info/licenses/COPYING3"))
            if texts:
                return record["license"], texts
    sys.exit(f"kvproof: found no licence for {file}")


def copy_licence(file: Path, folder: Path) -> str:
    """From a licence's own file, a header's comment or a conda package. Returns what to list."""
    folder.mkdir(parents=True)
    comments = re.findall(r"(?s)/\*.*?\*/", file.read_text()) if ".h" in file.suffix else []
    for comment in comments:
        if "Permission is hereby granted" in comment:
            (folder / "LICENSE").write_text(comment + "\n")
            return "MIT"
    licence, texts = ("see its text", [file]) if file.name == "LICENSE" else conda_licence(file)
    for text in texts:
        shutil.copy(text, folder)
    return licence


def add_licences(parts: dict[str, Path], folder: Path) -> None:
    lines = [PREFACE]
    for name, file in sorted(parts.items()):
        lines.append(f"{name}: {copy_licence(file.resolve(strict=True), folder / name)}")
    (folder / "README").write_text("\n".join(lines) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("out", type=Path, help="the folder for the new wheel")
    parser.add_argument("--libraries", required=True, help="folders, as in LD_LIBRARY_PATH")
    parser.add_argument(
        "--part",
        action="append",
        default=[],
        metavar="NAME=FILE",
        help="a library that is compiled in, and a file that leads to its licence",
    )
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        run(sys.executable, "-m", "wheel", "unpack", "--dest", scratch, flags.wheel)
        [tree] = scratch.iterdir()
        [module] = tree.glob("kvproof/_core*.so")
        [metadata] = tree.glob("*.dist-info")
        run("patchelf", "--remove-rpath", module)
        libraries = libraries_of(module, flags.libraries)
        bundle(module, libraries, tree / "kvproof.libs", scratch)
        parts = {name.partition(".so")[0]: file for name, file in libraries.items()}
        parts |= {name: Path(file) for name, file in (part.split("=", 1) for part in flags.part)}
        add_licences(parts, metadata / "licenses/bundled")
        tags = metadata / "WHEEL"
        tags.write_text(tags.read_text().replace("-linux_x86_64", f"-{PLATFORM}"))
        flags.out.mkdir(exist_ok=True)
        run(sys.executable, "-m", "wheel", "pack", "--dest-dir", flags.out, tree)


if __name__ == "__main__":
    main()
