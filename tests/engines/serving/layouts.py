"""Holds `kvproof layout --model` to what vLLM's own model classes cache.

It fails on a layout that is wrong and not called a guess, on too few exact ones among the published
configs, and if cli/verified_families.inc is not what the comparison gives.
"""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import layout_cases
from checks import ROOT, installed

from kvproof._engine.deployment import WORKERS_VARIABLES
from kvproof._engine.model_config import text_part

RELEASE = "0.35.0"
TABLE = ROOT / "cli" / "verified_families.inc"
LEAST_EXACT = 0.95
DTYPE_TRAIT = "--kv-cache-dtype="
# Keys that older files have in the place of each.
SPELLINGS = {
    "head_dim": ("attention_head_dim",),
    "attention_head_dim": ("head_dim",),
    "layer_types": ("full_attention_interval", "sliding_window_pattern", "hybrid_layer_pattern"),
    "layers_block_type": ("hybrid_override_pattern",),
    "rope_parameters": ("rope_scaling", "rope_theta"),
}
EXACT, REFUSED, GUESSED, SILENT, UNBUILT = OUTCOMES = (
    *("exact", "refused", "wrong, called a guess", "silently wrong", "not built by vLLM"),
)


def collect(folder):
    paths = [os.environ.get("KVPROOF_VLLM") or installed(RELEASE), os.environ.get("PYTHONPATH", "")]
    variables = os.environ | WORKERS_VARIABLES | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    for gpu in ("h100", "b200", "mi300x"):
        subprocess.run(
            [sys.executable, layout_cases.__file__, folder, gpu], env=variables, check=True
        )


def read(settings):
    """What the built-in reader says, or why it refuses."""
    command = [ROOT / "build" / "kvproof", "layout", "--json", *layout_cases.flags_of(settings)]
    run = subprocess.run(command, capture_output=True, text=True, check=False)
    assert run.returncode in (0, 2), (command, run.stderr)
    return json.loads(run.stdout) if run.returncode == 0 else {"error": run.stderr.strip()}


def _summary(layers, block_tokens, max_model_len):
    counts = collections.Counter()
    for kind, count in layers:
        counts[kind] += count
    return {"block": block_tokens, "context": max_model_len} | dict(sorted(counts.items()))


def summary_of_reader(layout):
    def kind(group):
        if group["kind"] == "ssm":
            return f"state: {group['page_bytes']} bytes"
        policy = "full"
        if group["kind"] == "ring":
            policy = f"ring {group['page_tokens']}"
        elif "chunk_tokens" in group:
            policy = f"chunk {group['chunk_tokens']}"
        elif group["kind"] == "window":
            policy = f"window {group['window_tokens']}"
        entry_tokens = group.get("entry_tokens", 1)
        cell_bytes = group["page_bytes"] * entry_tokens // group["page_tokens"]
        return f"{policy}: {cell_bytes} bytes / {entry_tokens}"

    if "error" in layout:
        return None
    layers = [(kind(group), group["layers"]) for group in layout["groups"]]
    return _summary(layers, layout["block_tokens"], layout["max_model_len"])


def summary_of_vllm(answer):
    def kind(layer):
        if layer["manager"] == "MambaManager":
            return f"state: {layer['cell_bytes']} bytes"
        policy = {
            "FullAttentionManager": "full",
            "SlidingWindowManager": f"window {layer['policy'].get('sliding_window')}",
            "ChunkedLocalAttentionManager": f"chunk {layer['policy'].get('attention_chunk_size')}",
            "CircularBufferManager": f"ring {layer['block_tokens']}",
        }.get(layer["manager"], layer["manager"])
        return f"{policy}: {layer['cell_bytes']} bytes / {layer['entry_tokens']:g}"

    layers = [(kind(layer), 1) for layer in answer["layers"].values()]
    return _summary(layers, answer["block_tokens"], answer["max_model_len"])


def family_of(config):
    text = text_part(config)
    inner = "" if text is config else "/" + text.get("model_type", "")
    return config.get("model_type", "") + inner


class Comparison:
    def __init__(self, case, folder, scratch):
        self.case, self.folder, self.scratch = case, folder, scratch
        answer = case.answer_in(folder)
        self.outcome, self.detail = UNBUILT, answer.get("error")
        if "error" in answer:
            return
        self.layout = read(case.settings_in(scratch))
        ours, theirs = summary_of_reader(self.layout), summary_of_vllm(answer)
        self.detail = f"vLLM {theirs}\n    ours {ours or self.layout['error']}"
        wrong = GUESSED if "guess" in self.layout else SILENT
        self.outcome = REFUSED if ours is None else EXACT if ours == theirs else wrong

    def needed_keys(self):
        """Without one of these, the reader assumes something other than the config's class does.

        A key maps to False if that is only feared, since the class completes no such config.
        """

        def summary(config):
            case = self.case._replace(config=config)
            return config and summary_of_reader(read(case.settings_in(self.scratch)))

        if self.case.settings:
            return {}
        file = self.case.file_in(self.folder, layout_cases.OMISSIONS)
        if not file.exists():
            sys.exit(f"{file} is missing; run this without --stored.")
        needed = {}
        for key, short, completed in json.loads(file.read_text()):
            if not needed.get(key) and (ours := summary(short)) and ours != summary(completed):
                needed[key] = completed is not None
        return needed


