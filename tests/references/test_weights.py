import logging

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from torch import nn
from torch.utils.data import DataLoader

import holdfair as hf
from holdfair.core.draws import effective_share, matching_weights, resampled
from holdfair.core.settings import Settings
from holdfair.core.values import as_categories
from holdfair.generation.balancing import balanced
from holdfair.generation.fairgen import density_ratios, tempered
from holdfair.generation.membership import separation


def clusters(a, b, seed, apart=6.0):
    """Two groups that differ along one of five columns."""
    groups = np.repeat(["a", "b"], [a, b])
    rows = np.random.default_rng(seed).normal(size=(a + b, 5))
    rows[groups == "b", 0] += apart
    return rows, groups


def fit(train, holdout, **more):
    return hf.fit_weights(train[0], holdout[0], groups=train[1], holdout_groups=holdout[1], **more)


def implied(reference, group):
    return reference.details["shares"]["group"][group]["implied"]


@pytest.mark.parametrize(("share", "ideal"), [(0.9, 0.61), (0.65, 0.917), (0.1, 0.61)])
def test_without_groups_weights_imply_the_holdouts_shares(share, ideal):
    train, held = clusters(1500, 1500, 0), round(1000 * share)
    reference = fit(train, clusters(held, 1000 - held, 1), match_groups=False)
    assert reference.values.mean() == pytest.approx(1)
    assert reference.values[train[1] == "a"].sum() / 3000 == pytest.approx(share, abs=0.03)
    assert implied(reference, "a") == pytest.approx(share, abs=0.03)
    assert reference.details["effective_share"] > 0.75 * ideal


def test_a_skew_that_differs_by_class_is_found_within_each_class():
    # Pooled, both sets are half `a`. The holdout's class 0 is mostly `a`, and its class 1 not.
    parts = [clusters(*sizes, seed) for seed, sizes in enumerate([(500, 500)] * 2)]
    parts += [clusters(450, 50, 2), clusters(50, 450, 3)]
    features, groups = (np.concatenate(side) for side in zip(*parts, strict=True))
    ours, theirs = (np.repeat([0, 1], rows) for rows in (1000, 500))
    frames = (pd.DataFrame(index=range(len(side))) for side in (ours, theirs))
    classes = as_categories(ours), as_categories(theirs)
    weights, _ = density_ratios(features, *frames, Settings(repair="none"), classes=classes)
    in_a = (weights * (groups[:2000] == "a")).reshape(2, 1000).mean(axis=1)
    assert in_a == pytest.approx([0.9, 0.1], abs=0.04)


def test_a_continuous_shift_gives_the_known_ratio():
    rng = np.random.default_rng(0)
    train, holdout = rng.normal(size=(3000, 2)), rng.normal([0.7, 0], size=(1500, 2))
    weights = hf.fit_weights(train, holdout).values
    assert np.abs(weights - np.exp(0.7 * train[:, 0] - 0.7**2 / 2)).mean() < 0.15


def test_sets_that_do_not_differ_get_no_weights():
    assert set(fit(clusters(300, 300, 0), clusters(100, 100, 1), match_groups=False).values) == {1}


def test_groups_that_rows_barely_show_need_labels_or_sharpening(caplog):
    sets = clusters(2700, 300, 0, apart=1.5), clusters(750, 750, 1, apart=1.5)
    plain = implied(fit(*sets, match_groups=False), "b")
    assert "against 50% of the holdout" in caplog.text
    assert plain + 0.1 < implied(fit(*sets, match_groups=False, sharpen=True), "b")
    assert implied(fit(*sets), "b") == pytest.approx(0.5)


def test_images_are_weighed_too(make_bars):
    (train, ours), (holdout, theirs) = make_bars(600, 600, 0), make_bars(540, 60, 1)
    reference = fit((train[:, None], ours), (holdout[:, None], theirs), match_groups=False)
    assert implied(reference, "across") == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("match_groups", [False, True])
def test_sets_that_barely_overlap_get_a_warning(caplog, match_groups):
    with caplog.at_level(logging.WARNING, "holdfair"):
        fit(clusters(400, 0, 0), clusters(60, 140, 1), match_groups=match_groups)
    assert "barely overlap" in caplog.text


