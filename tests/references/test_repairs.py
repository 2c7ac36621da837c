import numpy as np
import pytest
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from torch import nn
from torch.utils.data import TensorDataset

import holdfair as hf

CENTRES = 1.5 * np.array([[1.0, 0.0], [-0.5, 0.866], [-0.5, -0.866]])


def blobs(counts, seed, noise=0.0):
    """Three overlapping classes. Returns the rows, and which of them have the wrong label."""
    rng = np.random.default_rng(seed)
    truth = np.repeat(np.arange(3), counts)
    points = CENTRES[truth] + rng.normal(size=(len(truth), 2))
    wrong = rng.random(len(truth)) < noise
    labels = np.where(wrong, (truth + rng.integers(1, 3, len(truth))) % 3, truth)
    return TensorDataset(torch.tensor(points).float(), torch.tensor(labels)), wrong


def fit(train, holdout, repair, **extra):
    return hf.fit_reference(
        lambda: nn.Linear(2, 3),
        train,
        holdout,
        repair=repair,
        steps=150,
        learning_rate=0.05,
        **extra,
    )


def bayes_losses(rows):
    points, labels = rows.tensors
    logits = -0.5 * torch.cdist(points, torch.tensor(CENTRES).float()) ** 2
    return nn.functional.cross_entropy(logits, labels, reduction="none").numpy()


def excess(reference, rows, label, among=True):
    """How much more a class's rows lose than under the true model of balanced classes."""
    return (reference.values - bayes_losses(rows))[
        (rows.tensors[1].numpy() == label) & among
    ].mean()


@pytest.fixture(scope="module")
def train():
    return blobs([400] * 3, 0)[0]


@pytest.fixture(scope="module")
def skewed():
    return blobs([200, 200, 6], 1)[0]


def test_an_unrepaired_reference_takes_a_rare_class_for_noise(train, skewed):
    assert excess(fit(train, skewed, "none"), train, 2) > 1


@pytest.mark.parametrize("repair", ["auto", "vetted", "cross-fit", "prior", "resample"])
def test_a_repair_brings_the_rare_class_back_to_its_true_loss(train, skewed, repair):
    reference = fit(train, skewed, repair)
    assert abs(excess(reference, train, 2)) < 0.3
    assert reference.repair["applied"] == ("vetted" if repair == "auto" else repair)


def test_auto_covers_a_class_with_no_holdout_rows(train):
    reference = fit(train, blobs([200, 200, 0], 1)[0], "auto")
    assert abs(excess(reference, train, 2)) < 0.3
    neediest = reference.repair["groups"][0]
    assert (neediest["group"], neediest["holdout_rows"]) == ("2", 0)
    assert neediest["borrowed_rows"] > 250


def test_a_repair_from_the_holdout_alone_admits_what_it_cannot_do(train):
    reference = fit(train, blobs([200, 200, 0], 1)[0], "resample")
    assert "'2' cannot be learned" in " ".join(reference.repair["reasons"])


def test_auto_borrows_less_from_noisier_labels_and_still_marks_them(skewed):
    borrowed = []
    for noise in (0.0, 0.3):
        rows, wrong = blobs([400] * 3, 0, noise)
        reference = fit(rows, skewed, "auto")
        borrowed.append(sum(group["borrowed_rows"] for group in reference.repair["groups"]))
    assert borrowed[0] - borrowed[1] == pytest.approx(wrong.sum(), rel=0.35)
    assert reference.values[wrong].mean() > reference.values[~wrong].mean() + 2
    assert abs(excess(reference, rows, 2, ~wrong)) < 0.4


def test_auto_borrows_nothing_from_labels_that_contradict_the_holdout(train, skewed):
    points, labels = train.tensors
    swapped = TensorDataset(points, torch.tensor([1, 0, 2])[labels])
    reference = fit(swapped, skewed, "auto")
    assert reference.repair["applied"] == "prior"
    assert "contradict" in " ".join(reference.repair["reasons"])
    assert np.median(reference.values[labels < 2]) > 2


def test_a_borrowed_row_is_never_scored_by_a_model_that_learned_it():
    """Labels are coin flips and each row has an input of its own, so only memory beats log 2."""
    labels = torch.tensor(np.random.default_rng(0).integers(0, 2, 120))
    rows = TensorDataset(torch.eye(120)[:100], labels[:100])
    holdout = TensorDataset(torch.eye(120)[100:], labels[100:])
    reference = hf.fit_reference(
        lambda: nn.Linear(120, 2), rows, holdout, repair="cross-fit", steps=100, learning_rate=0.1
    )
    assert reference.values.mean() > 0.6


def test_too_few_rows_are_reported_and_left_unrepaired(skewed):
    few = blobs([5] * 3, 0)[0]
    reference = fit(few, skewed, "auto")
    assert reference.repair["applied"] == "none"
    assert "No repair is possible" in " ".join(reference.repair["reasons"])
    np.testing.assert_array_equal(reference.values, fit(few, skewed, "none").values)


