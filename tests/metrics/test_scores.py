"""The figures of scores and decisions, against scikit-learn and Fairlearn."""

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, mean_prediction, selection_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import (
    balanced_accuracy_score,
    brier_score_loss,
    precision_score,
    roc_auc_score,
)

from holdfair import HoldfairError, compare_predictions, group_metrics


def scored(rows, seed, digits=6, groups=3):
    rng = np.random.default_rng(seed)
    risk = expit(1.5 * rng.normal(size=rows) - 1)
    columns = {"y": 1 * (rng.random(rows) < risk), "score": risk.round(digits)}
    return pd.DataFrame(columns | {"group": np.arange(rows) % groups})


def measured(table, **options):
    return group_metrics("y", "score", "group", data=table, threshold=0.4, **options)


@given(st.integers(0, 1000), st.sampled_from([1, 6]))
def test_every_figure_is_the_librarys_ties_included(seed, digits):
    table = scored(300, seed, digits)
    found, flagged = measured(table), 1 * (table["score"] >= 0.4)
    oracles = {
        "auc": (roc_auc_score, table["score"]),
        "brier": (brier_score_loss, table["score"]),
        "expected": (mean_prediction, table["score"]),
        "calibration": (lambda y, score: y.mean() / score.mean(), table["score"]),
        "precision": (precision_score, flagged),
        "flagged": (selection_rate, flagged),
    }
    for name, (metric, outputs) in oracles.items():
        by_group = [
            metric(table["y"][rows], outputs[rows])
            for rows in table.groupby("group").groups.values()
        ]
        assert list(found.to_frame()[name]) == pytest.approx(by_group)
        overall = getattr(found.overall, name)
        assert getattr(overall, "value", overall) == pytest.approx(metric(table["y"], outputs))
    assert found.informedness.value == pytest.approx(
        balanced_accuracy_score(table["y"], flagged, adjusted=True)
    )


def test_the_curves_hold_fairlearns_rates_and_every_row():
    table = scored(3000, 0)
    for curve, (_, rows) in zip(measured(table).curves, table.groupby("group"), strict=True):
        flagged = rows["score"] >= curve.thresholds[15]
        frame = MetricFrame(
            metrics=selection_rate, y_true=rows["y"], y_pred=flagged, sensitive_features=rows["y"]
        )
        assert [curve.fpr[15], curve.tpr[15]] == pytest.approx(list(frame.by_group), abs=1e-4)
        assert np.mean([each.value for each in curve.observed]) == pytest.approx(rows["y"].mean())


def test_scores_that_are_no_probabilities_have_an_auc_and_no_calibration():
    table = scored(300, 0)
    found = measured(table.assign(score=10 * table["score"])).to_dict()
    assert found["auc"] == measured(table).to_dict()["auc"]
    assert (found["overall"]["brier"]["value"], found["overall"]["expected"]) == (None, None)


def test_without_scores_their_keys_are_left_out():
    found = group_metrics([0, 1], [0, 1], ["a", "b"]).to_dict()
    assert "auc" not in found and "auc" not in found["groups"][0]


def test_a_group_of_one_class_has_no_auc():
    found = group_metrics([0, 1, 1], [0.2, 0.7, 0.9], ["a", "a", "b"], threshold=0.5).to_dict()
    assert [group["auc"]["value"] for group in found["groups"]] == [1, None]


def test_scores_beside_classes_need_a_positive_one():
    with pytest.raises(HoldfairError, match="--positive"):
        group_metrics(list("abc"), list("abc"), list("xxy"), score=[0.1, 0.2, 0.3])


def test_copies_of_a_row_add_almost_nothing_once_their_entity_is_named():
    once = scored(3000, 0).assign(person=range(3000))
    alone, copied = measured(once), measured(pd.concat([once] * 5), entity="person")
    for name in "tpr", "fpr", "precision", "flagged", "auc", "brier", "calibration":
        ours, theirs = (getattr(each.groups[0], name) for each in (copied, alone))
        assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.05)
    assert copied.tprd.floor == pytest.approx(alone.tprd.floor, rel=0.05)


def test_entities_of_one_row_or_none_change_nothing():
    table = scored(300, 0).assign(person=[f"p{row}" if row % 2 else None for row in range(300)])
    assert measured(table, entity="person").to_dict() == measured(table).to_dict()


def test_a_paired_change_allows_for_entities_too():
    once = (
        scored(3000, 0).assign(person=range(3000)).eval("before = score > 0.3\nafter = score > 0.5")
    )

    def width(table, **entity):
        found = compare_predictions("y", "before", "after", "group", data=table, **entity)
        return found.changes[0].change.high - found.changes[0].change.low

    assert width(pd.concat([once] * 5), entity="person") == pytest.approx(width(once), rel=0.02)


@pytest.mark.parametrize("copies", [1, 3])
def test_intervals_cover(copies):
    truth = measured(scored(400_000, 1, groups=1)).overall
    table = scored(60 * 400, 2, groups=400).assign(person=range(60 * 400))
    found = measured(pd.concat([table] * copies), entity="person").to_frame()
    for name in "auc", "brier", "precision", "flagged", "calibration":
        true = getattr(truth, name).value
        assert ((found[f"{name}_low"] <= true) & (true <= found[f"{name}_high"])).mean() >= 0.93
