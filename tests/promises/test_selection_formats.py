"""What each format stored of a selection still means the same. No sample is ever made again."""

import json
from pathlib import Path

import pytest

import holdfair as hf
from holdfair.corpus.page import selection_page
from holdfair.report.html import write_page

KEPT = {1: "9 of 18 rows are kept", 2: "5 of 21 rows are kept"}


@pytest.fixture(params=KEPT)
def stored(request):
    folder = Path(__file__).with_name(f"format-{request.param}-selection")
    return json.loads((folder / "selection.json").read_text())


def test_its_report_can_be_written_again(stored, tmp_path):
    write_page(selection_page(stored), tmp_path / "report.html")
    assert KEPT[stored["format"]] in (tmp_path / "report.html").read_text()


def test_a_new_selection_has_every_key_that_it_had(stored):
    new = hf.select_text(["one text", "another"], ["trusted"], keep=0.5).to_dict()
    assert new.keys() >= stored.keys()
    for name in "settings", "verdict", "doubted":
        assert new[name].keys() >= stored[name].keys()
    for name in "groups", "examples":
        assert new[name][0].keys() >= stored[name][0].keys()
