"""What format 2 of a run stored still opens, as do receipts. The samples are never made again."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf

DATA = "--train=rows.csv", "--id=person", "--label=by_*", "--group=region", "--ignore=review"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name("format-2"), tmp_path / "stored"))


@pytest.mark.parametrize("name", ["trees", "blend-of-trees", "blend-of-text"])
def test_a_run_predicts_what_it_did(name):
    now = hf.load(name).predict_proba(pd.read_csv("rows.csv"))[:, 1]
    np.testing.assert_allclose(now, pd.read_csv("probabilities.csv")[name], atol=1e-5)


def test_figures_are_worked_out_again_from_the_stored_checks():
    was, again = hf.Run.open("trees").metrics, hf.decide("trees", out="again").metrics
    assert again["measured_on"] == "checked rows"
    assert again["accuracy"] == pytest.approx(was["accuracy"])


def test_the_plan_and_the_command_that_made_a_run_still_recognise_it(cli):
    said = cli("fit", *DATA, "--holdout=checked.csv", "--out=trees").stderr
    assert "already holds this run" in said


def test_a_receipt_tells_an_untouched_file_from_an_edited_one(cli):
    assert "Wrote 240" in cli("labels", *DATA, "--holdout=checked.csv", "--out=labels.csv").stdout
    refusal = cli("plan", "--recheck", *DATA, "--budget=80", "--out=checked.csv", status=2).stderr
    assert "was changed after holdfair wrote it" in refusal
