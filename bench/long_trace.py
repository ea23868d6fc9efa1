"""Times `kvproof trace` on a trace, and on one ten times as long whose ids never repeat."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path


def lengthen(trace: Path, times: int, longer: Path) -> None:
    with longer.open("w") as out:
        for copy in range(times):
            with trace.open() as lines:
                for request in map(json.loads, lines):
                    request["hash_ids"] = [one + copy * 10**7 for one in request["hash_ids"]]
                    print(json.dumps(request), file=out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--num-blocks", default="320000")
    arguments = parser.parse_args()
    program = Path(__file__).resolve().parent.parent / "build/kvproof"
    with tempfile.TemporaryDirectory() as folder:
        for times in (1, 10):
            file = Path(folder, "trace.jsonl")
            lengthen(arguments.trace, times, file)
            start = time.perf_counter()
            run = subprocess.Popen([program, "trace", file, "--num-blocks", arguments.num_blocks])
            usage = os.wait4(run.pid, 0)[2]
            seconds = time.perf_counter() - start
            print(f"{times} times: {seconds:.2f} s, peak {usage.ru_maxrss / 1024:.1f} MB")


if __name__ == "__main__":
    main()
