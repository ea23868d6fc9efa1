"""`check_step`."""

from collections.abc import Mapping
from typing import Any

from kvproof import _core
from kvproof._outcomes import Failure, Finding, Report
from kvproof._subjects.devices import to_numpy


def shape_and_values(key: str, value: Any) -> tuple[tuple[int, ...], list[int]]:
    try:
        array = to_numpy(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if array.size and (array.dtype.kind not in "iu" or array.max() >= 2**63):
        raise ValueError(f"{key}: expected integers that fit int64, found {array.dtype.name}")
    return array.shape, array.ravel().tolist()


def check_step(*, groups: Mapping[str, Mapping[str, Any]] | None = None, **arrays: Any) -> Report:
    """Checks the tables and slots of one step of a live server, and raises `Failure`.

    The keywords are the keys of a dump (docs/inspecting.md). A step has `seq_lens`,
    `query_start_loc`, `max_model_len`, `null_block` and `pad_slot`. A group has `block_table` or
    `block_table_shape`, `slots`, `cache_shape`, `page_tokens`, `entry_tokens`, `window_tokens`,
    `ring_tokens` and `tensor`. Several groups go in `groups`, by name.
    """
    __tracebackhide__ = True
    for name, group in (groups or {}).items():
        arrays.update({f"{name}.{key}": value for key, value in group.items()})
    text, found = _core.inspect(
        {key: shape_and_values(key, value) for key, value in arrays.items() if value is not None}
    )
    findings = [Finding(*fields) for fields in found]
    if findings:
        raise Failure(text.rstrip(), findings[0].invariant, findings)
    return Report(text.rstrip())