def _with_spellings(key, configs):
    """As in "a|b": the key, and what exact cases have in its place. A null is such a spelling."""
    others = set()
    for text in map(text_part, configs):
        if key not in text:
            others.update(one for one in SPELLINGS.get(key, ()) if text.get(one) is not None)
        elif text[key] is None:
            others.add(key + "=null")
    return "|".join([key, *sorted(others)])


def _needed_by(family):
    configs = [one.case.config for one in family]
    for key, is_shown in {pair for one in family for pair in one.needed_keys().items()}:
        spellings = {key, *SPELLINGS.get(key, ())}
        # An exact case without any spelling of the key answers a fear.
        if is_shown or all(spellings & text_part(config).keys() for config in configs):
            yield _with_spellings(key, configs)


def _row(name, traits, needed):
    lines = textwrap.wrap(" ".join(sorted(traits)), 90, break_on_hyphens=False)
    listed = "\n ".join(f'"{line} "' for line in lines)
    return f'{{"{name}",\n {listed},\n "{" ".join(sorted(needed))}"}},\n'


def table_of(comparisons):
    by_family = collections.defaultdict(list)
    for one in comparisons:
        if one.outcome != UNBUILT:
            by_family[family_of(one.case.config)].append(one)
    rows, dtypes, wrong_dtypes = [], set(), set()
    for name, own in sorted(by_family.items()):
        if any(one.outcome != EXACT for one in own):
            # Where the same config is right without a dtype, no family may have that dtype.
            right = [one.case.config for one in own if one.outcome == EXACT]
            for one in own:
                if one.outcome != EXACT and one.case.config in right:
                    wrong_dtypes.update(one.layout.get("traits", ()))
            continue
        traits = set().union(*(one.layout["traits"] for one in own))
        dtypes |= {trait for trait in traits if trait.startswith(DTYPE_TRAIT)}
        rows.append(_row(name, traits - dtypes, set(_needed_by(own))))
    heading = f"// Made against vLLM {RELEASE} by: scripts/check-engines layouts --update\n"
    return heading + _row("*", dtypes - wrong_dtypes, ()) + "".join(rows), len(rows), len(by_family)


def print_counts(comparisons):
    rows = {
        "Published configs": lambda case: case.source == "published" and not case.settings,
        "The same, with flags": lambda case: case.source == "published" and case.settings,
        "Default configs": lambda case: case.source == "default" and not case.settings,
        "Changed configs and flags": lambda case: (
            case.source == "changed" or (case.source == "default" and case.settings)
        ),
    }
    print("| Cases |", " | ".join(OUTCOMES), "|")
    counts = {}
    for name, belongs in rows.items():
        counts[name] = collections.Counter(one.outcome for one in comparisons if belongs(one.case))
        print(f"| {name} |", " | ".join(str(counts[name][outcome]) for outcome in OUTCOMES), "|")
    return counts["Published configs"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=ROOT / ".cache" / f"layouts-{RELEASE}",
                        help="where vLLM's answers are kept")  # fmt: skip
    parser.add_argument("--stored", action="store_true", help="ask vLLM nothing new")
    parser.add_argument("--update", action="store_true", help=f"write {TABLE.name}")
    parser.add_argument("--verbose", action="store_true", help="also list what vLLM does not build")
    flags = parser.parse_args()
    if "KVPROOF_DATA" not in os.environ:
        sys.exit("KVPROOF_DATA must name the folder of models' configs; see docs/contributing.md")
    flags.folder.mkdir(parents=True, exist_ok=True)
    if not flags.stored:
        collect(flags.folder)
    with tempfile.TemporaryDirectory() as scratch:
        cases = layout_cases.all_cases(flags.folder)
        comparisons = [Comparison(case, flags.folder, Path(scratch)) for case in cases]
        table, verified, families = table_of(comparisons)
    for one in comparisons:
        if one.outcome != EXACT and (one.outcome != UNBUILT or flags.verbose):
            print(f"{one.outcome}: {one.case.words()}\n    {one.detail}")
    published = print_counts(comparisons)
    print(f"{verified} of the {families} families that vLLM builds are verified.")
    if flags.update:
        TABLE.write_text(table)
        print(f"{TABLE.name} is written. Build, and compare again.")
        return
    if any(one.outcome == SILENT for one in comparisons):
        sys.exit("A layout is wrong, and is not called a guess.")
    if published[EXACT] < LEAST_EXACT * max(published.total() - published[UNBUILT], 1):
        sys.exit("Too few of the published configs are exact.")
    if TABLE.read_text() != table:
        sys.exit(f"{TABLE.name} is out of date; run this with --update.")


if __name__ == "__main__":
    main()
