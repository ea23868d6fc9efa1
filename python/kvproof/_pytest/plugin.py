"""The hooks of `pytest --kvproof`."""

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from kvproof._pytest.limits import limit_of
from kvproof._pytest.tally import Tally
from kvproof._subjects.running import seconds, whole_number

if TYPE_CHECKING:
    from kvproof._pytest.checker import Checker

UNDO = pytest.StashKey[contextlib.ExitStack]()
NO_LAUNCH = "NO TRITON LAUNCH WAS SEEN, so kvproof checked nothing"


def stand_in(config: pytest.Config) -> None:
    if UNDO in config.stash:
        return
    try:
        import kvproof._triton.front_end  # noqa: F401
        from kvproof._triton.stand_in import stand_in_gpu
    except ImportError as error:
        raise pytest.UsageError(f"--kvproof needs torch and Triton: {error}") from None
    undo = config.stash[UNDO] = contextlib.ExitStack()
    config.add_cleanup(undo.close)
    undo.enter_context(stand_in_gpu())


def start(config: pytest.Config) -> None:
    stand_in(config)
    from kvproof._pytest.checker import Checker, Settings
    from kvproof._triton.front_end import intercepting

    lines = [*config.getini("kvproof_accept"), *config.getoption("kvproof_accept")]
    try:
        settings = Settings(
            seconds("--kvproof-timeout", config.getoption("kvproof_timeout")),
            whole_number("--kvproof-launches", config.getoption("kvproof_launches"), 0),
            config.getoption("kvproof_strict"),
            [limit_of(line) for line in lines if not line.startswith("#")],
        )
    except ValueError as error:
        raise pytest.UsageError(f"kvproof: {error}") from None
    checker = Checker(settings, Tally())
    config.stash[UNDO].enter_context(intercepting(checker, every_config=True))
    config.pluginmanager.register(Session(checker), "kvproof-session")


class Session:
    def __init__(self, checker: "Checker") -> None:
        self.checker, self.settings, self.tally = checker, checker.settings, checker.tally

    def take_failures(self) -> list[str]:
        failures, self.checker.failures = self.checker.failures, {}
        return list(failures.values())

    def pytest_report_header(self) -> str:
        how = (
            "run on the GPU"
            if self.checker.has_gpu
            else 'run on the CPU, which stands in for "cuda"'
        )
        return f"kvproof: Triton launches are proved, and {how}"

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.tally.stray_failures += self.take_failures()
        between_tests, self.checker.test = self.checker.test, item.nodeid
        self.checker.is_left_out = item.get_closest_marker("no_kvproof") is not None
        try:
            return (yield)
        finally:
            self.checker.test, self.checker.is_left_out = between_tests, False

    # Outermost, so that no other plug-in turns the failure into an expected one.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if failures := self.take_failures():
            raised = str(call.excinfo.value) if call.excinfo else ""
            is_ours = bool(raised) and any(text.startswith(raised) for text in failures)
            if report.failed and not is_ours:
                failures.append(f"The test also failed by itself:\n{report.longrepr}")
            report.outcome, report.longrepr = "failed", "\n\n".join(failures)
            vars(report).pop("wasxfail", None)
        return report

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if (plain := getattr(node, "workeroutput", {}).get("kvproof")) is not None:
            self.tally.add(plain)
        else:
            self.tally.notes["a worker died, and its launches are not counted"] = node.gateway.id

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.tally.stray_failures += self.take_failures()
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["kvproof"] = self.tally.plain()
            return
        is_idle = not self.tally.counts and not session.config.option.collectonly
        fails = self.tally.stray_failures or (is_idle and self.settings.is_strict)
        if fails and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any, config: pytest.Config) -> None:
        if config.option.collectonly and not self.tally.counts:
            return
        write = terminalreporter.write_line
        terminalreporter.section("kvproof")
        for text in dict.fromkeys(self.tally.texts if config.option.verbose > 0 else ()):
            write(f"{text}\n")
        for text in dict.fromkeys(self.tally.stray_failures):
            write(f"Outside any test:\n{text}\n", red=True)
        if self.tally.counts:
            write("\n".join(self.tally.table()))
            write("\n".join(self.tally.basis(self.settings.most_launches, self.settings.timeout)))
        else:
            write(NO_LAUNCH, red=True, bold=True)
        for line in self.tally.lines(self.settings.limits):
            write(line, yellow=True)
