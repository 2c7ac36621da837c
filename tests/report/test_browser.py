"""Real pages, as headless Chromium lays them out."""

import base64
import shutil

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from playwright.sync_api import sync_playwright

from holdfair.cli import main
from holdfair.report import charts
from holdfair.report.html import write_page
from holdfair.report.page import Chart, Page, Section, Table

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)

pytestmark = [
    pytest.mark.charts,
    pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH"),
]

# The printed width is A4's, less the margins.
VIEWS = {"phone": (360, "screen"), "print": (673, "print")}
AWKWARD = ["W" * 120, r"$\oops$ <script>alert(1)</script> 東京都の住民 مجموعة", "_a long name " * 9]

# Hundreds of rows that look alike take seconds to lay out, so each fold keeps its first few.
UNFOLD = """() => {
  document.querySelectorAll("details tr:nth-child(n + 9)").forEach((row) => row.remove());
  document.querySelectorAll("details").forEach((fold) => (fold.open = true));
}"""

SHOWN_CHARTS = "[...document.images].filter((i) => i.checkVisibility()).map((i) => i.src)"

CLIPPED_TEXT = """() => {
  const clipped = [], range = document.createRange();
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  for (let node; (node = walker.nextNode()); ) {
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    if (!node.data.trim() || !text.width) continue;
    const frames = [node.parentElement.closest("td, th") ?? document.documentElement];
    for (let each = node.parentElement; each; each = each.parentElement)
      if (getComputedStyle(each).overflowX !== "visible") frames.push(each);
    const cuts = (box) => text.left < box.left - 1 || text.right > box.right + 1
      || text.top < box.top - 1 || text.bottom > box.bottom + 1;
    if (frames.some((frame) => cuts(frame.getBoundingClientRect()))) clipped.push(node.data);
  }
  return clipped;
}"""

# A label counts as clipped if it leaves the picture, or if another covers part of it.
CLIPPED_LABELS = """(source) => {
  document.body.innerHTML = source;
  const frame = document.querySelector("svg").getBoundingClientRect();
  const labels = [...document.querySelectorAll("text")]
    .map((text) => ({ text: text.textContent, box: text.getBoundingClientRect() }));
  const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
  const leaves = (box) => shared(box, frame, "left", "right") < box.width - 1
    || shared(box, frame, "top", "bottom") < box.height - 1;
  const meet = (a, b) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 4;
  return labels
    .filter(({ box }) => leaves(box) || labels.some((o) => o.box !== box && meet(box, o.box)))
    .map(({ text }) => text);
}"""


@pytest.fixture(scope="module")
def tab():
    """One for all the tests, since a new tab starts a new process."""
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM)
        context = chromium.new_context()
        tab, _easel = context.new_page(), context.new_page()
        yield tab
        chromium.close()


def write_rows(path, names, rows, seed):
    """The awkward names come first, and their labels are reversed, so they reach the charts."""
    rng = np.random.default_rng(seed)
    group, x = rng.permutation(rows) % len(names), rng.normal(size=rows)
    is_reversed = group < min(len(AWKWARD), len(names) - 1)
    table = pd.DataFrame({"x": x, "area": np.array(names)[group], "y": (x > 0) ^ is_reversed})
    table.assign(y=table.y.astype(int)).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module", params=[2, 500])
