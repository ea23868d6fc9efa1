import os
import shutil
import sys
from pathlib import Path

import pytest


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(os.path.abspath, sys.path)))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def browser():
    sync_api = pytest.importorskip("playwright.sync_api")
    if shutil.which("chromium") is None:
        pytest.skip("chromium is not on the PATH")
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser):
    """Opens a page, which must ask for nothing else and raise no error."""
    page = browser.new_page()
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("console", trouble.append)
    page.on("request", lambda request: request.is_navigation_request() or trouble.append(request))

    def opened(file="page.html"):
        page.goto(Path(file).resolve().as_uri())
        return page

    yield opened
    page.close()
    assert trouble == []