def test_matching_weights_on_worked_numbers():
    groups = as_categories(np.repeat(["a", "b", "c"], [6, 3, 1]))
    weights = matching_weights(groups, dict.fromkeys("abc", 1 / 3))
    assert weights[[0, 6, 9]] == pytest.approx([5 / 9, 10 / 9, 10 / 3])
    assert effective_share(np.array([1.8, 0.2])) == pytest.approx(0.61, abs=0.001)


def test_the_last_of_very_many_rows_can_be_drawn():
    weights = np.ones(2**24 + 1, np.float32)
    weights[-1] = 2**24
    assert (resampled(weights, 10, seed=0) == 2**24).sum() == 5


@given(st.lists(st.floats(1e-3, 1e3), min_size=2, max_size=30), st.floats(0, 1), st.floats(1.1, 9))
def test_tempering_keeps_the_mean_the_order_and_the_limit(values, flatten, clip):
    weights = np.sort(values)
    result = tempered(weights, flatten, clip)
    assert result.mean() == pytest.approx(1)
    assert result.max() <= clip
    assert (np.diff(result) >= 0).all()
    assert effective_share(result) >= effective_share(weights) - 1e-9


@pytest.mark.parametrize("batch_size", [1, 2])
def test_micro_batches_give_the_loss_of_one_batch(batch_size):
    reference = hf.Reference("weight", np.float32([1, 3]), "t", "h")
    guide = hf.FairGen(reference, loss_fn=lambda model, losses: losses)
    loader = DataLoader(hf.indexed(torch.tensor([1.0, 3.0])), batch_size=batch_size)
    assert np.mean([guide.loss(nn.Linear(1, 1), batch).item() for batch in loader]) == 2.5


def test_a_loss_that_would_broadcast_is_refused():
    guide = hf.FairGen(hf.Reference("weight", np.ones(4, "f"), "t", "h"), loss_fn=lambda m, x: x)
    with pytest.raises(hf.HoldfairError, match=r"shape \(4, 4\)"):
        guide.loss(nn.Linear(1, 1), next(iter(DataLoader(hf.indexed(torch.eye(4)), batch_size=4))))


def test_score_needs_no_label_and_no_group(cli, tmp_path):
    for name, (rows, _) in {"t": clusters(500, 500, 0), "h": clusters(450, 50, 1)}.items():
        pd.DataFrame(rows).add_prefix("x").to_csv(tmp_path / f"{name}.csv", index=False)
    data = ["--train", tmp_path / "t.csv", "--holdout", tmp_path / "h.csv"]
    result = cli("score", *data, "--guide", "fairgen", "--out", tmp_path / "w.csv")
    assert "effective sample" in result.stdout
    assert pd.read_csv(tmp_path / "w.csv")["weight"][:500].mean() == pytest.approx(1.8, abs=0.08)


def test_among_ten_digits_the_weights_go_most_of_the_way():
    pixels, digits = load_digits(return_X_y=True)
    pulls = []
    for seed in range(3):
        rng = np.random.default_rng(seed)
        ours, rest = np.split(rng.permutation(len(digits)), [898])
        counts = rng.permutation(np.geomspace(76, 4, 10).round().astype(int))
        theirs = np.concatenate([rest[digits[rest] == d][: counts[d]] for d in range(10)])
        reference = hf.fit_weights(pixels[ours], pixels[theirs])
        before, after, wanted = (
            np.bincount(digits[rows], weights) / len(rows)
            for rows, weights in [(ours, None), (ours, reference.values), (theirs, None)]
        )
        pulls.append((after - before) @ (wanted - before) / np.square(wanted - before).sum())
    assert np.mean(pulls) > 0.8  # the classifier's ratios alone give about 0.6
    assert max(pulls) < 1.1


def test_the_separation_is_the_energy_distance():
    train, holdout = np.array([[0.0], [2.0], [10.0]]), np.array([[1.0], [5.0]])
    # The mean distances: 4 across the sets, 20/3 within the first and 4 within the second.
    # Without the row at 10, the first two are 2.5 and 2.
    found = separation(train, holdout, np.array([1.0, 1.0, 0.0]), seed=0)
    assert found == pytest.approx({"before": (8 - 20 / 3 - 4) / 4, "after": (5 - 2 - 4) / 4})


def kinds_and_a_fault():
    """Two kinds. A fifth of the training rows of each have a fault, and no holdout row has."""
    (train, kinds), (holdout, _) = clusters(1500, 1500, 0, 12), clusters(540, 60, 1, 12)
    is_faulty = np.arange(3000) % 5 == 0
    ours, theirs = (np.repeat(each, [8, 8, 8, 8, 1], axis=1) for each in (train, holdout))
    ours[is_faulty, -1] += 6
    return ours, theirs, kinds == "b", is_faulty


