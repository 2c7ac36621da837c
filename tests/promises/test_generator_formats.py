"""Stored generators still open. `without-kinds` was made by release 1."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import holdfair as hf
from holdfair.study.recipe import load_recipe


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1-generators"), tmp_path / "stored")


@pytest.mark.parametrize(("name", "is_newer"), [("without-kinds", False), ("with-kinds", True)])
def test_a_report_shows_what_its_run_measured(stored, cli, name, is_newer):
    printed = cli("report", stored / name).stdout
    assert "By stripes" in printed
    assert ("Poor samples" in printed) == ("Kinds of row" in printed) == is_newer
    assert len(hf.Reference.load(stored / name).sample_weight()) == 200


def test_a_run_draws_what_it_did_and_knows_its_samples(stored, cli):
    again = cli("sample", stored / "with-kinds", "--count", 2, "--out", stored / "samples")
    assert "already holds these images" in again.stderr
    cli("sample", stored / "with-kinds", "--count", 2, "--out", stored / "new")
    was, now = (np.asarray(Image.open(stored / each / "000001.png")) for each in ("samples", "new"))
    np.testing.assert_allclose(now.astype(int), was, atol=1)


def test_a_recipe_keeps_its_choice_of_rows(stored):
    recipe = load_recipe(str(stored / "recipe.toml"))
    assert recipe.data.only == {"coarse_label": ("landscapes", "plants")}
