"""`fit` and `--guide relabel`, from files to a model."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from torch import nn

import holdfair as hf
from holdfair.labels import out_of_fold


def recall(run, group):
    return next(g["tpr"]["value"] for g in run.metrics["groups"] if g["group"] == group)


@pytest.mark.parametrize("model", ["trees", "linear", "mlp"])
def test_hidden_positives_are_found_again(model, people, columns, tmp_path):
    sets = people(3000, 0, missed=0.6), people(600, 1), people(3000, 2)
    options = columns | {
        "model": model,
        "group_inputs": True,
        "steps": 150 * (model == "mlp") or None,
    }
    fitted = hf.fit_model(*sets, out=tmp_path / "fit", **options)
    plain = hf.train_model(*sets, guide="uniform", out=tmp_path / "plain", **options)
    assert recall(plain, "south") < 0.4 < 0.7 < recall(fitted, "south")
    assert recall(fitted, "north") == pytest.approx(recall(plain, "north"), abs=0.1)
    assert "Relabelling won" in (tmp_path / "fit/report.html").read_text()
    assert (hf.predict(fitted, sets[2])["prediction"].astype(int) == sets[2]["true"]).mean() > 0.83


def test_where_nothing_is_better_fit_is_the_plain_run_and_loads_no_torch(people, cli, tmp_path):
    flags = ["--label", "hired", "--group", "region", "--inputs", "score"]
    for seed, (role, rows) in enumerate({"train": 2000, "holdout": 10, "test": 300}.items()):
        people(rows, seed).to_csv(tmp_path / f"{role}.csv", index=False)
        flags += [f"--{role}", tmp_path / f"{role}.csv"]
    script = "import sys, holdfair.cli as c; c.main(standalone_mode=False); "
    script += "sys.exit('torch' in sys.modules)"
    subprocess.run(
        [sys.executable, "-c", script, "fit", *flags, "--out", tmp_path / "fit"], check=True
    )
    cli("train", *flags, "--model", "trees", "--out", tmp_path / "plain")
    assert (tmp_path / "fit/model.txt").read_text() == (tmp_path / "plain/model.txt").read_text()
    again = cli("fit", *flags, "--out", tmp_path / "fit")
    assert "already holds this run" in again.stderr
    assert "Only plain training was possible" in again.stdout
    assert "Accuracy" in cli("compare", tmp_path / "plain", tmp_path / "fit").stdout


def test_clean_labels_mostly_stand(people, columns):
    kept = []
    for seed in range(12):
        train = people(1500, seed)
        chosen = hf.score_rows(train, people(300, 100 + seed), guide="best", **columns)
        kept.append(chosen.details["relabelling"]["applied"] == "plain")
        assert np.array_equal(chosen.values[:, 1], train["hired"]) == kept[-1]
    assert np.mean(kept) > 0.6


@pytest.mark.parametrize("held", [[60, 60, 60], [150, 25, 5], [5, 25, 150], [90, 0, 90]])
def test_a_rule_is_undone_and_a_skewed_holdout_starves_no_class(held, clusters):
    inputs, true = clusters([500] * 3, 0)
    given = np.where((true == 2) & (inputs[:, 0] > -0.3), 0, true)
    drawn = "by-class" if 0 in held else None  # unstated, rows of the missing class are left alone
    reference = hf.fit_labels(LogisticRegression(), (inputs, given), clusters(held, 1), drawn=drawn)
    is_right = reference.values.argmax(axis=1) == true
    assert is_right.mean() > np.mean(given == true) + 0.03
    assert min(is_right[true == each].mean() for each in (0, 1)) > 0.85
    notes = " ".join(reference.details["relabelling"]["notes"])
    assert ("no row of '1'" in notes) == (0 in held)
    assert ("by class" in notes) == (len(set(held)) > 1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows[:5], "5 independent rows, too few"),
        (lambda rows: pd.concat([rows[:5]] * 9).assign(person=range(45)), "5 independent rows"),
        (lambda rows: rows[rows["hired"] == 1], "Every holdout row has the class '1'"),
    ],
)
def test_a_holdout_that_shows_nothing_changes_nothing(change, message, people, columns, caplog):
    train = people(300, 0, missed=0.5)
    reference = hf.score_rows(train, change(people(100, 1)), guide="relabel", **columns)
    assert message in caplog.text
    np.testing.assert_array_equal(reference.values[:, 1], train["hired"])


@pytest.mark.parametrize(("codes", "rows"), [([1, 0], 15), ([0, 2, 1, 3], 20), ([1, 2, 0], 20)])
def test_classes_that_are_coded_otherwise_are_refused(codes, rows, clusters):
    train, (inputs, labels) = clusters([200] * len(codes), 0), clusters([rows] * len(codes), 1)
    with pytest.raises(hf.HoldfairError, match="coded the other way round"):
        hf.fit_labels(LogisticRegression(), train, (inputs, np.array(codes)[labels]))


def test_no_model_scores_a_row_whose_family_it_saw(people, columns, monkeypatch):
    train = people(200, 0).assign(family=np.arange(200) // 4)
    holdout = pd.concat([train[:40], people(40, 1).assign(family=np.arange(30, 70))])
    scored, real = [], out_of_fold.out_of_fold

    class Spy:
        details = None

        def fit(self, rows, **_):
            self.seen = set(rows.entities)
            return self

        def log_probabilities(self, rows):
            scored.extend(entity in self.seen for entity in rows.entities)
            return np.full((len(rows), 2), np.log(0.5))

    monkeypatch.setattr(out_of_fold, "out_of_fold", lambda data, _, seed: real(data, Spy(), seed))
    hf.score_rows(train, holdout, guide="relabel", entity="family", **columns)
    assert scored == [False] * 280


def test_soft_labels_and_weights_are_exported_and_reused(people, cli, tmp_path):
    train = people(800, 0, invented=0.4)
    train.to_csv(tmp_path / "train.csv", index=False)
    people(300, 1).to_csv(tmp_path / "holdout.csv", index=False)
    flags = ["--train", tmp_path / "train.csv", "--holdout", tmp_path / "holdout.csv"]
    flags += ["--label", "hired", "--group", "region", "--inputs", "score", "--id", "person"]
    flags += ["--guide", "relabel", "--model", "linear"]
    cli("score", *flags, "--out", tmp_path / "soft.parquet")
    table = pd.read_parquet(tmp_path / "soft.parquet")
    assert list(table)[:5] == ["row", "person", "suggested", "weight", "probability_of_0"]
    assert table["weight"][train["hired"] != train["true"]].mean() < 0.5
    said = cli("train", *flags, "--reference", tmp_path / "soft.parquet", "--out", tmp_path / "run")
    assert "Reusing the reference" in said.stderr
    pd.testing.assert_frame_equal(
        hf.Reference.load(tmp_path / "run").to_frame(), table.iloc[:, :-1]
    )


def test_a_users_own_loop_learns_the_corrected_labels(clusters):
    (inputs, true), holdout = clusters([300] * 3, 0), clusters([40] * 3, 1)
    train = inputs, np.where((true == 2) & (inputs[:, 0] > -0.5), 0, true)
    reference = hf.fit_labels(lambda: nn.Linear(3, 3), train, holdout, steps=60, learning_rate=0.1)
    torch.manual_seed(0)
    guide, model = hf.Relabel(reference, holdout), nn.Linear(3, 3)
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for batch in [*guide.loader(train, 32)] * 3:
        optimiser.zero_grad()
        guide.loss(model, batch).backward()
        optimiser.step()
    guesses = model(torch.tensor(inputs).float()).argmax(dim=1).numpy()
    assert np.mean(guesses[true == 2] == 2) > 0.8 > 0.4 > np.mean(train[1][true == 2] == 2)
    with pytest.raises(hf.HoldfairError, match="needs soft labels"):
        hf.Relabel(hf.Reference.from_losses([1.0]))


def test_the_holdout_counts_as_its_rows_would_among_the_training_rows():
    details = {"relabelling": {"holdout_weights": [1, 1], "fresh_holdout_share": 1}}
    reference = hf.Reference("soft_label", np.full((30, 2), 0.5, np.float32), "", "", None, details)
    train, holdout = ((np.ones((rows, 1)), np.zeros(rows, int)) for rows in (30, 10))
    guide, model = hf.Relabel(reference, holdout), nn.Linear(1, 2, bias=False)
    model.weight.data = torch.tensor([[0.8], [0.2]]).log()
    expected = -(30 * np.log([0.8, 0.2]).mean() + 10 * np.log(0.8)) / 40
    assert guide.loss(model, next(iter(guide.loader(train, 1)))).item() == pytest.approx(expected)


def test_runs_on_other_rows_are_not_reported_as_seeds_of_one_arm(people, columns, tmp_path):
    from holdfair.study.grid import sibling_grid

    test = people(100, 9)
    for seed, rows in enumerate([0, 0, 1]):
        hf.fit_model(people(200, rows), test=test, seed=seed, out=tmp_path / str(seed), **columns)
    assert [list(seeds) for seeds in sibling_grid(tmp_path).runs.values()] == [[0, 1], [2]]
