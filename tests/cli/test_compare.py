import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import multinomial

import holdfair as hf
from holdfair.metrics.paired import paired_interval


@pytest.fixture
def files(tmp_path):
    """All 400 rows are positive. Group b loses 30 of its 200, and a swaps 5 for 5."""
    rows = pd.DataFrame({"id": range(400), "label": 1, "g": np.repeat(["a", "b"], 200)})
    before, after = np.ones((2, 400), int)
    before[:5] = after[5:10] = after[200:230] = 0
    rows.assign(prediction=before).to_csv(tmp_path / "before.csv", index=False)
    rows.assign(prediction=after)[::-1].to_csv(tmp_path / "after.csv", index=False)
    return [tmp_path / "before.csv", tmp_path / "after.csv", "--group", "g", "--id", "id"]


@pytest.mark.charts
def test_a_harmed_group_fails_the_check(cli, files, tmp_path):
    result = cli(
        "compare",
        *files,
        "--check",
        "--json",
        "--max-accuracy-drop",
        0.1,
        "--out",
        tmp_path / "out",
        status=3,
    )
    document = json.loads(result.stdout)
    overall, a, b = document["changes"]
    assert (overall["change"]["value"], a["change"]["value"]) == (-0.075, 0)
    assert (a["gained"], a["lost"]) == (5, 5)
    # (1 - 31) / 202, give or take 1.96 * sqrt((32 / 202 - (30 / 202)²) / 202)
    assert b["change"] == pytest.approx({"value": -0.15, "low": -0.1994, "high": -0.0976}, abs=1e-4)
    assert document["failures"] == [b]
    assert "went from 100.0% to 85.0%" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (["--max-tpr-drop", 0.16], 0),
        (["--max-tpr-drop", 0.16, "--strict"], 3),
        (["--max-tpr-drop", 0.21, "--strict"], 0),
    ],
)
def test_limits_decide_the_check(cli, files, flags, status):
    cli("compare", *files, "--check", "--max-accuracy-drop", 0.2, *flags, status=status)


def test_a_change_that_chance_explains_passes_and_more_false_alarms_fail():
    assert not hf.compare_predictions([1] * 10, [1] * 10, [1] * 8 + [0] * 2, ["a"] * 10).failures()
    labels = [0] * 100 + [1] * 100
    flagged = hf.compare_predictions(labels, labels, [1] * 200, ["a"] * 200)
    assert [each.rate for each in flagged.failures()] == ["accuracy", "fpr"]


@pytest.mark.parametrize("rows", [10, 40, 150])
@pytest.mark.parametrize(("up", "down"), [(0.01, 0.01), (0.02, 0.2), (0.3, 0.3), (0.001, 0.1)])
def test_the_interval_covers_the_true_change(rows, up, down):
    outcomes = np.array(
        [(g, d, rows - g - d) for g in range(rows + 1) for d in range(rows + 1 - g)]
    )
    low, high = paired_interval(outcomes[:, 0], outcomes[:, 1], rows)
    probabilities = multinomial.pmf(outcomes, rows, [up, down, 1 - up - down])
    assert probabilities[(low <= up - down) & (up - down <= high)].sum() > 0.935


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[1:], "400 rows"),
        (lambda rows: rows.replace({"id": {7: 8}}), "The id '7'"),
        (lambda rows: rows.assign(label=rows["id"] != 7).astype({"label": int}), "Row 8 "),
    ],
)
def test_other_rows_are_refused(cli, files, change, cause):
    change(pd.read_csv(files[1])).to_csv(files[1], index=False)
    assert cause in cli("compare", *files, status=2).stderr


def test_runs_bring_their_own_groups(cli, tables, tmp_path):
    for name, flags in {"a": [3], "b": [60], "c": [3, "--test", tmp_path / "test.csv"]}.items():
        cli("train", *tables, "--guide", "uniform", "--steps", *flags, "--out", tmp_path / name)
    document = json.loads(cli("compare", tmp_path / "a", tmp_path / "b", "--json").stdout)
    for key in "accuracy", "attribute", "tprd", "fpr_gap":
        assert document["after"][key] == hf.Run.open(tmp_path / "b").metrics[key]
    assert "different rows" in cli("compare", tmp_path / "a", tmp_path / "c", status=2).stderr


def test_runs_that_read_other_columns_of_the_same_rows_can_be_compared(cli, tables, tmp_path):
    for name, flags in {"blind": [], "aware": ["--group-inputs"]}.items():
        cli("train", *tables, "--model", "linear", *flags, "--out", tmp_path / name)
    assert hf.compare_runs(tmp_path / "blind", tmp_path / "aware").before.rows == 200
