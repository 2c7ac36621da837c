"""Each step of relabelling, against an oracle or a property."""

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from holdfair.labels import correction
from holdfair.labels.class_shares import ClassShares
from holdfair.labels.regression import Design, Evidence, Regression
from holdfair.labels.trial import Trial, is_won, margin_for


def evidence_of(inputs, labels, weights):
    none = np.zeros((len(labels), 3, 0), np.float32)
    design = Design(np.zeros((len(labels), 3), np.float32), none, none, inputs.astype(np.float32))
    return Evidence(design, labels, weights)


def test_the_regression_is_scikit_learns_at_a_fixed_spread(clusters):
    (inputs, labels), weights = clusters([40] * 3, 0), np.linspace(0.2, 2, 120)
    evidence = evidence_of(inputs, labels, weights)
    ours = Regression.of_no_effect(evidence.design, np.zeros(3, int), np.array([0.5]))
    theirs = LogisticRegression(C=0.25, fit_intercept=False, tol=1e-8).fit(inputs, labels, weights)
    np.testing.assert_allclose(ours.fitted(evidence).weights, theirs.coef_.T, atol=5e-3)


def test_tuning_shrinks_a_useless_block_and_frees_a_useful_one(clusters):
    inputs, labels = clusters([100] * 3, 0)
    inputs = np.hstack([inputs, np.random.default_rng(1).normal(size=(300, 20))])
    evidence = evidence_of(inputs, labels, np.ones(300))
    model = Regression.of_no_effect(evidence.design, 1 * (np.arange(23) > 2), np.full(2, 0.3))
    for _ in range(6):
        model = model.fitted(evidence).retuned(evidence)
    assert model.spreads[1] < 0.2 < 0.8 < model.spreads[0]


def test_the_transition_matrix_is_recovered_and_gives_bayes_rule():
    rng, table = np.random.default_rng(0), np.array([[0.9, 0.1, 0], [0, 1, 0], [0.3, 0.1, 0.6]])
    true = softmax(3 * rng.normal(size=(20_000, 3)), axis=1)
    given = rng.multinomial(1, true @ table).argmax(axis=1)
    np.testing.assert_allclose(correction.transition_matrix(true, given), table, atol=0.03)
    joint = true * table.T[given]
    found = correction.posteriors(true, true @ table, table, given)
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-9)


def test_a_label_that_a_rule_made_counts_for_less():
    true, table = np.array([[0.3, 0.7]]), np.array([[0.9, 0.1], [0.1, 0.9]])
    by_bayes = 0.27 / (0.27 + 0.07)
    found = correction.posteriors(true, np.array([[1 - 1e-9, 1e-9]]), table, np.array([0]))
    assert found[0, 0] == pytest.approx((by_bayes + 0.3) / 2)


@pytest.mark.parametrize(("held", "is_by_class"), [([250, 150, 100], False), ([30, 70, 400], True)])
def test_the_true_shares_are_found_however_the_holdout_was_drawn(held, is_by_class, clusters):
    (trained, _), (inputs, labels) = clusters([2500, 1500, 1000], 0), clusters(held, 1)
    centre, given = trained.mean(axis=0), np.array([0.7, 0.2, 0.1])
    counts = np.array(held) * (not is_by_class)
    shift = ClassShares.of(trained - centre, inputs - centre, labels, given, counts)
    assert shift.shares == pytest.approx([0.5, 0.3, 0.2], abs=0.05)


def test_a_class_that_hardly_stands_out_is_not_taken_for_a_common_one():
    rng, even = np.random.default_rng(0), np.full(30, 1 / 30)
    means = rng.normal(size=(30, 150)) * np.where(np.arange(30) == 0, 0.05, 0.6)[:, None]
    labels = np.repeat(np.arange(30), [40, *np.geomspace(13, 1, 29).astype(int)])
    sets = np.arange(6000) % 30, labels
    trained, held = (means[each] + rng.normal(size=(len(each), 150)) for each in sets)
    centre = trained.mean(axis=0)
    assert ClassShares.of(trained - centre, held - centre, labels, even, 0 * even).shares[0] < 0.05


def test_a_few_rows_of_faint_classes_do_not_overturn_the_given_shares():
    rng, true, errors = np.random.default_rng(0), np.array([0.3, 0.4, 0.3]), []
    for _ in range(40):
        means, labels = 0.1 * rng.normal(size=(3, 50)), np.repeat(range(3), [4, 66, 230])
        sets = rng.choice(3, 3000, p=true), labels
        trained, held = (means[each] + rng.standard_t(3, (len(each), 50)) / 1.7 for each in sets)
        centre = trained.mean(axis=0)
        found = ClassShares.of(trained - centre, held - centre, labels, true, 0 * true)
        errors.append(np.abs(found.shares - true).max())
    assert max(errors) < 0.2


@pytest.mark.parametrize(
    ("gain", "error", "is_passed"),
    [(0.002, 0.003, True), (0.001, 0.003, False), (0.1, 0.1, False), (0.14, 0.1, True)],
)
def test_a_correction_that_could_cost_more_needs_more_proof(gain, error, is_passed):
    assert Trial(gain, error, margin_for(error), {}).is_passed == is_passed


@pytest.mark.parametrize(
    ("gain", "accuracy", "won"), [(3, 0.8, True), (2, 0.8, False), (3, 0.6, False)]
)
def test_a_win_is_claimed_only_for_a_clear_gain_that_accuracy_shares(gain, accuracy, won):
    tried = {"plain": {"accuracy": 0.7}, "relabel": {"accuracy": accuracy}}
    assert is_won({"gain": gain, "error": 1, "tried": tried}) == won
