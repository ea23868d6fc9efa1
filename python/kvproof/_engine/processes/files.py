"""Keeps what an engine shares through files and mappings from outliving one history."""

import contextlib
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MAP_NORESERVE = 0x4000
MADV_POPULATE_WRITE = 23
SHARED_MEMORY = "/dev/shm/"
_UsualMap = mmap.mmap
_maps: dict[tuple[int, int, int], Any] = {}


class _PrivateMap(_UsualMap):
    """The ranks that map one file get one mapping, and each fork gets a copy of it."""

    def __new__(
        cls, file: int, length: int, flags: int = mmap.MAP_SHARED, *rest: Any, **more: Any
    ) -> Any:
        if file < 0 or "access" in more:
            private = flags & ~mmap.MAP_SHARED | mmap.MAP_PRIVATE if file < 0 else flags
            return super().__new__(cls, file, length, private, *rest, **more)
        key = (os.fstat(file).st_ino, length, more.get("offset", 0))
        if key not in _maps:
            # A mapping holds its file, so no other gets that number.
            _maps[key] = super().__new__(
                cls, file, length, mmap.MAP_PRIVATE | MAP_NORESERVE, *rest, **more
            )
        return _maps[key]

    def madvise(self, option: int, *place: int) -> None:
        if option not in (mmap.MADV_DONTFORK, MADV_POPULATE_WRITE):
            super().madvise(option, *place)


def keep_private(folder: Path) -> None:
    """For the rest of this process, which goes into that new folder."""
    os.chdir(tempfile.mkdtemp(dir=folder))
    shared = tempfile.mkdtemp(dir=folder) + "/"

    def moved(use: Any) -> Any:
        def used(path: Any, *arguments: Any, **options: Any) -> Any:
            if isinstance(path, str) and path.startswith(SHARED_MEMORY):
                path = shared + path.removeprefix(SHARED_MEMORY)
            return use(path, *arguments, **options)

        return used

    vars(os).update(open=moved(os.open), unlink=moved(os.unlink))
    vars(mmap)["mmap"] = _PrivateMap


@contextlib.contextmanager
def in_a_copy_of_this_folder() -> Iterator[None]:
    usual = Path.cwd()
    with tempfile.TemporaryDirectory(dir=usual.parent) as folder:
        shutil.copytree(usual, folder, dirs_exist_ok=True)
        os.chdir(folder)
        try:
            yield
        finally:
            os.chdir(usual)
