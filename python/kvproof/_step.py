"""`check_step`."""

import warnings
from collections.abc import Mapping
from typing import Any

from kvproof import _core
from kvproof._outcomes import Failure, Finding, Report
from kvproof._subjects.devices import to_numpy


def shape_values_and_word(key: str, value: Any) -> tuple[tuple[int, ...], list[int], str]:
    try:
        array = to_numpy(value)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None
    if array.dtype.kind == "U" and array.ndim == 0:
        return (0,), [], str(array)
    if array.dtype.kind == "b" and array.ndim == 0:
        return (), [int(array)], ""
    if array.size and (array.dtype.kind not in "iu" or array.max() >= 2**63):
        raise ValueError(f"{key}: expected integers that fit int64, found {array.dtype.name}")
    return array.shape, array.ravel().tolist(), ""


def check_step(*, groups: Mapping[str, Mapping[str, Any]] | None = None, **arrays: Any) -> Report:
    """Checks the tables and slots of one step of a live server, and raises `Failure`.

    The keywords are the keys of a dump (docs/inspecting.md), such as `seq_lens`,
    `query_start_loc`, `block_table`, `slots`, `cache_shape`, `ranks` or `state_mode="align"`.
    Several groups go in `groups`, by name. What is only suspect gives a `RuntimeWarning`, or with
    `strict=True` a `Failure`.
    """
    __tracebackhide__ = True
    for name, group in (groups or {}).items():
        arrays.update({f"{name}.{key}": value for key, value in group.items()})
    given = {key: value for key, value in arrays.items() if value is not None}
    text, found, is_suspect = _core.inspect(
        {key: shape_values_and_word(key, value) for key, value in given.items()}
    )
    findings = [Finding(*fields) for fields in found]
    if findings:
        raise Failure(text.rstrip(), findings[0].invariant, findings)
    if is_suspect:
        warnings.warn(text.rstrip(), RuntimeWarning, stacklevel=2)
    return Report(text.rstrip())
