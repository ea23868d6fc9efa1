"""scripts/check-layers, on small trees that keep or break the order of the layers."""

import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts/check-layers"


def complaints(tree, files):
    subprocess.run(["git", "init", "--quiet", tree], check=True)
    for name, text in files.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    done = subprocess.run([SCRIPT, tree], capture_output=True, text=True)
    assert done.returncode == (1 if done.stderr else 0)
    return done.stderr


@pytest.mark.parametrize(
    ("layer", "allowed", "refused"),
    [
        ("include", "kvproof/units.h", "base/words.h"),
        ("base", "nlohmann/json.hpp", "model/cache.h"),
        ("base/vocabulary", "kvproof/config.h", "base/words.h"),
        ("model", "model/cache.h", "kernels/formulas.h"),
        ("model", "kvproof/units.h", "model/../impl/rules.h"),
        ("kernels", "kvproof/units.h", "impl/rules.h"),
        ("impl", "kernels/formulas.h", "model/cache.h"),
        ("ttir", "base/words.h", "proofs/term.h"),
        ("properties/search", "base/words.h", "model/cache.h"),
        ("properties/histories", "model/cache.h", "properties/cache/checker.h"),
        ("properties/picture", "properties/search/failure.h", "properties/histories/history.h"),
        ("properties/cache", "impl/rules.h", "properties/faults/faults.h"),
        ("properties/kernel", "properties/histories/history.h", "impl/rules.h"),
        ("properties/kernel", "model/attention.h", "properties/wiring/pipeline.h"),
        ("properties/manager", "model/attention.h", "properties/kernel/case.h"),
        ("properties/engine", "model/attention.h", "kernels/formulas.h"),
        ("properties/wiring", "properties/kernel/case.h", "properties/cache/checker.h"),
        ("properties/faults", "properties/manager/history.h", "cli/commands.h"),
        ("proofs", "kernels/formulas.h", "z3++.h"),
        ("cli", "proofs/prover.h", "python/bindings.h"),
    ],
)
def test_a_layer_includes_only_what_is_below_it(tmp_path, layer, allowed, refused):
    source = f'#include <vector>\n#include "{allowed}"\n#include "{refused}"\n'
    assert complaints(tmp_path, {f"{layer}/deep/one.h": source}).splitlines() == [
        f'{layer}/deep/one.h:3:#include "{refused}"',
        f"check-layers: {layer} may not include the above",
    ]


def test_a_new_folder_needs_its_place_in_the_order(tmp_path):
    assert "properties/new/one.h is in no layer" in complaints(
        tmp_path, {"properties/new/one.h": ""}
    )


def test_the_top_level_has_at_most_16_folders(tmp_path):
    uncounted = {".gitignore": "/build/\n", "build/one.h": "", ".ci/run": ""}
    assert complaints(tmp_path, uncounted | {f"{n}/file": "" for n in range(16)}) == ""
    assert "has 17 folders" in complaints(tmp_path, {"one-more/file": ""})
