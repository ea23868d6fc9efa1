"""scripts/check-addresses, on a copy of the sources in which raw addresses are planted."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not shutil.which("clang-query-19"), reason="needs clang-query-19")

ARITHMETIC = "integer arithmetic in a kernel"
NAMESPACE = "namespace kvproof::kernels {"

# A file, some of its text, what takes that text's place, and the complaint about that line.
PLANTED = [
    (
        "kernels/kv.h",
        "dense_head_byte(part, token, head), count",
        "token * count, count",
        ARITHMETIC,
    ),
    # The operands' types are known only in an instantiation.
    ("kernels/copy.h", "return source[word];", "return source[word ^ Warp::kLanes];", ARITHMETIC),
    (
        "kernels/tables.h",
        "store(warp, table.cells, index, page);",
        "*(table.cells.data + index) = page;",
        ARITHMETIC,
    ),
    ("kernels/top_k.h", "count = element_at(count, kStretch);", "count += kStretch;", ARITHMETIC),
    ("kernels/pooled.h", "tokens_back(count, first, at)", "wrapping_sum(first, at)", ARITHMETIC),
    (
        "kernels/layouts.cc",
        "copied_bytes_of(shape, stride_bytes(config, shape))",
        "4 * shape.ring_tokens",
        ARITHMETIC,
    ),
    (
        "kernels/views.h",
        NAMESPACE,
        NAMESPACE + " auto next(auto at) { return at + 1; }",
        "never instantiates this",
    ),
    (
        "kernels/gather_entries.h",
        NAMESPACE,
        "#ifdef __CUDA_ARCH__\n#endif\n" + NAMESPACE,
        "the same on every backend",
    ),
    (
        "kernels/formulas.h",
        NAMESPACE,
        NAMESPACE + " auto twice(auto at) { return at * 2; }",
        "never runs this formula",
    ),
    (
        "kernels/lookup.h",
        NAMESPACE,
        NAMESPACE + " inline int half(int at) { return at / 2; }",
        "never runs this formula",
    ),
    (
        "impl/commits_inl.h",
        "kernels::whole_blocks(length_tokens, block_tokens_)",
        "length_tokens / block_tokens_",
        "a division in the manager",
    ),
]


def plant(file, old, new):
    """Returns the number of the line."""
    before, found, after = file.read_text().partition(old)
    assert found, f"{file.name} no longer has {old}"
    file.write_text(before + new + after)
    return before.count("\n") + 1


def check(tree):
    return subprocess.run([ROOT / "scripts/check-addresses", tree], capture_output=True, text=True)


@pytest.fixture
def tree(tmp_path):
    for folder in ("include", "kernels", "impl", "proofs", "properties/faults"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    return tmp_path


def test_each_planted_address_is_refused_and_nothing_else(tree):
    expected = {
        f"{file}:{plant(tree / file, old, new)}": words for file, old, new, words in PLANTED
    }
    plant(tree / "proofs/entry_obligations.cc", "code.tile_byte(first, tile)", "first")
    expected["tile_byte"] = "no obligation uses this"
    done = check(tree)
    assert done.returncode == 1, done.stderr
    found = dict(line.split(": ", 1) for line in done.stderr.splitlines())
    assert found.keys() == expected.keys()
    for place, words in expected.items():
        assert words in found[place]


def test_code_that_does_not_parse_does_not_pass(tree):
    plant(tree / "kernels/kernels.cc", "kernels/copy.h", "kernels/missing.h")
    done = check(tree)
    assert done.returncode == 2
    assert "missing.h" in done.stderr
