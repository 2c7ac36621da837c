"""What format 1 stored still opens. The samples are never made again: a new format adds its own."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.core.checkpoints import Checkpoint
from holdfair.core.disk import open_rows
from holdfair.study.grid import Study
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "stored")


def test_a_run_predicts_what_it_did(stored, cli):
    run = hf.Run.open(stored / "run")
    was, rows = pd.read_parquet(run.file("predictions.parquet")), stored / "rows.csv"
    now = hf.predict(run, rows, aligned=False).set_index("row").loc[was["row"]]
    np.testing.assert_allclose(now["confidence"], was["confidence"], atol=1e-5)
    assert "Report:" in cli("report", run.folder).stdout


def test_a_reference_keeps_its_values(stored):
    reference = hf.Reference.load(stored / "run")
    written = pd.read_parquet(stored / "run/reference.parquet")["irreducible_loss"]
    assert reference.values.tolist() == written.tolist()
    assert reference.repair["asked"] == "auto"


def test_a_study_holds_its_recipe_and_its_arms(stored):
    record = Study.open(stored / "study").record
    assert record.recipe == load_recipe(str(stored / "recipe.toml"))
    assert len(record.trials) == 16


def test_a_checkpoint_and_a_cache_open(stored):
    checkpoint = Checkpoint(stored / "checkpoint.safetensors")
    assert checkpoint.load()["loop"]["steps"].tolist() == [3, 3]
    assert open_rows(stored / "cache.v1.npy")[:].tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("name", ["run/run.json", "study/study.json"])
def test_a_newer_or_truncated_record_is_named(stored, cli, name):
    path, text = stored / name, (stored / name).read_text()
    path.write_text(json.dumps(json.loads(text) | {"format": 99}))
    assert "Upgrade holdfair" in cli("report", path.parent, status=2).stderr
    path.write_text(text[:-20])
    assert "is damaged" in cli("report", path.parent, status=2).stderr


def test_one_flipped_bit_in_the_weights_is_named(stored):
    content = bytearray((path := stored / "run/model.safetensors").read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)
    with pytest.raises(hf.HoldfairError, match="wrong checksum"):
        hf.predict(stored / "run", stored / "rows.csv")


def test_the_command_that_made_a_run_still_recognises_it(stored, cli):
    before = (stored / "run/run.json").read_bytes()
    flags = "--split", "0.2,0.3", "--label", "hired", "--group", "region", "--steps", 20
    said = cli("train", "--train", stored / "rows.csv", *flags, "--out", stored / "run").stderr
    assert "already holds this run" in said
    assert (stored / "run/run.json").read_bytes() == before


def test_a_recipe_still_plans_the_runs_that_its_study_has(stored):
    record = Study.open(stored / "study").record
    planned = plan(record.recipe, partial(read_source, place=None))[0]
    assert [(t.arm, t.seed) for t in planned] == [(t.arm, t.seed) for t in record.trials]


@pytest.mark.parametrize("model", ["trees", "linear"])
def test_a_fitted_run_keeps_its_predictions_and_its_soft_labels(model):
    run = hf.Run.open(Path(__file__).with_name("format-1-learners") / model)
    was = pd.read_parquet(run.file("predictions.parquet"))
    now = (
        hf.predict(run, run.folder.with_name("rows.csv"), aligned=False)
        .set_index("row")
        .loc[was["row"]]
    )
    np.testing.assert_allclose(now["confidence"], was["confidence"], atol=1e-5)
    written = pd.read_parquet(run.file("reference.parquet")).filter(like="probability_of")
    np.testing.assert_array_equal(hf.Reference.load(run.folder).values, written)


def test_a_run_keeps_its_thresholds_and_can_choose_them_again(tmp_path):
    stored = Path(__file__).with_name("format-1-learners")
    run = hf.Run.open(stored / "thresholds")
    was = pd.read_parquet(run.file("predictions.parquet"))
    now = hf.predict(run, stored / "rows.csv", aligned=False).set_index("row").loc[was["row"]]
    assert list(now["prediction"]) == list(was["prediction"])
    again = hf.decide(run, recall=0.8, equalise="tpr", out=tmp_path / "again").record
    assert again.decision.by_group == pytest.approx(run.record.decision.by_group)
    assert again.framing.harm == "miss"
