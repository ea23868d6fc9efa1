"""The cards that an engine can be made to believe in. The figures are from their data sheets."""

from typing import NamedTuple

GIB = 2**30


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]
    memory_bytes: int
    compute_units: int
    shared_memory_bytes: int
    amd_architecture: str = ""


CARDS = {
    "h100": Card("NVIDIA H100 80GB HBM3", (9, 0), 80 * GIB, 132, 227 * 1024),
    "b200": Card("NVIDIA B200", (10, 0), 180 * GIB, 148, 227 * 1024),
    "mi300x": Card("AMD Instinct MI300X", (9, 4), 192 * GIB, 304, 64 * 1024, "gfx942"),
}
