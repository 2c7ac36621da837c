"""The page to check on, as someone uses it in headless Chromium."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import holdfair as hf

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

MARKUP = '</script><img src="x.png" onerror="document.title=1"><!-- =1+1 {{ 7 }}'
OVERFLOW = "document.documentElement.scrollWidth - innerWidth"


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Open a file in a new tab. No page may fail, or ask for anything but itself."""
    contexts, faults = {}, []

    def opened(path, profile="first", **options):
        if profile not in contexts:
            contexts[profile] = browser.new_context(offline=True, **options)
        tab = contexts[profile].new_page()
        tab.on("request", lambda each: each.url == path.as_uri() or faults.append(each.url))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("console", lambda line: faults.append(line.text))  # such as a blocked request
        tab.goto(path.as_uri())
        return tab

    yield opened
    for each in contexts.values():
        each.close()
    assert not faults


def saved(tab, path):
    with tab.expect_download() as download:
        tab.keyboard.press("Control+s")
    download.value.save_as(path)
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def press(tab, *keys):
    for key in keys:
        tab.keyboard.press(key)


@pytest.fixture(scope="module")
def page(people, columns, tmp_path_factory):
    train = people(200, 0).assign(person=[f'=0"{n},\n' + "x" for n in range(200)], about=MARKUP)
    plan = hf.plan_checks(train, budget=30, show=["score", "about"], **columns)
    path = tmp_path_factory.mktemp("page") / "checks.html"
    plan.save(path, instructions=MARKUP, class_name={1: MARKUP})
    return path


@pytest.mark.parametrize("kind", ["table", "text", pytest.param("images", marks=pytest.mark.slow)])
def test_from_the_plan_through_the_page_to_a_model(kind, visit, cli, tmp_path):
    rng, true = np.random.default_rng(0), np.arange(120) % 2
    table = pd.DataFrame(
        {"id": [f"{n:04}" for n in range(120)], "y": true ^ (rng.random(120) < 0.2)}
    )
    flags = ["--train", tmp_path / "train.csv", "--label", "y", "--id", "id", "--model", "linear"]
    if kind == "table":
        table["size"] = (true + rng.normal(0, 0.1, 120)).round(3)
    elif kind == "text":
        table["words"] = [f"{['cold', 'warm'][each]} day {n}" for n, each in enumerate(true)]
        flags += ["--text", "words"]
    else:
        table["id"] += ".png"
        for name, each in zip(table["id"], true, strict=True):
            Image.fromarray(rng.integers(50, size=(8, 8), dtype="u1") + np.uint8(200 * each)).save(
                tmp_path / name
            )
    table.to_csv(tmp_path / "train.csv", index=False)
    cli("plan", "--recheck", "--budget", 40, *flags, "--out", tmp_path / "checks.html")
    tab = visit(tmp_path / "checks.html")

    def seen():
        if kind != "images":
            shown = tab.inner_text("#text" if kind == "text" else "dd")
            return int("warm" in shown if kind == "text" else float(shown) > 0.5)
        return tab.evaluate("""async () => {
          const image = document.getElementById("image");
          await image.decode();
          const canvas = new OffscreenCanvas(1, 1).getContext("2d");
          canvas.drawImage(image, 0, 0);
          return +(canvas.getImageData(0, 0, 1, 1).data[0] > 128);
        }""")

    for row in range(20):
        if row == 7:
            press(tab, str(1 - seen()), "Control+z")
        press(tab, str(seen()))
    tab.reload()
    assert tab.inner_text("#count") == "20 of 40 checked" and tab.inner_text("#place") == "Row 21"
    assert "20 answers not yet in a file" in tab.inner_text("#kept")
    answers = saved(tab, path := tmp_path / "downloads" / "answers.csv")
    assert "Every answer is in the file" in tab.inner_text("#kept")
    rows = answers["row"].astype(int)
    assert answers["y"].tolist() == [*map(str, true[rows[:20]]), *[""] * 20]
    assert answers["id"].tolist() == table["id"][rows].tolist()
    found = json.loads(cli("labels", *flags, "--holdout", path, "--json").stdout)
    assert sum(group["checked_again"] for group in found["groups"]) == 20
    cli("fit", *flags, "--holdout", path, "--out", tmp_path / "run")
    assert "stopped with 20 rows to go" in (tmp_path / "run" / "report.html").read_text()


