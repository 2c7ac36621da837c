"""The protocol, held against every classifier that `--model` names and a user's own estimator."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from holdfair.core.settings import MODELS, Objective, Settings
from holdfair.core.split import Split
from holdfair.guided.job import learner_for
from holdfair.model.estimator import Estimator

ON_PIXELS = "cnn", "resnet18"
NAMES = [n for n, m in MODELS.items() if m.objective is Objective.CLASSES and n not in ON_PIXELS]


def blobs(rows, classes, seed, apart=3.0):
    rng, ids = np.random.default_rng(seed), np.arange(rows)
    labels = ids % classes
    inputs = np.float32(apart * np.eye(4)[labels] + rng.normal(size=(rows, 4)))
    digests, names = rng.integers(2**63, size=rows, dtype=np.uint64), tuple("abcd"[:classes])
    return Split(inputs, ids, digests, labels, names, pd.DataFrame(index=ids))


@pytest.fixture(params=[2, 3])
def classes(request):
    return request.param


@pytest.fixture(params=[*NAMES, "estimator"])
def learner(request, classes):
    if request.param == "estimator":
        return Estimator(LogisticRegression(), np.array(list("abc"[:classes])))
    given = {"model": request.param, "steps": 150, "batch_size": 128}
    settings = Settings.resolve(given, images=False)
    if settings.declared.in_steps:
        settings = replace(settings, learning_rate=5e-3)
    return learner_for(settings, blobs(600, classes, 0))


def shares(model, classes):
    return np.exp(model.log_probabilities(blobs(600, classes, 1, apart=0))).mean(axis=0)


def test_it_learns_and_its_losses_are_its_log_probabilities(learner, classes):
    train, test = blobs(600, classes, 0), blobs(300, classes, 1)
    model = learner.fit(train)
    scores = model.log_probabilities(test)
    assert learner.objective is Objective.CLASSES
    assert np.mean(scores.argmax(axis=1) == test.labels) > 0.92
    np.testing.assert_allclose(np.exp(scores).sum(axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(model.losses(test), -scores[test.ids, test.labels], atol=1e-5)
    np.testing.assert_array_equal(learner.fit(train).log_probabilities(test), scores)


def test_rows_of_two_sets_come_back_in_the_order_asked(learner, classes):
    train, holdout = blobs(200, classes, 0), blobs(100, classes, 1)
    both, order = train.joined(holdout), np.random.default_rng(0).permutation(300)
    model = learner.fit(both.take(order[:250].repeat(2)), check_on=both.take(order[250:]))
    apart = np.concatenate([model.losses(train), model.losses(holdout)])
    np.testing.assert_allclose(model.losses(both.take(order)), apart[order], atol=1e-5)


def test_weights_move_the_classes_and_an_adjustment_moves_them_back(learner, classes):
    rows = blobs(1200, classes, 0, apart=0)
    odds = np.array([4.0, 1, 1][:classes])
    weighted = learner.fit(rows, weights=odds[rows.labels])
    adjusted = learner.fit(rows, weights=odds[rows.labels], adjustment=np.log(odds))
    assert shares(weighted, classes) == pytest.approx(odds / odds.sum(), abs=0.06)
    assert shares(adjusted, classes) == pytest.approx(1 / classes, abs=0.06)


def test_soft_targets_take_the_place_of_the_labels(learner, classes):
    rows, test = blobs(1200, classes, 0, apart=0), blobs(300, classes, 1, apart=0)
    model = learner.fit(rows, targets=softmax(rows.source[:, :classes], axis=1).astype(float))
    errors = np.exp(model.log_probabilities(test)) - softmax(test.source[:, :classes], axis=1)
    assert np.abs(errors).mean() < 0.03


def test_a_class_without_rows_is_unlikely_and_not_impossible(learner, classes):
    rows = blobs(90, classes, 0)
    losses = learner.fit(rows.take(np.flatnonzero(rows.labels > 0))).losses(rows)
    assert np.isfinite(losses).all()
    assert losses[rows.labels == 0].min() > np.log(classes)


def test_going_on_from_a_model_leaves_it_as_it_was(learner, classes):
    rows = blobs(200, classes, 0)
    first = learner.fit(rows)
    before = first.losses(rows)
    second = learner.fit(replace(rows, labels=(rows.labels + 1) % classes), start=first)
    np.testing.assert_array_equal(first.losses(rows), before)
    assert second.losses(rows).mean() > before.mean() + 0.5
