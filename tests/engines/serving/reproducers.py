"""Replays the histories in reproducers/, to which docs/findings.md points, on the newest releases.

It fails if one no longer shows its cause. Then the engine has a fix, or kvproof has lost sight.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from checks import NEWEST, Line, installed, model_file, name_of

FOLDER = Path(__file__).with_name("reproducers")
# How each cause begins.
CAUSES = {
    "vllm-unwritten-hit": "ENGINE-1 @ full attention, after a hit",
    "vllm-streaming-deadlock": "ENGINE-9 @ streaming input",
    "vllm-store-and-transfer": "DEVICE-1 @ a copy to the host in submit, then a transfer",
    "vllm-early-stage": "ENGINE-10: AssertionError in prepare_inputs",
    "vllm-stage-skips-a-state": "ENGINE-3 @ convolution state, after a hit",
    "vllm-failed-load-deadlock": "ENGINE-9 @ a failed transfer",
    "vllm-pair-window": "ENGINE-1 @ window attention, after a hit",
    "vllm-streamed-draft": "ENGINE-12 @ streaming input",
    "vllm-early-zeroing": "DEVICE-1 @ a copy to the host in transfer_async, then _zero_kv_blocks",
    "vllm-image-ranges": "DEVICE-1 @ an upload in build, then the host in fill_mm_prefix",
    "vllm-no-room-for-a-load": "ENGINE-9 @ nothing runs",
    "vllm-no-room-for-a-hit": "ENGINE-9 @ nothing runs",
    "vllm-no-room-for-stages": "ENGINE-9 @ nothing ends",
    "vllm-endless-stores": "ENGINE-9 @ copies never end",
    "vllm-drafter-temperatures": "DEVICE-1 @ a copy in _copy_request_inputs, then the host",
    "sglang-short-window": "ENGINE-1 @ window attention, misses its oldest token, in a decode",
    "sglang-tree-window": "ENGINE-1 @ window attention, placed by a draft's index",
    "sglang-checkpoint": "ENGINE-3 @ convolution state, after a hit",
    "sglang-retracted-state": "ENGINE-3 @ convolution state",
    "sglang-session-deadlock": "ENGINE-9 @ streaming input",
    "sglang-session-node": "ENGINE-10: TypeError in is_backuped",
    "sglang-other-beam": "ENGINE-12 @ full attention, the drafter's, of another beam",
    "sglang-shared-draft": "ENGINE-12 @ full attention, the drafter's, shared though",
    "sglang-draft-chain": "ENGINE-12 @ full attention, misses tokens, in a draft",
    "sglang-trimmed-draft": "ENGINE-12 @ streaming input",
    "sglang-stale-draft": "ENGINE-12 @ full attention, sees too many tokens",
    "sglang-window-mapping": "DEVICE-1 @ a kernel in move_accept_tokens_to_target_kvcache",
}
LAST_WITH_IT = {"vllm-early-zeroing": "0.35.0"}


def with_local_configs(history):
    """A history names its models as the Hub does, so that anyone can replay it."""
    return re.sub(r'(?<=")[\w-]+/([\w.-]+)', lambda name: model_file(name[1].lower()), history)


def causes_of(name, release):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "history.jsonl")
        file.write_text(with_local_configs((FOLDER / f"{name}.jsonl").read_text()))
        done = subprocess.run(
            [sys.executable, "-m", "kvproof", "replay", "--json", "--strict-drafts", file],
            env=Line("").environment(release),
            capture_output=True,
            text=True,
        )
    if done.returncode not in (0, 1):
        print(done.stdout, done.stderr, file=sys.stderr)
        return ["it does not run"]
    return [name_of(one) for one in json.loads(done.stdout)["failures"]]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the histories whose names have one of these")
    parser.add_argument("--vllm", default=NEWEST, help="its release")
    parser.add_argument("--sglang", default=NEWEST, help="its release")
    given = parser.parse_args()
    names = sorted(file.stem for file in FOLDER.glob("*.jsonl"))
    names = [name for name in names if any(word in name for word in given.words or [""])]
    print("| History | Shows its cause | Causes |\n|---|---|---|")
    shown = []
    for name in names:
        engine = name.partition("-")[0]
        causes = causes_of(name, installed(LAST_WITH_IT.get(name, getattr(given, engine)), engine))
        shown.append(any(cause.startswith(CAUSES[name]) for cause in causes))
        print(f"| {name} | {'yes' if shown[-1] else 'NO'} | {'; '.join(causes)} |", flush=True)
    return 0 if shown and all(shown) else 1


if __name__ == "__main__":
    sys.exit(main())
