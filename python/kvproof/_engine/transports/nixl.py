"""NIXL's agent. A transfer is a late copy on a stream of its own, which may fail.

It is ordered after nothing but what the host has waited for, as a network card knows no streams.
"""

import collections
import importlib.machinery
import sys
import types
from typing import Any

import numpy as np
import numpy.typing as npt

from kvproof._engine.device.copies import copy_batch
from kvproof._engine.device.streams import Event, Stream
from kvproof._engine.device.work import DEVICE

PACKAGES = ("nixl", "nixl_rocm", "rixl")
Descriptors = npt.NDArray[np.int64]  # Each row is an address and a size.
_agents: dict[str, "Agent"] = {}


class Prepared:
    """A row of five, as (address, size, device, stride, count), stands for `count` descriptors."""

    def __init__(self, agent: "Agent", given: Any) -> None:
        self.agent = agent
        self.rows = np.asarray(given, np.uint64).astype(np.int64)
        is_strided = self.rows.shape[1] == 5
        self.strides = self.rows[:, 3] if is_strided else np.zeros(len(given), np.int64)
        self.counts = self.rows[:, 4] if is_strided else np.ones(len(given), np.int64)
        self.ends = np.cumsum(self.counts)

    def picked(self, given: Any) -> Descriptors:
        indices = np.asarray(given, np.int64)
        if ((indices < 0) | (indices >= self.ends[-1])).any():
            raise RuntimeError("NIXL_ERR_INVALID_PARAM: an index is outside its list")
        row = np.searchsorted(self.ends, indices, side="right")
        inside = indices - (self.ends - self.counts)[row]
        return np.stack([self.rows[row, 0] + inside * self.strides[row], self.rows[row, 1]], axis=1)


class Transfer:
    def __init__(
        self, targets: Descriptors, sources: Descriptors, peer: "Agent", message: bytes
    ) -> None:
        if targets.shape != sources.shape or (targets[:, 1] != sources[:, 1]).any():
            raise RuntimeError("NIXL_ERR_INVALID_PARAM: the two sides differ in their sizes")
        self.targets, self.sources, self.peer, self.message = targets, sources, peer, message
        self.end, self.fails = Event(), False
        self.stream: Stream | None = None


class Agent:
    """The methods have NIXL's own names and parameters."""

    def __init__(self, name: str, *_: object, **__: object) -> None:
        self.name = name
        self.inbox: list[tuple[Event, str, bytes]] = []
        self.idle_streams: list[Stream] = []
        _agents[name] = self

    def _nothing(self, *_: object, **__: object) -> None:
        pass

    create_backend = register_memory = deregister_memory = make_connection = _nothing
    release_dlist_handle = remove_remote_agent = _nothing

    def get_reg_descs(self, descriptors: Any, *_: object, **__: object) -> Any:
        return descriptors

    get_xfer_descs = get_reg_descs

    def get_agent_metadata(self) -> bytes:
        return self.name.encode()

    def add_remote_agent(self, metadata: bytes) -> str:
        return metadata.decode()

    def check_remote_metadata(self, name: str, *_: object) -> bool:
        return name in _agents

    def prep_xfer_dlist(self, agent: str, descriptors: Any, *_: object, **__: object) -> Prepared:
        return Prepared(_agents.get(agent, self), descriptors)

    def make_prepped_xfer(
        self,
        operation: str,
        local: Prepared,
        local_indices: Any,
        remote: Prepared,
        remote_indices: Any,
        notif_msg: bytes = b"",
        **_: object,
    ) -> Transfer:
        own, other = local.picked(local_indices), remote.picked(remote_indices)
        targets, sources = (own, other) if operation == "READ" else (other, own)
        return Transfer(targets, sources, remote.agent, notif_msg)

    def transfer(self, handle: Transfer, notif_msg: bytes = b"") -> str:
        handle.stream = self.idle_streams.pop() if self.idle_streams else Stream(name="network")
        handle.fails = DEVICE.fails()
        # One that fails has moved some of its bytes.
        count = len(handle.targets) // (1 + handle.fails)
        targets, sources = handle.targets[:count], handle.sources[:count]
        copy_batch(targets[:, 0], sources[:, 0], targets[:, 1], handle.stream, "a transfer")
        handle.end.record(handle.stream)
        if (message := notif_msg or handle.message) and not handle.fails:
            handle.peer.inbox.append((handle.end, self.name, message))
        return "PROC"

    def check_xfer_state(self, handle: Transfer) -> str:
        return "PROC" if not handle.end.query() else "ERR" if handle.fails else "DONE"

    def release_xfer_handle(self, handle: Transfer) -> None:
        if handle.stream is not None and handle.end.query():
            self.idle_streams.append(handle.stream)
        handle.stream = None

    def get_xfer_telemetry(self, handle: Transfer) -> Any:
        sizes = handle.targets[:, 1]
        return types.SimpleNamespace(
            xferDuration=1, postDuration=1, totalBytes=int(sizes.sum()), descCount=len(sizes)
        )

    def send_notif(self, remote_agent_name: str, notif_msg: bytes | str, **_: object) -> None:
        message = notif_msg.encode() if isinstance(notif_msg, str) else notif_msg
        _agents[remote_agent_name].inbox.append((Event(), self.name, message))

    def get_new_notifs(self, *_: object) -> dict[str, list[bytes]]:
        arrived = collections.defaultdict(list)
        on_their_way = []
        for end, sender, message in self.inbox:
            if end.query():
                arrived[sender].append(message)
            else:
                on_their_way.append((end, sender, message))
        self.inbox = on_their_way
        return arrived


def install() -> None:
    for name in (package + part for package in PACKAGES for part in ("", "._api", "._bindings")):
        module = sys.modules[name] = types.ModuleType(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, None)
        vars(module).update(nixl_agent=Agent, nixl_agent_config=types.SimpleNamespace)
