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


@pytest.fixture
def readme_example(device):
    pytest.importorskip("triton")
    (source,) = snippets("README.md")
    assert len(source.splitlines()) <= 10
    # Triton's interpreter takes a fifth of a second for each case.
    return source.replace('device="cuda"', f"device={device!r}, cases=20")


def test_the_readme_kernel_passes(readme_example, tmp_path):
    result = run(readme_example, tmp_path)
    assert result.returncode == 0, result.stderr


def test_the_readme_kernel_fails_with_a_mistake_and_is_reproduced(readme_example, tmp_path):
    file = tmp_path / "test_found.py"
    wrong = readme_example.replace("block_table.stride(0)", "block_table.shape[1]")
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
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"


@pytest.mark.usefixtures("in_a_folder")
def test_the_readme_shows_the_failure_that_its_command_prints():
    readme = (ROOT / "README.md").read_text()
    line, shown = re.search(r"\$ scripts/run (.*?)\n(.*?)```", readme, re.DOTALL).groups()
    assert kvproof(f"{line} --backend cpu", 1).stdout.startswith(shown)
