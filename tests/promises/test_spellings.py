"""Release 1 kept the `.0` in the names of classes, groups and categories. Its runs still work."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1-floats"), tmp_path / "stored")


def test_it_predicts_what_it_did_under_the_names_that_it_had(stored):
    was = pd.read_parquet(stored / "run/predictions.parquet")
    now = (
        hf.predict(stored / "run", stored / "rows.csv", aligned=False)
        .set_index("row")
        .loc[was["row"]]
    )
    assert list(now["prediction"]) == list(was["prediction"])
    np.testing.assert_allclose(now["probability_of_1.0"], was["probability_of_1.0"], atol=1e-5)


def test_it_is_reported_compared_and_measured_again_with_the_same_groups(stored, cli):
    run = hf.Run.open(stored / "run")
    assert "2.0" in cli("report", run.folder).stdout
    assert hf.compare_runs(run.folder, run.folder).changes[0].change.value == 0
    again = hf.decide(run, threshold=0.5, out=stored / "again")
    assert again.to_frame()["tpr"].tolist() == run.to_frame()["tpr"].tolist()
    assert "no test rows" not in cli("report", again.folder).stdout


def test_flags_may_still_spell_a_name_that_way(stored):
    options = {"label": "hired", "group": "region", "positive": "1.0", "rename": {"2.0": "south"}}
    rows = stored / "rows.csv"
    audit = hf.audit_holdout(rows, rows, target={"1.0": 1, "south": 3}, **options)
    assert sorted(audit.to_frame()["target_share"]) == [0.25, 0.75]
