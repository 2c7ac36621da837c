"""Valid inputs that combine options, or have a rare shape."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import holdfair as hf
from holdfair.io.sets import Sets
from holdfair.runs.pages import run_page


def checked(rows):
    return rows.assign(hired=rows["true"])


def test_good_sources_of_a_rare_class_are_not_taken_for_constants():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"score": rng.normal(size=6000)})
    true = table["score"] > 2.4
    errors = {"a": (0.05, 0), "b": (0.05, 0), "c": (0.05, 3e-4), "poor": (0.5, 0.03), "no": (1, 0)}
    for name, (missed, invented) in errors.items():
        table[f"by_{name}"] = 1 * (rng.random(6000) < np.where(true, 1 - missed, invented))
    found = hf.check_labels(table, label="by_*", model="linear")
    assert [each.source for each in found.sources if each.adds_nothing] == ["by_no"]
    assert np.sum(found.rows["suggested"].astype(int) != true) < 0.2 * true.sum()


def test_a_group_that_was_checked_whole_is_not_called_unchecked(people, columns):
    train = people(300, 0, south=0.1)
    is_south = train["region"] == "south"
    rows = checked(train).assign(inclusion_probability=np.where(is_south, 1, 0.25))
    found = hf.check_labels(train, rows[is_south | (train.index < 75)], **columns)
    assert is_south.sum() >= 20
    assert not any("Nothing shows" in note for note in found.notes)


def test_rows_of_a_test_file_are_in_no_set_that_is_split_off(people, columns):
    train = people(200, 0).assign(family=np.arange(200) // 4)
    sets, _ = Sets.of(train, test=checked(train[:30]), split=0.2, entity="family", **columns)
    used = pd.concat([sets.rows[role].table for role in ("train", "holdout")])
    assert sorted(used["person"]) == sorted(train["person"][32:])
    assert (sets.checks["test"].sampling["original"] == -1).all()


def test_a_plan_shows_each_rows_own_inputs_once_test_rows_are_set_aside(people, columns):
    train = people(200, 0)
    rows = hf.plan_checks(train, test=checked(train[:30]), budget=20, **columns).rows
    assert rows["score"].tolist() == train.set_index("person")["score"][rows["person"]].tolist()


def test_a_check_may_stand_beside_any_annotation(people, columns):
    train = people(50, 0)
    both = [train.assign(who="a", gold=None), train.assign(who="b", gold=train["true"][:20])]
    table = pd.concat(both, ignore_index=True)
    sets, _ = Sets.of(table, source="who", truth="gold", **columns)
    assert sets.checks["holdout"].sampling["original"].tolist() == list(range(20))
    assert sets.rows["train"].table["person"].tolist() == train["person"].tolist()


@pytest.mark.parametrize("name", ["prediction", "score", "truth"])
def test_a_group_may_be_named_as_an_argument_is(people, name):
    table = people(100, 0)
    guesses, truth = 1 * (table["score"] > 0), table["true"].where(table.index < 15)
    found = hf.group_metrics(table["hired"], guesses, {name: table["region"]}, truth=truth)
    assert [each.group for each in found.groups] == ["north", "south"]


def test_a_row_added_to_a_planned_test_file_leaves_the_others_weighted(people, columns, tmp_path):
    test = people(4, 1).assign(inclusion_probability=[0.5, 0.1, 0.25, np.nan])
    run = hf.fit_model(people(100, 0), test=test, out=tmp_path / "run", **columns)
    assert pd.read_parquet(run.file("checks.parquet"))["weight"].tolist() == [2, 10, 4, 0]


def test_the_best_model_is_measured_on_a_holdout_that_was_split_off(people, columns, tmp_path):
    train, options = people(100, 0), columns | {"model": None, "quality": "best"}
    run = hf.fit_model(train, split=0.3, out=tmp_path / "run", **options)
    stored = pd.read_parquet(run.file("predictions.parquet"))
    assert run.record.evaluated_on == "holdout"
    expected = hf.load(run).predict_proba(train.iloc[stored["row"]])[:, 1]
    np.testing.assert_allclose(stored["probability_of_1"], expected, rtol=1e-6)


def test_one_entity_cannot_be_cross_fitted(people, columns, tmp_path):
    train = people(100, 0).assign(site="only")
    with pytest.raises(hf.HoldfairError, match="too few entities"):
        hf.fit_model(train, checked(train[:30]), entity="site", out=tmp_path / "run", **columns)


def test_a_run_without_entities_does_not_pass_for_one_with_them(people, columns, tmp_path):
    train = people(100, 0).assign(family=np.arange(100) // 4)
    options = columns | {"inputs": "score", "out": tmp_path / "run"}
    hf.fit_model(train, **options)
    with pytest.raises(hf.HoldfairError, match="its entity is None, not 'family'"):
        hf.fit_model(train, entity="family", **options)


def test_fitting_again_returns_the_estimator_again(people, columns, tmp_path):
    options = columns | {"model": LogisticRegression(), "out": tmp_path / "run"}
    first, second = (hf.fit_model(people(100, 0), **options).estimator for _ in range(2))
    np.testing.assert_array_equal(first.coef_, second.coef_)


def test_a_report_speaks_of_no_checks_and_no_holdout_that_it_lacked(people, columns, tmp_path):
    train = people(100, 0)
    run = hf.fit_model(train, out=tmp_path / "two", **columns | {"label": ["hired", "true"]})
    assert run_page(run).story["Whose labels were wrong"][0].startswith("No sample was checked")
    train.assign(true=train["true"][:5]).to_csv(tmp_path / "train.csv", index=False)
    run = hf.fit_model(tmp_path / "train.csv", truth="true", out=tmp_path / "run", **columns)
    assert "--holdout" not in run_page(run).commands[0]


def test_separate_rows_that_were_certain_to_be_drawn_still_count(people, columns):
    holdout = people(100, 1)
    holdout["inclusion_probability"] = np.where(holdout["region"] == "south", 1, 0.1)
    found = hf.check_labels(people(300, 0), holdout, **columns)
    assert not any("Nothing shows" in note for note in found.notes)
    assert all(group.wrong.high < 1 for group in found.groups)


def test_rows_that_fit_learned_from_do_not_calibrate_its_threshold(tmp_path):
    """Taken for unseen rows, the split holdout made the scores look sure, and recall fell short."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(3000, 8))).add_prefix("x")
    table["y"] = 1 * (table["x0"] + rng.logistic(size=3000) > 1)
    run = hf.fit_model(table, label="y", split=(0.3, 0.3), recall=0.8, out=tmp_path)
    assert run.metrics["overall"]["tpr"]["low"] < 0.8 < run.metrics["overall"]["tpr"]["high"]
