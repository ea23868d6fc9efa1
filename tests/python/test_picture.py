"""The pages of `replay --html` and of campaigns, in headless Chromium."""

import json
from pathlib import Path

import pytest
from command_line import kvproof, report_of
from test_docs import ROOT, snippets

pytestmark = pytest.mark.usefixtures("in_a_folder")
MARKUP = "</script><img src=x onerror=alert(1)>/*SCRIPTS*/<!--&amp;"


def op(name, request=0, **fields):
    return {"op": name, "request": request, **fields}


def step(first, count, request=0, **fields):
    row = {"request": request, "tokens": [{"from": first, "count": count}], **fields}
    return {"op": "step", "rows": [row]}


def preset(name):
    return json.loads(kvproof(f"layout --preset {name} --as-config").stdout)


def draw(config, operations, fault="", file="history.jsonl"):
    lines = [{"version": 1, "config": config}, *operations]
    Path(file).write_text("".join(json.dumps(line) + "\n" for line in lines))
    flags = f"--fault {fault}" if fault else ""
    kvproof(f"replay '{file}' --backend cpu --html page.html {flags}", 1 if fault else 0)


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_inner_texts()]


OPEN = [op("create"), op("resume")]


def test_it_steps_through_the_tree_tables_pools_and_ring(show):
    config = preset("glm-5.3-flash") | {"max_requests": 1, "draft_tokens": 1}
    config["groups"] = config["groups"][:3]
    config["pools"][0]["num_blocks"] = 5
    compute = [op("resize", capacity_tokens=700), step(0, 642, draft_tokens=1)]
    finish = [op("accept", draft_tokens=0), op("commit", length_tokens=640), op("close")]
    draw(config, [*OPEN, *compute, *finish])
    page = show()
    assert texts(page, "h1") == ["OK every invariant holds"]
    assert texts(page, "#pools .line .droppable") == ["2 victim 1 mla"]
    assert texts(page, "#tree .node") == ["[0..639] at 0–639 mla: block 2"]  # noqa: RUF001

    page.keyboard.press("ArrowLeft")
    assert texts(page, "#pools .line .cell") == ["1 r0 tail", "2 r0 mla", "3 r0 mla", "4 free"]
    assert "block 3 ordinal 1 pages 15–19" in texts(page, "#tables .locked")  # noqa: RUF001
    assert texts(page, "#rings .cell")[:3] == [
        "token 640 row 0 open entry",
        "token 641 row 1 rejected draft",
        "token 638 row 2 pooled",
    ]
    page.click("#first")
    assert texts(page, "#operation") == ["create r0 [] → ok"]
    assert texts(page, "#tree .node, #tables .cell") == []
    page.click("#operations li:nth-child(3)")
    assert texts(page, ".current") == ["3 resize r0 to 700"]
    assert page.locator(".marked").count() == 0


@pytest.mark.parametrize(
    ("invariant", "section", "text"),
    [
        ("INDEX-1", "#tables", "found: "),
        ("SLOT-1", "#rings", "row 0"),
        ("TREE-2", "#tree", "only in the model"),
        ("REQ-3", "#tables", "found: a held block"),
        ("REQ-2", "#tables", "found: "),
        ("OWN-3", "#pools", "free"),
        ("MEM-3", "#pools", ""),
        ("DATA-3", "#tables", "live"),
        ("MODEL-1", "#state", "hit of"),
    ],
)
def test_the_first_difference_is_marked_where_it_is(show, invariant, section, text):
    (witness,) = report_of(f"invariants {invariant}")["invariants"]
    fault = witness["example"].split("(--fault ")[1].split(")")[0]
    header, *operations = map(json.loads, witness["history"].splitlines())
    draw(header["config"], operations, fault)
    page = show()
    assert texts(page, "h1")[0].startswith(f"FAILED {invariant}")
    assert any(text in one for one in texts(page, f"{section} .marked.chosen"))
    page.click("#back")
    assert page.locator(".marked, #differences").count() == 0


