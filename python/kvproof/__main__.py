"""The `kvproof` command."""

import os
import signal
import sys

from kvproof import _core


def main() -> int:
    # Python's own handlers would wait for the command to return.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    return _core.run_command([os.fsencode(argument) for argument in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