def test_the_kinds_that_a_holdout_thins_out_are_shown(caplog):
    train, holdout, is_rare, _ = kinds_and_a_fault()
    with caplog.at_level(logging.INFO, "holdfair"):
        kinds = hf.fit_weights(train, holdout).details["kinds"]
    assert "--repair resample" in caplog.text
    short = [kind for kind in kinds if kind["short"]]
    assert sum(kind["train"] for kind in short) == pytest.approx(0.5, abs=0.06)
    assert is_rare[[row for kind in short for row in kind["examples"]]].all()


def test_without_labels_a_repair_keeps_the_kinds_and_still_passes_over_a_fault():
    train, holdout, is_rare, is_faulty = kinds_and_a_fault()
    weights = hf.fit_weights(train, holdout, repair="resample").values
    assert np.average(is_rare, weights=weights) == pytest.approx(0.5, abs=0.01)
    assert weights[is_faulty & ~is_rare].mean() < 0.3
    followed = hf.fit_weights(train, holdout, repair="auto").values
    assert np.average(is_rare, weights=followed) == pytest.approx(0.1, abs=0.03)


def test_like_sets_have_no_short_kind():
    details = hf.fit_weights(clusters(900, 900, 0)[0], clusters(400, 400, 1)[0]).details
    assert not any(kind["short"] for kind in details["kinds"])


def test_a_stated_target_still_needs_groups():
    with pytest.raises(hf.HoldfairError, match="needs each row's group"):
        hf.fit_weights(*(clusters(50, 50, s)[0] for s in (0, 1)), repair="resample", target="equal")


@pytest.mark.parametrize("rows", [np.ones((60, 3)), np.arange(60)[:, None] % 2])
def test_rows_that_are_nearly_all_copies_get_finite_weights(rows):
    weights = hf.fit_weights(np.tile(rows, (5, 1)), np.tile(np.sort(rows, 0)[25:], (3, 1))).values
    assert weights.mean() == pytest.approx(1)


@pytest.mark.parametrize("batch_size", [1, 3])
def test_as_published_the_holdouts_rows_count_once_each(batch_size):
    reference = hf.Reference("weight", np.float32([1, 1, 1]), "t", "h")
    guide = hf.FairGen(reference, holdout=torch.tensor([10.0]), loss_fn=lambda _, losses: losses)
    batch = next(iter(DataLoader(hf.indexed(torch.full((3,), 2.0)), batch_size=batch_size)))
    assert guide.loss(nn.Linear(1, 1), batch).item() == (2 + 2 + 2 + 10) / 4


def test_a_repair_also_holds_for_the_holdouts_own_rows(caplog):
    train, held = clusters(200, 200, 0), clusters(90, 10, 1)
    holdout = hf.Holdout.of(held[0], held[1])
    weights = hf.FairGen(fit(train, held, repair="auto"), holdout=holdout).holdout.weights
    assert np.average(held[1] == "b", weights=weights) == pytest.approx(0.5)
    unlabelled = hf.fit_weights(train[0], held[0], repair="resample")
    assert hf.FairGen(unlabelled, holdout=holdout).holdout is None
    assert "not trained on" in caplog.text


def test_a_kinds_examples_are_numbered_as_the_file_is():
    rows, groups = clusters(400, 400, 0, 12)
    table = pd.DataFrame(rows.repeat([20, 1, 1, 1, 1], axis=1)).add_prefix("x")
    reference = hf.score_rows(table, guide="fairgen", split=0.5)
    examples = [kind["examples"] for kind in reference.details["kinds"]]
    assert set(np.concatenate(examples)) <= set(reference.to_frame()["row"])
    assert {tuple(set(groups[each])) for each in examples} == {("a",), ("b",)}


def test_balancing_does_not_pile_the_weight_on_a_few_rows_to_reach_a_holdout():
    train, ones = clusters(400, 0, 0)[0], np.ones(400)
    holdout = clusters(200, 0, 1)[0]
    assert effective_share(balanced(ones, train, holdout + 0.3, seed=0)) < 0.95
    # Reaching this one would leave an effective sample of 8% of the rows.
    assert (balanced(ones, train, holdout + 1, seed=0) == 1).all()