def test_a_glm_sized_history_stays_small_until_it_is_unfolded(show):
    config = preset("glm-5.3-flash") | {"max_requests": 2}
    prefill = [op("resize", capacity_tokens=161_280)]
    for first in range(0, 160_640, 32_000):
        end = min(first + 32_000, 160_640)
        prefill += [step(first, end - first), op("commit", length_tokens=end)]
    second = op("create", 1, prompt=[{"from": 0, "count": 160_640}])
    draw(config, [*OPEN, *prefill, second, op("resume", 1), op("close", 1)])
    page = show()
    page.click("#back")
    assert Path("page.html").stat().st_size < 500_000
    assert page.locator("#state *").count() < 2000
    assert any(text.startswith("251 blocks") for text in texts(page, "#tables .run"))
    before = page.locator("#tables .cell").count()
    page.locator("#tables .run").first.click()
    assert page.locator("#tables .cell").count() == before - 1 + 200


def test_a_long_history_keeps_its_end(show):
    probes = [{"op": "probe"}] * 10_010
    draw(preset("tiny-ssm"), [*OPEN, *probes, op("close")], "ssm-release-check")
    page = show()
    assert "the first 13 operations are left out" in texts(page, "header")[0]
    assert page.locator("#operations li").count() <= 200
    page.keyboard.press("Home")
    assert texts(page, "#tables h3")[0].startswith("r0 row 0, active")


def test_text_from_a_history_stays_text(show):
    config = preset("tiny-ssm")
    config["groups"][0]["name"] = MARKUP
    draw(config, [op("create", 2**63 - 1), op("resume", 2**63 - 1)], file="<b>.jsonl")
    page = show()
    assert MARKUP in texts(page, "#tables")[0]
    assert f"r{2**63 - 1}" in texts(page, "#pools")[0]
    assert "<b>.jsonl" in texts(page, "header")[0]
    assert page.locator("img, b").count() == 0


def test_a_campaign_links_to_the_picture_of_a_subjects_failure(show):
    adapter = snippets("docs/your-manager.md")[0].split("print(kvproof")[0]
    mistake = f"class Mine(Adapter):\n    def commit(self, request): raise KeyError({MARKUP!r})\n"
    Path("mine.py").write_text(adapter + mistake)
    output = kvproof("check --subject mine:Mine --histories 3 --junit junit.xml", 1).stdout
    (failure,) = json.loads(Path("failures/report.json").read_text())["failures"]
    assert f"picture: {failure['picture']}" in output
    assert f"[[ATTACHMENT|{failure['picture']}]]" in Path("junit.xml").read_text()
    kvproof(f"replay {failure['file']} --subject mine:Mine --html page.html", 1)
    for file in (failure["picture"], "page.html"):
        page = show(file)
        assert MARKUP in texts(page, "header")[0]
        assert "computes 0.." in texts(page, "#operation")[0]
        assert "arrives" in texts(page, "#operations li")[0]
        assert page.locator("img").count() == 0


def test_the_picture_of_a_users_manager_shows_its_tables_and_pool(show):
    adapter = snippets("docs/your-manager.md")[0].split("print(kvproof")[0]
    Path("mine.py").write_text(adapter.replace("(request.salt, request.adapter)", "()"))
    kvproof("check --subject mine:Adapter --histories 10 --seed 0 --jobs 1", 1)
    failures = json.loads(Path("failures/report.json").read_text())["failures"]
    page = show(next(one for one in failures if one["invariant"] == "MGR-4")["picture"])
    assert page.locator("#tree").count() == 0
    assert "last written by r" in texts(page, "#tables .marked")[0]
    assert page.locator("#pools .marked").count() == 1
    page.keyboard.press("Home")
    assert "There is no request" in texts(page, "#tables")[0]


def test_a_page_that_cannot_be_written_is_exit_3():
    Path("file").touch()
    history = ROOT / "tests/histories/ssm-close.jsonl"
    assert "cannot write" in kvproof(f"replay {history} --html file/page.html", 3).stderr
