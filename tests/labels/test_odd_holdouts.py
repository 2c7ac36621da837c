"""Holdouts that are at fault in one group, or too thin to use."""

import pytest
from torch import nn

import holdfair as hf


@pytest.mark.parametrize("rows", ["index < 5", "hired == 0"])
def test_labels_says_in_the_terminal_that_a_holdout_is_too_thin(cli, people, tmp_path, rows):
    people(500, 0).to_csv(train := tmp_path / "train.csv", index=False)
    people(100, 1).query(rows).to_csv(holdout := tmp_path / "holdout.csv", index=False)
    flags = "--label", "hired", "--group", "region", "--inputs", "score"
    assert "too thin" in cli("labels", "--train", train, "--holdout", holdout, *flags).stdout


@pytest.mark.parametrize("rows", ["region == 'north' or hired == 0", "region == 'north'"])
def test_a_group_whose_positives_the_holdout_lacks_is_left_alone(people, columns, tmp_path, rows):
    train, holdout = people(3000, 0), people(500, 1).query(rows)
    run = hf.fit_model(train, holdout, people(2000, 2), out=tmp_path / "run", **columns)
    kept = hf.Reference.load(run.folder).values[train["region"] == "south", 1].mean()
    assert kept == pytest.approx(train.query("region == 'south'")["hired"].mean(), abs=0.03)
    assert "could not check the training labels of 'south'" in run.metrics["verdict"]["headline"]


def test_one_group_that_is_coded_the_other_way_round_is_refused(people, columns):
    holdout = people(400, 1, south=0.25)
    holdout["hired"] ^= 1 * (holdout["region"] == "south")
    with pytest.raises(hf.HoldfairError, match=r"group 'south' alone.*other way round"):
        hf.check_labels(people(2000, 0), holdout, **columns)


def test_a_model_that_has_learned_nothing_accuses_no_holdout(clusters):
    """Its first weights tie each class to some other one, in both sets alike."""
    sets = [clusters([rows] * 30, seed, apart=8) for seed, rows in enumerate([40, 20])]
    reference = hf.fit_labels(lambda: nn.Linear(30, 30), *sets, steps=2)
    assert len(reference) == 1200
