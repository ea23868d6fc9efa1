"""What a kernel was lowered to, and the folder that keeps it for other processes."""

import contextlib
import functools
import hashlib
import os
import re
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

from kvproof import _core

# Raise it when the same source is lowered to other text.
FORMAT = 1
WRITE = re.compile(r'"tt\.(?:store|atomic_\w+)"\(.*?!tt\.ptr<(\w+)')
POINTER_CAST = re.compile(r'"tt\.(?:bitcast|ptr_to_int)"\(.*?!tt\.ptr<(\w+)')


class Lowered:
    def __init__(self, text: str) -> None:
        self.text = text
        """Triton's IR, in MLIR's generic form."""

    @functools.cached_property
    def kernel(self) -> _core.TritonKernel:
        return _core.TritonKernel(self.text)

    @functools.cached_property
    def stores_integers(self) -> bool:
        return any(kind[0] == "i" for kind in WRITE.findall(self.text))

    @functools.cached_property
    def written_integer_bits(self) -> set[int]:
        """The widths of the integer tensors that it may write, also through a cast pointer."""
        kinds = WRITE.findall(self.text) + POINTER_CAST.findall(self.text)
        return {max(int(kind[1:]), 8) for kind in kinds if kind[0] == "i"}


def stored(folder: str, key: str, lower: Callable[[], str]) -> Lowered:
    """`key` holds all that the text depends on. A folder that cannot be written only costs time."""
    file = Path(folder, "kvproof", hashlib.sha256(f"{FORMAT} {key}".encode()).hexdigest())
    # zlib's checksum shows an entry that is damaged or cut short.
    with contextlib.suppress(OSError, zlib.error):
        return Lowered(zlib.decompress(file.read_bytes()).decode())
    text = lower()
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as draft:
            draft.write(zlib.compress(text.encode()))
        os.replace(draft.name, file)
    return Lowered(text)
