"""Known limits, which a user accepts without a change to any test."""

import re
from typing import NamedTuple

OVERFLOW = "TRITON-2"
FORM = re.compile(r"(\w+)\s+(TRITON-[1-6])(?:\s+(\d[\d,_]*))?\s*(?:#.*)?")


class Limit(NamedTuple):
    kernel: str
    rule: str
    rows: int | None = None
    """Of an overflow: a pool of this size is safe. None if no size was found that is."""

    def __str__(self) -> str:
        return f"{self.kernel} {self.rule}" + ("" if self.rows is None else f" {self.rows}")

    def covers(self, found: "Limit") -> bool:
        if (self.kernel, self.rule) != (found.kernel, found.rule):
            return False
        return self.rows is None or (found.rows is not None and found.rows >= self.rows)


def limit_of(line: str) -> Limit:
    parts = FORM.fullmatch(line.strip())
    if parts is None:
        raise ValueError(
            f"{line!r} is no limit to accept; write a kernel's name and a rule from TRITON-1 to "
            f"TRITON-6, as in 'store_kv {OVERFLOW} 4194304'"
        )
    kernel, rule, rows = parts.groups()
    if rows is not None and rule != OVERFLOW:
        raise ValueError(f"{line!r}: only {OVERFLOW} takes a number of rows")
    return Limit(kernel, rule, None if rows is None else int(re.sub("[,_]", "", rows)))
