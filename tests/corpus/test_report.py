"""The report, the gate, and the audit of another tool's subset."""

import json
from pathlib import Path

import pytest

import holdfair as hf


def test_the_check_fails_when_a_language_is_starved(select):
    select("--group=lang", "--check")
    flags = "--keep=0.3", "--group=lang", "--repair=none"
    assert "Less than half of the target share" in select(*flags).stdout
    select(*flags, "--check", status=3)


def test_clusters_are_shown_by_their_own_rows(select, rows):
    document = json.loads(select("--json").stdout)
    kept = [each for each in document["examples"] if each["kept"]]
    languages = {each["group"]: rows[each["row"]]["lang"] for each in kept}
    assert sorted(languages.values()) == ["eng", "hau", "rus", "zho"]
    assert all(rows[each["row"]]["text"].startswith(each["text"][:20]) for each in kept)
    assert all(rows[each["row"]]["junk"] for each in document["examples"] if each["doubt"])


@pytest.mark.parametrize("group", [["--group=lang"], []])
def test_a_subset_is_audited_by_its_texts(select, rows, write_lines, group):
    good = [{"text": row["text"] + "\n", "lang": row["lang"]} for row in rows if not row["junk"]]
    write_lines("fair.jsonl", good[::-2])
    select("--subset=fair.jsonl", *group, "--check", budget=())
    narrow = [{"text": row["text"]} for row in good if row["lang"] != "zho"]
    write_lines("narrow.jsonl", [*narrow, narrow[0], {"text": "from elsewhere"}])
    result = select("--subset=narrow.jsonl", *group, "--check", "--json", budget=(), status=3)
    document = json.loads(result.stdout)
    assert sorted(each["kept_rows"] for each in document["groups"]) == [0, 60, 60, 120]
    assert any("matches 2 rows of the subset" in note for note in document["notes"])


def test_a_subset_of_another_corpus_is_refused(rows, trusted):
    with pytest.raises(hf.HoldfairError, match="No text of the subset"):
        hf.select_text(rows, trusted, subset=["from elsewhere"])


def test_rows_that_the_holdout_shares_are_counted(rows, trusted):
    assert "shares 7 rows" in " ".join(hf.select_text(rows + trusted[:7], trusted, keep=0.5).notes)


@pytest.mark.charts
def test_users_text_stays_text(select, rows, write_lines):
    markup = "<script>alert(1)</script> [bold]$\\frac{$ {{ 7 * 7 }} \x1b[31m"
    marked = [row | {"text": markup + row["text"], "lang": markup} for row in rows[:40]]
    write_lines("train.jsonl", marked)
    printed = select("--group=lang", "--report=report").stdout
    page = Path("report/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; [bold]$\\frac{$ {{ 7 * 7 }}" in page
    assert "\x1b" not in printed
    stored = json.loads(Path("report/selection.json").read_text())
    assert (stored["format"], stored["groups"][0]["group"]) == (2, markup)


def test_another_commands_report_is_not_replaced(select):
    Path("report.html").write_text("of a run")
    assert "has another report" in select("--report=.", status=2).stderr


@pytest.mark.parametrize("quotes", [True, False])
def test_the_report_says_that_it_quotes_rows_or_holds_none(select, rows, write_lines, quotes):
    write_lines("train.jsonl", [row | {"text": f"555-0199 {row['text']}"} for row in rows])
    printed = select("--report=report", *["--no-examples"] * (not quotes)).stdout
    page, stored = (Path("report", name).read_text() for name in ("report.html", "selection.json"))
    assert ["555-0199" in each for each in (printed, page, stored)] == [quotes] * 3
    assert ("This report quotes rows" in page) == quotes
