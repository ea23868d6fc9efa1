"""Keeps the command's `--subject` in a worker. The command's own process never imports it."""

import os
from collections.abc import Mapping

from kvproof import _core
from kvproof._kernel.check import Kernel
from kvproof._manager.check import Manager
from kvproof._outcomes import Undecided
from kvproof._spelling import nearest
from kvproof._subjects.running import one_line
from kvproof._subjects.subject import Named, value_of
from kvproof._subjects.worker import Worker
from kvproof._wiring.check import Wiring

__all__ = ["Undecided", "hosted", "one_line"]


def require_known(names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            meant = nearest(name, known)
            hint = f'did you mean "{meant}"?' if meant else f"there are {', '.join(known)}"
            raise ValueError(f'--set: "{name}" is no setting of such a subject; {hint}')


def hosted(
    name: bytes, contract: str, is_wiring: bool, settings: Mapping[bytes, bytes]
) -> tuple[_core.Domain, Worker]:
    named = Named(os.fsdecode(name))
    values = {os.fsdecode(key): value_of(os.fsdecode(text)) for key, text in settings.items()}
    kind = Kernel if contract else Wiring if is_wiring else Manager
    require_known(list(values), kind.SETTINGS)
    subject = kind.of_settings(named, contract, values)
    # A saved case names its contract and its settings itself.
    subject.replay_flags = [b"--subject", name]
    return subject.domain(), Worker(subject)