def test_markup_and_formulas_stay_text_and_the_label_is_not_there(page, visit, tmp_path):
    tab = visit(page)
    for place in "#instructions p", "dd >> nth=1", "#classes bdi >> nth=1":
        assert tab.inner_text(place) == MARKUP
    assert tab.locator("dt").all_inner_texts() == ["score", "about"]
    assert "'score', 'about'" in tab.inner_text("footer") and "south" not in page.read_text()
    press(tab, "/")
    tab.keyboard.type("=1+2?")
    press(tab, "Enter", "?")
    first = saved(tab, tmp_path / "a.csv").iloc[0]
    assert (first["hired"], first["checker_note"]) == ("(cannot tell)", "'=1+2?")
    assert first["person"].startswith("'=0\"")


def test_work_goes_on_in_a_new_tab_or_from_the_file_elsewhere(page, visit, tmp_path):
    tab, other = visit(page), visit(page)
    tab.fill("#name", "Ann")
    press(tab, "Enter", "1", "ArrowRight", "2")
    expect(other.locator("#count")).to_have_text("2 of 30 checked")
    tab.close(), other.close()
    tab = visit(page)
    tab.click("#clear")
    assert "Save the file first" in tab.inner_text("#message")
    first = saved(tab, tmp_path / "a.csv")
    assert first["hired"][:4].tolist() == ["0", "", "1", ""] and first["checked_by"][0] == "Ann"

    elsewhere = visit(page, "second")
    first.assign(person="another").to_csv(tmp_path / "wrong.csv", index=False)
    elsewhere.set_input_files("#file", tmp_path / "wrong.csv")
    expect(elsewhere.locator("#message")).to_contain_text("Nothing was loaded")
    first.to_csv(tmp_path / "again.csv", sep=";", index=False)
    elsewhere.set_input_files("#file", tmp_path / "again.csv")
    expect(elsewhere.locator("#place")).to_have_text("Row 2")
    assert saved(elsewhere, tmp_path / "b.csv").equals(first)
    press(elsewhere, "ArrowLeft", "2")
    elsewhere.set_input_files("#file", tmp_path / "a.csv")
    expect(elsewhere.locator("#message")).to_contain_text("differs from this page in 1 row")
    assert saved(elsewhere, tmp_path / "c.csv")["hired"][0] == "1"


def test_a_slip_of_the_hand_answers_no_unseen_row_and_full_storage_is_told(page, visit):
    tab = visit(page)
    tab.dblclick("#classes button")
    tab.keyboard.down("1"), tab.keyboard.down("1"), tab.keyboard.up("1")
    assert tab.inner_text("#count") == "2 of 30 checked"
    tab.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    press(tab, "1")
    assert "This browser cannot keep them" in tab.inner_text("#kept")


@pytest.mark.slow
def test_2000_rows_of_100_classes_in_arabic_on_a_phone(visit, tmp_path):
    rows = np.arange(2000)
    texts = [f"هذه جملة رقم {n % 100}. " * 3 + "W" * 80 * (n % 2) for n in rows]
    train = pd.DataFrame({"id": rows, "text": texts, "y": [f"صنف {n % 100}" for n in rows]})
    plan = hf.plan_checks(train, budget=2000, label="y", text="text", id="id", penalty=1)
    plan.save(path := tmp_path / "checks.html")
    tab = visit(path, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True)
    assert tab.evaluate("getComputedStyle(document.getElementById('text')).direction") == "rtl"
    for _ in range(4):
        assert tab.evaluate(OVERFLOW) <= 0 and tab.evaluate("innerWidth") == 360
        tab.fill("#search", "صنف 7")
        assert tab.locator("#classes button:visible").count() == 11
        tab.tap("#classes .first")
    tab.keyboard.type("42\n")
    tab.evaluate("for (let n = 0; n < 1995; n++) document.getElementById('unsure').click()")
    assert tab.inner_text("#summary") == "Every row is checked. Thank you."
    answers = saved(tab, tmp_path / "a.csv")["y"].tolist()
    assert answers == [*["صنف 7"] * 4, "صنف 42", *["(cannot tell)"] * 1995]
