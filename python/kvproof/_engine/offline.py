"""Keeps an engine from reaching any other machine."""

import ipaddress
import os
import sys
from typing import Any

# The events of `sys.audit`, and where each has its host.
HOSTS = {
    "socket.connect": lambda arguments: arguments[1],
    "socket.bind": lambda arguments: arguments[1],
    "socket.sendto": lambda arguments: arguments[1],
    "socket.getaddrinfo": lambda arguments: arguments,
    "socket.gethostbyname": lambda arguments: arguments,
}


def is_loopback(host: object) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(str(host)).is_loopback
    except ValueError:
        return False


def _refuse_other_hosts(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in HOSTS:
        return
    address = HOSTS[event](arguments)
    if isinstance(address, tuple) and not is_loopback(address[0]):
        raise PermissionError(f"kvproof lets an engine reach only loopback, not {address[0]!r}")


def stay_offline() -> None:
    """For the rest of this process, and its forks."""
    os.environ["HF_HUB_OFFLINE"] = "1"
    sys.addaudithook(_refuse_other_hosts)
