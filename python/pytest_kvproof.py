"""`pytest --kvproof`. pytest loads this file in every run, so it imports nothing until asked."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("kvproof", "running and proving Triton launches")
    group.addoption(
        "--kvproof",
        action="store_true",
        help="check and prove every Triton launch; with no GPU, run them on the CPU",
    )
    group.addoption(
        "--kvproof-timeout",
        type=float,
        default=20,
        metavar="SECONDS",
        help="the time for the proof of one launch (default: %(default)s)",
    )
    group.addoption(
        "--kvproof-launches",
        type=int,
        default=20,
        metavar="N",
        help="how many different launches of each kernel to prove (default: %(default)s)",
    )
    group.addoption(
        "--kvproof-strict",
        action="store_true",
        help="also fail for a launch that is undecided or unchecked, and if there is no launch",
    )
    accept = "a known limit, as 'KERNEL RULE' or 'KERNEL TRITON-2 ROWS'"
    group.addoption("--kvproof-accept", action="append", default=[], metavar="LIMIT", help=accept)
    parser.addini("kvproof_accept", f"on each line, {accept}", type="linelist")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # A conftest.py may ask for the GPU, or import an engine that does.
    if early_config.known_args_namespace.kvproof:
        from kvproof._pytest.plugin import stand_in

        stand_in(early_config)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "no_kvproof: neither check nor prove this test's launches")
    if config.getoption("kvproof"):
        from kvproof._pytest.plugin import start

        start(config)
