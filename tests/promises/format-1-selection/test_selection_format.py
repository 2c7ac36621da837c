"""What format 1 stored of a selection still means the same. The sample is never made again."""

import json
from pathlib import Path

import holdfair as hf
from holdfair.corpus.page import selection_page
from holdfair.report.html import write_page

STORED = json.loads(Path(__file__).with_name("selection.json").read_text())


def test_its_report_can_be_written_again(tmp_path):
    write_page(selection_page(STORED), tmp_path / "report.html")
    assert "9 of 18 rows are kept" in (tmp_path / "report.html").read_text()


def test_a_new_selection_has_every_key_that_it_had():
    new = hf.select_text(["one text", "another"], ["trusted"], keep=0.5).to_dict()
    assert new.keys() >= STORED.keys()
    for name in "settings", "verdict", "doubted":
        assert new[name].keys() >= STORED[name].keys()
    for name in "groups", "examples":
        assert new[name][0].keys() >= STORED[name][0].keys()
