"""A script that runs a reproducer without kvproof or pytest, and saves how far it got.

Its argument is a JSON file, which it reads its orders from and then overwrites.
"""

import importlib.util
import json
import os
import resource
import signal
import sys
import traceback
from pathlib import Path
from types import FunctionType
from typing import Any


def described(error: BaseException, test: FunctionType | None) -> dict[str, Any]:
    # All of the harness is local to the function that makes the test.
    maker = test and test.__globals__["make_test"].__code__
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    return {
        "raised": type(error).__name__,
        "words": [str(argument) for argument in error.args],
        "by_test": maker is not None
        and frame.f_code.co_filename == maker.co_filename
        and frame.f_code.co_firstlineno > maker.co_firstlineno,
    }


def main(record: Path) -> None:
    orders = json.loads(record.read_text())
    outcome: dict[str, Any] = {}
    record.write_text("{}")
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.modules["kvproof"] = None  # type: ignore[assignment]
    sys.path[0] = orders["folder"]
    test = None
    try:
        # The alarm ends this process even inside native code, or if its parent is gone.
        signal.setitimer(signal.ITIMER_REAL, orders["load_seconds"])
        spec = importlib.util.spec_from_file_location("the_reproducer", orders["file"])
        assert spec is not None
        assert spec.loader is not None
        sys.modules[spec.name] = module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        test = getattr(module, orders["test"])
        outcome["is_loaded"] = True
        outcome["globals"] = [
            repr(getattr(sys.modules.get(home or spec.name), name, None))
            for home, name in orders["globals"]
        ]
        record.write_text(json.dumps(outcome))
        signal.setitimer(signal.ITIMER_REAL, orders["test_seconds"])
        test()
        outcome["has_passed"] = True
    except BaseException as error:
        outcome |= described(error, test)
    record.write_text(json.dumps(outcome))
    os._exit(0)  # Threads of the subject must not hold it up.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
