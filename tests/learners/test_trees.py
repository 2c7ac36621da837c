from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import TargetEncoder

import holdfair as hf
from holdfair.commands.inputs import fitting_inputs
from holdfair.core.split import Split
from holdfair.io.sets import Sets
from holdfair.model.learner import Examples
from holdfair.model.target_encoding import encoded
from holdfair.model.trees import Trees


def rows_of(labels, **columns):
    ids, classes = np.arange(len(labels)), tuple(map(str, range(labels.max() + 1)))
    digests = pd.util.hash_array(ids + 1)
    return Split(pd.DataFrame(columns), ids, digests, labels, classes, pd.DataFrame(index=ids))


@pytest.mark.parametrize(("classes", "jobs"), [(2, 8), (3, 9), (10, 10)])
@pytest.mark.parametrize("others", [["noise"], []], ids=["beside noise", "alone"])
def test_few_rows_learn_a_category_that_decides_the_label(classes, jobs, others, tmp_path):
    rng = np.random.default_rng(0)
    job = rng.permutation(570) % jobs
    table = pd.DataFrame({"job": [f"j{n}" for n in job], "noise": rng.normal(size=570)})
    table = table[["job", *others]].assign(y=job % classes)
    run = hf.train_model(table[:170], test=table[170:], label="y", model="trees", out=tmp_path)
    assert run.metrics["accuracy"]["value"] == 1
    assert (hf.load(run).predict(table[170:]) == table["y"][170:]).all()


@pytest.mark.parametrize("rows", [30, 300])
def test_soft_labels_of_three_classes_and_no_column_to_split_give_the_prior(rows):
    given = rows_of(np.arange(rows) % 3, same=np.ones(rows))
    targets = np.random.default_rng(0).dirichlet([6, 3, 1], rows)
    found = np.exp(Trees().fit(given, targets=targets).log_probabilities(given))
    np.testing.assert_allclose(found, np.tile(targets.mean(axis=0), (rows, 1)), atol=1e-6)


def test_effects_are_scikit_learns_target_encoding():
    rng = np.random.default_rng(0)
    town, labels = rng.integers(20, size=400), rng.integers(3, size=400)
    rows = rows_of(labels, town=pd.Categorical(town))
    theirs = TargetEncoder(smooth=10).fit(town[:, None], labels)
    expected = theirs.transform(np.arange(21)[:, None]) - theirs.target_mean_
    effects, _ = encoded(Examples.of(rows, None, None), 0)
    np.testing.assert_allclose(effects["town"], expected, atol=1e-6)


def test_no_label_of_a_rows_family_has_a_part_in_its_encoding():
    rng, people = np.random.default_rng(0), np.arange(400, dtype=np.uint64) // 4 + 1
    rows = rows_of(rng.integers(2, size=400), town=pd.Categorical(rng.integers(5, size=400)))
    rows, targets = replace(rows, entities=people), np.eye(2)[rows.labels]
    flipped = np.where((people == 1)[:, None], [0.1, 0.9], targets)
    was, now = (encoded(Examples.of(rows, t, None), 0)[1]["town"] for t in (targets, flipped))
    np.testing.assert_allclose(was[people == 1], now[people == 1], atol=1e-7)
    assert not np.allclose(was, now)


def test_the_effect_of_a_category_of_two_rows_is_not_stored():
    rows = rows_of(np.array([1, 1, 1, 1, 1, 0, 0, 0]), town=pd.Categorical(list("aabbbccc")))
    effects, _ = encoded(Examples.of(rows, None, None), 0)
    assert np.sign(effects["town"][:, 0]).tolist() == [0, 1, -1, 0]


def test_rows_too_few_to_stop_on_get_few_rounds_however_many_are_allowed():
    rows = rows_of(np.arange(40) % 2, score=np.arange(40) % 2 + np.arange(40) / 50)
    assert Trees(rounds=2500).fit(rows).details["rounds"] == 50


@pytest.mark.parametrize(
    ("rows", "given", "rate"),
    [(399_999, {}, 0.1), (400_000, {}, 0.2), (400_000, {"learning_rate": 0.1}, 0.1)],
)
def test_a_large_table_takes_longer_steps_unless_the_user_sets_them(rows, given, rate):
    table = pd.DataFrame({"score": np.arange(rows) / 7, "y": np.arange(rows) % 2})
    sets, _ = Sets.of(table, None, label="y")
    assert fitting_inputs(sets, given).settings.learning_rate == rate
