import base64
import re
from xml.etree import ElementTree

import pandas as pd
import pytest

from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import moved

HOSTILE = {"north": "<script>alert(1)</script>", "south": r"$\oops$ & 东"}

pytestmark = pytest.mark.charts


def test_a_report_stands_alone_and_keeps_names_as_text(cli, tables, tmp_path):
    for name in ("train.csv", "holdout.csv"):
        pd.read_csv(tmp_path / name).replace(HOSTILE).to_csv(tmp_path / name, index=False)
    cli("train", *tables, "--steps", 20, "--out", tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sources and all(source.startswith("data:") for source in sources)
    chart = ElementTree.fromstring(base64.b64decode(sources[0].partition(",")[2]))
    assert set(HOSTILE.values()) <= set(chart.itertext())


def test_a_paired_change_has_students_interval():
    change = Mean.of_change({0: 0.1, 1: 0.5, 2: 0.9, 3: 0.0}, {0: 0.2, 1: 0.7, 2: 1.2})
    assert (change.value, change.seeds) == (pytest.approx(0.2), 3)
    assert change.high == pytest.approx(0.2 + 4.3027 * 0.1 / 3**0.5, abs=1e-4)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ([-0.19, -0.2, -0.21], "TPR fell 20.0 points (17.5 to 22.5)"),
        ([0.1, 0.2, 0.3], "TPR showed no clear change (+20.0 points, -4.8 to +44.8)"),
        ([0.1], "TPR rose 10.0 points (one seed)"),
    ],
)
def test_a_change_is_worded_no_more_strongly_than_its_interval(changes, words):
    assert moved("TPR", Mean.of(changes)) == words
