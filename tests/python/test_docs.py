"""Runs the Python that the README and the manual show."""

import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from command_line import kvproof
from test_reproducers import run_without_kvproof

ROOT = Path(__file__).parents[2]


def snippets(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def run(source, folder):
    (folder / "mine.py").write_text(source)
    return subprocess.run([sys.executable, folder / "mine.py"], capture_output=True, text=True)


def shown_after(page, words):
    """The first block of text after them."""
    return re.search(f"{words}.*?```text\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


@pytest.mark.parametrize("page", ["README.md", "docs/triton.md"])
def test_the_triton_snippets_of_a_page_print_what_it_shows(page, tmp_path):
    pytest.importorskip("triton")
    examples = re.findall(
        r"```python\n(.*?)```\s+```text\n(.*?)```", (ROOT / page).read_text(), re.DOTALL
    )
    assert [source for source, _ in examples] == snippets(page) != []
    for source, shown in examples:
        result = run(source, tmp_path)
        assert result.stdout == shown, result.stderr


def test_the_readme_shows_the_failure_of_its_kernel_without_the_cast(tmp_path):
    pytest.importorskip("triton")
    (source,) = snippets("README.md")
    result = run(source.replace(".to(tl.int64)", ""), tmp_path)
    shown = shown_after("README.md", "Drop the")
    assert "TRITON-2" in shown
    assert result.stderr.replace(f"{tmp_path}/", "").endswith(shown)


@pytest.fixture
def kernel_example(device):
    pytest.importorskip("triton")
    (source,) = snippets("docs/your-kernel.md")
    assert len(source.splitlines()) <= 10
    return source.replace('device="cuda"', f"device={device!r}, cases=20")


def test_the_kernel_example_passes(kernel_example, tmp_path):
    result = run(kernel_example, tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_kernel_example_fails_with_a_mistake_and_is_reproduced(kernel_example, tmp_path):
    file = tmp_path / "test_found.py"
    wrong = kernel_example.replace("block_table.stride(0)", "block_table.shape[1]")
    result = run(wrong.replace("device=", f"reproducer={str(file)!r}, device="), tmp_path)
    assert "KERNEL-1" in result.stderr
    assert "AssertionError: slots, element" in run_without_kvproof(file).stdout


@pytest.mark.parametrize("page", ["docs/concepts.md", "docs/formulas.md", "docs/library.md"])
def test_a_page_runs(page):
    assert snippets(page)
    for source in snippets(page):
        exec(source, {})


def test_the_dump_snippet_writes_what_inspect_reads(tmp_path, monkeypatch):
    torch = pytest.importorskip("torch")
    (source,) = snippets("docs/inspecting.md")
    assert len(source.splitlines()) <= 10
    metadata = SimpleNamespace(
        seq_lens=torch.tensor([6]),
        query_start_loc=torch.tensor([0, 2]),
        block_table=torch.tensor([[1, 2]]),
        slot_mapping=torch.tensor([8, 7]),
    )
    monkeypatch.chdir(tmp_path)
    exec(source, {"metadata": metadata, "key_cache": np.zeros((3, 4, 1, 8)), "max_model_len": 8})
    command = [sys.executable, "-m", "kvproof", "inspect", "dump.npz"]
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    assert "request 0, position 5" in subprocess.run(command, capture_output=True, text=True).stdout


def test_every_link_of_the_manual_leads_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


@pytest.mark.usefixtures("in_a_folder")
def test_the_readme_shows_the_failure_that_its_command_prints():
    readme = (ROOT / "README.md").read_text()
    line, shown = re.search(r"\$ scripts/run (.*?)\n(.*?)```", readme, re.DOTALL).groups()
    assert kvproof(f"{line} --backend cpu", 1).stdout.startswith(shown)
