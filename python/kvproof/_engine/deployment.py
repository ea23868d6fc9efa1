"""A serve line, as a subject of the search."""

import importlib.util
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePath

from kvproof import _core
from kvproof._engine.adapter import Adapter
from kvproof._engine.cards import CARDS
from kvproof._engine.forks import never_collect
from kvproof._engine.secrets import is_secret, without_secrets
from kvproof._engine.starts import Refused, Starts
from kvproof._outcomes import Undecided
from kvproof._subjects.running import printable
from kvproof._subjects.subject import Subject
from kvproof._subjects.trouble import Trouble

ENGINE = "vllm"
VARIABLE_PREFIX = "VLLM_"
WORKERS_VARIABLES = {
    "PYTHONHASHSEED": "0",  # Sets of request ids must be walked in the same order in every run.
    # A fork has none of a pool's threads, and would wait for them.
    **dict.fromkeys(("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"),
    "TQDM_DISABLE": "1",
    "NUMBA_DISABLE_JIT": "1",  # Each start would compile for seconds.
}
# Such a variable is about this machine, and may name code. So no file keeps one, or can set one.
OF_THIS_MACHINE = re.compile(
    r".*(PATH|DIR|ROOT|FOLDER|FILE|PLUGINS?|MODULE|CLASS|CLS|CONFIG)(_.*)?"
)


def is_kept_with_a_history(name: str) -> bool:
    return name.startswith(VARIABLE_PREFIX) and not (
        is_secret(name) or OF_THIS_MACHINE.fullmatch(name)
    )


class Deployment(Subject):
    def __init__(
        self,
        command: Sequence[str],
        gpu: str,
        saved_variables: Mapping[str, str] | None = None,
        *,
        is_typed: bool = True,
        fails_on_drafts: bool = False,
    ) -> None:
        """A command that is not typed comes from a file."""
        if len(command) < 2 or (PurePath(command[0]).name, command[1]) != (ENGINE, "serve"):
            raise ValueError(
                'expected a command that begins "vllm serve"; variables go before kvproof'
            )
        if gpu not in CARDS:
            raise ValueError(f'gpu: expected one of {", ".join(CARDS)}, found "{printable(gpu)}"')
        super().__init__(Starts)
        self.words, self.gpu, self.fails_on_drafts = list(command[2:]), gpu, fails_on_drafts
        self.is_typed = is_typed
        given = os.environ if saved_variables is None else saved_variables
        self.variables = {
            name: given[name] for name in sorted(given) if is_kept_with_a_history(name)
        }
        self.command = [ENGINE, "serve", *without_secrets(self.words)]
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.variables.items()]
        self.name = printable(" ".join([*settings, shlex.join(self.command)]))
        self.replay_flags = [b"--strict-drafts"] * fails_on_drafts

    def environment(self) -> dict[str, str]:
        others = {
            name: value for name, value in os.environ.items() if not is_kept_with_a_history(name)
        }
        return others | self.variables | WORKERS_VARIABLES

    def adapter(self, folder: Path) -> Adapter:
        """This process can then do nothing else."""
        if importlib.util.find_spec(ENGINE) is None:
            raise Undecided(
                f"it is not installed; run `{shlex.quote(sys.executable)} -m pip install vllm`"
            )
        # What an engine prints must not get into the report.
        os.dup2(2, 1)
        never_collect()
        from kvproof._vllm import platform

        try:
            platform.install(CARDS[self.gpu], folder)
            from kvproof._vllm.adapter import Vllm
        except (ImportError, AttributeError) as lack:
            raise Undecided(f"kvproof does not fit this vLLM: {lack}") from lack
        return Vllm(self.words, self.is_typed, folder)

    def load(self) -> str:
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        self.starts = Starts(self.adapter(folder), self.fails_on_drafts)
        return self.starts.load()

    def run(self, history: bytes) -> bytes | Refused | Trouble:
        return self.starts.run(history)

    def domain(self) -> _core.Domain:
        return _core.engine_domain(self)
