"""Counts the statements of vLLM's KV code that checks execute, in all their forks."""

import ast
import json

AREAS = {
    "Scheduler": "core/sched/scheduler core/sched/async_scheduler",
    "Managers and layout": "core/kv_cache_manager core/kv_cache_coordinator core/block_pool "
    "core/single_type_kv_cache_manager core/kv_cache_utils core/kv_cache_planning "
    "core/kv_cache_config_builder kv_cache_interface",
    "Runner": "worker/gpu/model_runner worker/gpu/block_table worker/gpu/input_batch worker/utils "
    "worker/gpu/states worker/gpu/buffer_utils worker/gpu/attn_utils "
    "worker/gpu/model_states/default",
    "States": "worker/mamba_utils worker/gpu/model_states/mamba_hybrid attention/backends/gdn_attn "
    "attention/backends/mamba_attn",
    "Drafter": "worker/gpu/spec_decode/speculator "
    "worker/gpu/spec_decode/target_dependent_ar/speculator",
}
# A fork is ended as soon as it has sent its result, so it writes what it has before that. A Triton
# kernel never runs as Python; its lines count when the executor runs an operation of the kernel.
TRACER = """
import json, os, sys
from multiprocessing.connection import Connection

files, lines, written = set({files!r}), set(), set()

def on_line(frame, event, _):
    lines.add((frame.f_code.co_filename, frame.f_lineno))
    return on_line

def on_call(frame, event, _):
    code = frame.f_code
    if code.co_name == "finding_in":
        lowered = frame.f_locals["launch"].lower()
        if not hasattr(lowered, "is_counted"):
            lowered.is_counted = True
            found = __import__("re").findall(r'"([^"]+)":(\\d+):\\d+', lowered.text)
            lines.update((file, int(line)) for file, line in found)
    return on_line if code.co_filename in files else None

def send(connection, value, send=Connection.send):
    if new := lines - written:
        with open(os.path.join({folder!r}, "lines"), "a") as log:
            log.write(json.dumps(list(new)) + "\\n")
        written.update(new)
    send(connection, value)

Connection.send = send
sys.settrace(on_call)
"""


def statements_in_functions(source):
    """Each as the lines that are its own, and not those of a body."""
    found = {}
    functions = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef)]
    for node in (node for function in functions for node in ast.walk(function)):
        is_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and not is_text and not isinstance(node, ast.FunctionDef):
            last = node.body[0].lineno - 1 if hasattr(node, "body") else node.end_lineno
            found[node.lineno] = range(node.lineno, max(last, node.lineno) + 1)
    return list(found.values())


class Coverage:
    """A Python with `folder` on its path is traced."""

    def __init__(self, release, folder):
        self.folder = folder
        self.files = {
            area: [release / f"vllm/v1/{name}.py" for name in names.split()]
            for area, names in AREAS.items()
        }
        files = [str(file) for own in self.files.values() for file in own]
        (folder / "sitecustomize.py").write_text(TRACER.format(files=files, folder=str(folder)))

    def share(self):
        """Also prints it, by area."""
        log = (self.folder / "lines").read_text().splitlines()
        run = {tuple(place) for line in log for place in json.loads(line)}
        counts = {
            area: [
                any((str(file), line) in run for line in lines)
                for file in files
                for lines in statements_in_functions(file.read_text())
            ]
            for area, files in self.files.items()
        }
        counts["All"] = [one for own in counts.values() for one in own]
        print("\n| Area | Statements | Executed |\n|---|--:|--:|")
        for area, own in counts.items():
            print(f"| {area} | {len(own):,} | {sum(own) / len(own):.0%} |")
        return sum(counts["All"]) / len(counts["All"])