def test_a_loss_of_the_users_own_is_cross_fitted(train, skewed):
    def brier(model, batch):
        inputs, labels = batch
        return ((model(inputs).softmax(1) - nn.functional.one_hot(labels, 3)) ** 2).sum(1)

    none, auto = (fit(train, skewed, repair, loss_fn=brier) for repair in ("none", "auto"))
    assert auto.repair["applied"] == "cross-fit"
    assert auto.values[800:].mean() < none.values[800:].mean() / 2


def test_repaired_weights_imply_the_target_and_not_the_holdout():
    rng = np.random.default_rng(0)
    ours, theirs = np.repeat(["f", "m"], [1000, 1000]), np.repeat(["f", "m"], [450, 50])
    sets = [rng.normal(size=(len(g), 3)) + (g == "m")[:, None] for g in (ours, theirs)]

    def men(**options):
        weights = hf.fit_weights(*sets, groups=ours, holdout_groups=theirs, **options).values
        return weights[ours == "m"].sum() / weights.sum()

    assert men() == pytest.approx(0.1, abs=0.005)
    assert men(repair="auto") == pytest.approx(0.5, abs=0.005)
    assert men(repair="auto", target={"f": 3, "m": 7}) == pytest.approx(0.7, abs=0.005)


def test_auto_leaves_an_easy_group_its_floor_of_the_selected_rows():
    rng = np.random.default_rng(0)

    def rows(count):
        points, is_easy = rng.normal(size=(count, 2)), rng.random(count) < 0.3
        points[is_easy, 0] -= 6
        return (points, 1 * (points[:, 0] + rng.logistic(size=count) > 0)), is_easy

    (train, groups), (holdout, held) = rows(1000), rows(200)
    options = {"groups": groups, "holdout_groups": held, "target": "train", "steps": 60}
    reference = hf.fit_reference(
        lambda: nn.Linear(2, 2), train, holdout, repair="auto", learning_rate=0.1, **options
    )
    model = nn.Linear(2, 2, bias=False)
    model.weight.data = torch.tensor([[0.0, 0], [3, 0]])
    floored, free = hf.RhoLoss(reference, groups=groups), hf.RhoLoss(reference)
    for guide in floored, free:
        for batch in guide.loader(train, 100):
            guide.loss(model, batch)
    shares = [guide.tally.by_row()[groups].sum() / 100 for guide in (floored, free)]
    assert shares[1] < 0.1 < shares[0] == pytest.approx(0.6 * groups.mean(), abs=0.011)
    without_floors = {k: v for k, v in floored.state_dict().items() if "quotas" not in k}
    hf.RhoLoss(reference, groups=groups).load_state_dict(without_floors)


@pytest.mark.parametrize("repair", ["cross-fit", "vetted"])
def test_copies_and_second_checks_do_not_vouch_for_a_row(repair):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(100, 2)), rng.integers(2, size=100)
    train, holdout = (np.tile(points, (3, 1)), np.tile(labels, 3)), (points[:50], labels[:50])
    reference = hf.fit_reference(DecisionTreeClassifier(), train, holdout, repair=repair)
    assert reference.values.mean() > 0.6  # the labels are random, so nothing beats log 2


def test_auto_sees_a_rule_that_a_small_holdout_could_not_outdo():
    points, holdout = (blobs([count] * 3, count)[0].tensors for count in (400, 20))
    by_rule = np.digitize(points[0][:, 1], [-0.8, 2]).choose([2, 0, 1])
    train, holdout = (points[0].numpy(), by_rule), tuple(each.numpy() for each in holdout)
    reference = hf.fit_reference(LogisticRegression(), train, holdout, repair="auto")
    assert reference.repair["applied"] == "prior"
    assert "follow a rule" in " ".join(reference.repair["reasons"])


def test_auto_does_not_take_the_classes_shares_from_labels_that_follow_a_rule():
    points, holdout = (blobs([count] * 3, count)[0].tensors for count in (400, 20))
    by_rule = np.digitize(points[0][:, 1], np.quantile(points[0][:, 1], [0.1, 0.9])).choose(
        [2, 0, 1]
    )
    inputs, labels = (each.numpy() for each in holdout)
    kept = np.r_[np.flatnonzero(labels < 2), np.flatnonzero(labels == 2)[:5]]
    sets = (points[0].numpy(), by_rule), (inputs[kept], labels[kept])
    repair = hf.fit_reference(LogisticRegression(), *sets, repair="auto").repair
    assert repair["applied"] == "prior"
    assert list(repair["target"].values()) == pytest.approx(
        [4 / 8, 3 / 8, 1 / 8]
    )  # 4/9, 1/3 and 1/9
