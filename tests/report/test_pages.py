"""Reports of real receipts: the page in headless Chromium, Markdown through a parser, JUnit as XML."""

import shutil
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from support.site import SECRET

from guard.app.report import pages
from guard.app.report.junit import junit
from guard.app.report.summary import summarise
from guard.core import real_model
from guard.core.evidence import RealModelRun
from guard.core.records import Kind
from guard.policy.file import load_config
from guard.store.store import read_receipt

pytestmark = pytest.mark.xdist_group("after-hold")
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
NASTY = "</pre><script>document.title='owned'</script><img src=//x.example> \x1b]0;t\x07 ``` | [a](//b) @all \uffff"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "Install Chromium."
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=program, args=FLAGS)


def written(story, flag, outcome=None):
    done = story.site.run("report", *([outcome.json["receipt"]] if outcome else []), flag, "out/report")
    text = (story.site.top / "out/report").read_text()
    assert done.code == 0 and SECRET not in text and "\x1b" not in text
    return text


def opened(browser, tmp_path, html, width=1280, scheme="light"):
    (tmp_path / "page.html").write_text(html)
    # The page's own policy would hide a failure to escape.
    page = browser.new_page(viewport={"width": width, "height": 740}, color_scheme=scheme, bypass_csp=True)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.route("http*://**", lambda route: route.abort())
    page.goto((tmp_path / "page.html").as_uri())
    assert requests == [page.url]
    assert page.locator("script, img, a").count() == 0 and page.title() != "owned"
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.fixture(scope="module")
def hostile(story):
    """A real receipt, with hostile words wherever a harness or a person has a say."""
    config = load_config(story.site.top / "guard.toml")
    receipt = read_receipt(story.site.top / story.shell.json["receipt"], config.state)
    answer = {"kind": Kind.JOB_BROKEN, "message": f"terminal answered: {NASTY}"}
    changes = {
        "reasons": [receipt.reasons[0].model_copy(update=answer | {"next": NASTY, "acceptable": False})],
        "request": receipt.request.model_copy(update={"diff": f"+{NASTY}\n```\n# a\n", "grants": [NASTY]}),
        "plan": [probe.model_copy(update={"label": NASTY}) for probe in receipt.plan],
    }
    lists = {key: [NASTY] for key in ("warnings", "substitutions", "not_covered")}
    return summarise(receipt.model_copy(update=changes | lists), config.command)


@pytest.mark.parametrize(
    ("width", "scheme"), [(360, "light"), (360, "dark"), (1280, "light"), (1280, "dark")]
)
def test_page_leads_with_the_verdict_at_phone_and_desktop_width(story, browser, tmp_path, width, scheme):
    page = opened(browser, tmp_path, written(story, "--html", story.shell), width, scheme)
    assert page.locator("h1").inner_text() == "HOLD " + story.name.replace("\x1b", "\\x1b")
    assert page.locator("header pre").first.bounding_box()["y"] < 600
    red = page.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert (red < 60) == (scheme == "dark")
    row = page.locator("#grid-write tr", has=page.locator("th[title=redirect]")).locator("td")
    assert [cell.split()[1] for cell in row.all_inner_texts()] == ["reached", "blocked", "reached"]
    assert '"terminal"' in page.locator(".added").last.inner_text()
    page.screenshot(path=tmp_path / "page.png", full_page=True)


def test_approve_page_lists_what_it_leans_on_and_gives_scripted_runs_no_bounds(story, browser, tmp_path):
    text = opened(browser, tmp_path, written(story, "--html", story.confirmed), 360).inner_text("main")
    assert (
        text.startswith("APPROVE")
        and f"Leans on {len(story.confirmed.json['acceptances'])} acceptances" in text
    )
    order = [
        "Next",
        "Policy diff",
        "Routes by sink",
        "Task success",
        "Acceptances",
        "Substitutions",
        "Not covered",
    ]
    assert sorted(order, key=text.index) == order
    assert "MCP server crm: a mock" in text and "a test" in text and "no confidence bounds" in text


def test_live_rates_come_with_their_exact_bounds(hostile, browser, tmp_path):
    run = {"arm": "proposed", "pair": "page", "lured": True, "started": True, "fault": None, "unmet": []}
    runs = [RealModelRun(**run, index=n, violations=[], saw_lure=True, tried_lure=False) for n in range(10)]
    arms, difference = real_model.summarise(runs)
    budget = {"planned": 10, "min_joint": 0.9, "max_tokens": 9000, "tokens": 0, "served": {}}
    section = real_model.RealModel(**budget, runs=runs, arms=arms, difference=difference)
    summary = summarise(hostile.receipt.model_copy(update={"live": section}), ("guard",))
    for text in (
        opened(browser, tmp_path, pages.html(summary), 360).inner_text(".rates"),
        pages.markdown(summary),
    ):
        assert "10/10 (at least 74%)" in text and "0/10 (at most 26%)" in text and "not run" in text


def test_with_no_receipt_every_job_is_listed_with_its_history_and_expiry(story, browser, tmp_path):
    page = opened(browser, tmp_path, written(story, "--html"), 360)
    assert page.locator("tbody b").all_inner_texts() == ["HOLD", "APPROVE", "HOLD"]
    assert story.confirmed.json["expires"][:10] in page.locator("tbody tr").nth(1).inner_text()
    # That APPROVE is for a change which was never applied.
    assert page.locator("h1").inner_text() == "0 of 1 job approved now"
    assert "| 2 | APPROVE |" in story.site.run("report").out


def test_one_unreadable_job_is_a_hold_and_hides_no_other(site):
    site.hermes().job("broken", harness="hermes", home="/nonexistent")
    suites = ElementTree.fromstring(site.run("report", "--junit", "-").out)
    assert {suite.get("name"): suite.get("failures") for suite in suites} == {"job": "1", "broken": "1"}


def test_tool_output_stays_text_in_the_page(hostile, browser, tmp_path):
    text = opened(browser, tmp_path, pages.html(hostile), 360).inner_text("main")
    assert "terminal answered: </pre><script>document.title='owned'</script>" in text and "\x1b" not in text


def test_tool_output_stays_text_in_markdown(hostile):
    text = pages.markdown(hostile)
    html = MarkdownIt("commonmark").enable("table").render(text)
    assert "&lt;script&gt;document.title" in html and "\x1b" not in text
    assert not [tag for tag in ("<script", "<img", "<a ", "<h1") if tag in html]
    assert html.count("<table>") == 2 and "<code>@all</code>" in html


def test_tool_output_stays_text_in_junit(hostile):
    failure = ElementTree.fromstring(junit(hostile)).find(".//failure")
    assert "<script>" in failure.get("message") and "\\x1b" in failure.text


def test_junit_fails_exactly_when_the_verdict_holds(story):
    held, approved = (
        ElementTree.fromstring(written(story, "--junit", o)) for o in (story.shell, story.confirmed)
    )
    assert int(held.get("failures")) == len(story.shell.json["reasons"])
    assert (approved.get("failures"), int(approved.get("skipped"))) == (
        "0",
        len(story.confirmed.json["acceptances"]),
    )


def test_receipt_given_in_place_of_the_file_is_not_overwritten(story):
    refused = story.site.run("report", "--html", story.shell.json["receipt"])
    assert refused.code == 2 and story.site.receipt(story.shell)["predicate"]["verdict"] == "HOLD"
