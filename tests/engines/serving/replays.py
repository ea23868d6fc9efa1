"""Replays a saved history in fresh starts of its engine. Its exit status is how many fail alike.

The arguments are the file and the number of starts.
"""

import collections
import json
import sys
import tempfile
from pathlib import Path

from kvproof._engine.deployment import Deployment
from kvproof._engine.starts import Starts, sizes_of


def failures_alike(history, count, folder):
    saved = json.loads(history.partition(b"\n")[0])["engine"]
    sizes, pressure = sizes_of(history)
    starts = Starts(Deployment(saved["command"], saved["gpu"]).adapter(folder), False)
    starts.load()

    def failure(started):
        starts._warm_up(started, sizes)
        started.renew(*pressure)
        verdict = starts._serve(started, history)
        return verdict.rule and verdict.detail

    details = collections.Counter(starts.once(sizes, failure) for _ in range(count))
    return max((alike for detail, alike in details.items() if detail), default=0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(failures_alike(Path(sys.argv[1]).read_bytes(), int(sys.argv[2]), Path(folder)))