def reports(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    names = [*AWKWARD, *(f"area {number}" for number in range(500))][: request.param]
    train = write_rows(folder / "train.csv", names, 1500, 0)
    holdout = write_rows(folder / "holdout.csv", names[1:], 1000, 1)
    test = write_rows(folder / "test.csv", names, 3000, 2)
    data = ["--train", train, "--holdout", holdout, "--label", "y", "--group", "area"]
    pd.read_csv(test).eval("prediction = y").to_csv(before := folder / "before.csv")
    pd.read_csv(test).eval("prediction = 1 * (x > 0)").to_csv(after := folder / "after.csv")
    commands = {
        "run": ["train", *data, "--test", test, "--steps", 10, "--repair", "none"],
        "audit": ["audit", *data],
        "comparison": ["compare", before, after, "--label", "y", "--group", "area"],
    }
    runner = CliRunner(env={"HOLDFAIR_CACHE": str(folder / "cache")})
    for name, words in commands.items():
        result = runner.invoke(main, [*map(str, words), "--out", str(folder / name)])
        assert result.exit_code == 0, result.output
    return {name: folder / name / "report.html" for name in commands}


def show(tab, view):
    width, media = VIEWS[view]
    tab.set_viewport_size({"width": width, "height": 740})
    tab.emulate_media(media=media)


def clipped_labels(tab):
    """An <img> hides its SVG from scripts, so each chart is laid out again in a second tab."""
    clipped = tab.evaluate(CLIPPED_TEXT)
    _, easel = tab.context.pages
    for source in tab.evaluate(SHOWN_CHARTS):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        clipped += easel.evaluate(CLIPPED_LABELS, svg[svg.index("<svg") :])
    return clipped


@pytest.mark.parametrize("kind", ["run", "audit", "comparison"])
def test_a_page_stands_alone_leads_with_its_verdict_and_fits(tab, reports, kind):
    errors, requests = [], []
    tab.on("console", lambda message: errors.append(message.text))
    tab.on("pageerror", lambda error: errors.append(error))
    tab.on("request", lambda request: requests.append(request.url))
    tab.goto(reports[kind].as_uri())

    def texts(selector):
        return tab.evaluate(
            "s => [...document.querySelectorAll(s)].map(e => e.innerText)", selector
        )

    (headline,) = texts("h1 + #verdict h2")
    order = [headline, "Who is affected", "What to do", "The evidence", "How to reproduce this"]
    assert texts("h2")[:5] == order
    assert texts("pre")[0].startswith("holdfair ")
    assert texts("figure")
    assert tab.evaluate("document.documentElement.scrollHeight") < 10_000

    tab.evaluate(UNFOLD)
    for view, (width, _) in VIEWS.items():
        show(tab, view)
        bottom = "document.querySelector('#verdict h2').getBoundingClientRect().bottom"
        assert tab.evaluate(bottom) < 740, view
        assert tab.evaluate("document.documentElement.scrollWidth") <= width, view
        assert len(tab.evaluate(SHOWN_CHARTS)) == len(texts("figure")), view
        assert clipped_labels(tab) == [], view

    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [reports[kind].as_uri()]


def test_the_charts_of_studies_fit_awkward_names(tab, tmp_path):
    curves = pd.DataFrame({"mean": [-1000, 2000], "sem": 100}, index=[0, 100_000])
    shares = pd.DataFrame([[10, 20, 70]] * 3, AWKWARD, AWKWARD)
    picks = shares.set_axis([1, 2, 3])
    series = {name: charts.points(shares[name]) for name in AWKWARD}
    route = pd.DataFrame({"x": [80, 90], "y": [70, 50], "x_error": 1, "y_error": 2}, ["a", "b"])
    drawings = [
        lambda: charts.dots({"Accuracy (%)": series, "Worst miss rate (%)": series}),
        lambda: charts.bands(dict.fromkeys(AWKWARD, curves), AWKWARD[2], "Training loss"),
        lambda: charts.shares_over_time(dict.fromkeys(AWKWARD, (picks, ()))),
        lambda: charts.heat_maps(dict.fromkeys("ABC", (shares, True)), "Holdout", "Training"),
        lambda: charts.path(route, "Accuracy (%)", "The worst group's recall (%)"),
    ]
    section = Section("Section", evidence=[Chart("Chart", "", draw) for draw in drawings])
    write_page(Page("Study", [section]), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    for view in VIEWS:
        show(tab, view)
        assert clipped_labels(tab) == [], view


def test_the_check_finds_planted_clipping(tab, tmp_path):
    def draw():
        figure = charts.dots({"Axis": {"": charts.points({"whole": 1})}})
        figure.text(0.97, 0.5, "off the edge")
        figure.text(0.5, 0.6, "beneath")
        figure.text(0.5, 0.6, "on top")
        return figure

    evidence = [Chart("Chart", "", draw), Table("Table", ["Name"], [["whole"]], "cut short")]
    write_page(Page("Planted", [Section("Section", evidence=evidence)]), tmp_path / "page.html")
    tab.goto((tmp_path / "page.html").as_uri())
    tab.add_style_tag(content=".scroll + .note { width: 1em; overflow: hidden; white-space: pre }")
    show(tab, "phone")
    assert clipped_labels(tab) == ["cut short", "off the edge", "beneath", "on top"]
