import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix

from holdfair import group_metrics

UNDEFINED = {"value": None, "low": None, "high": None}


def tprs(result):
    return {group.group: group.tpr.value for group in result.groups}


def test_a_group_without_positives_is_named_and_left_out():
    labels = [1, 0, 0, 0, 1, 0]
    result = group_metrics(labels, labels, list("aabbcc")).to_dict()
    assert result["groups"][1]["tpr"] == UNDEFINED
    assert result["undefined"] == ["b"]
    assert result["tprd"]["value"] == result["max_fnr"]["value"] == 0
    assert json.loads(json.dumps(result, allow_nan=False)) == result


def test_one_group_is_no_evidence_of_fairness():
    result = group_metrics([1, 0, 0], [1, 0, 0], list("aab")).to_dict()
    assert result["tprd"].items() >= UNDEFINED.items()
    assert result["max_fnr"]["value"] == 0


def test_labels_without_any_positive_leave_every_tpr_undefined():
    result = group_metrics([0, 0], [0, 1], list("ab")).to_dict()
    assert (result["undefined"], result["max_fnr"]) == (["a", "b"], UNDEFINED)
    assert (result["fpr_gap"]["value"], result["fpr_gap"]["worst"]) == (1, "b")


@pytest.mark.parametrize("blank", [None, np.nan, "", " "])
def test_the_blank_is_a_group(blank):
    result = group_metrics([1, 0, 1, 1], [1, 0, 0, 1], {"g": ["a", "a", "b", blank], "h": [5] * 4})
    assert list(tprs(result.attributes[0])) == ["a", "b", "(blank)"]
    assert all(table.to_frame().rows.sum() == 4 for table in [result, *result.attributes])


@pytest.mark.parametrize("group", [None, [0, 1, 2, 2]])
def test_the_label_as_the_group_gives_recalls_and_one_against_rest(group):
    result = group_metrics([0, 1, 2, 2], [0, 1, 2, 0], group)
    assert tprs(result) == {"0": 1, "1": 1, "2": 0.5}
    assert [group.fpr.value for group in result.groups] == [1 / 3, 0, 0]
    assert (result.positive, result.cells) == (None, [])


@pytest.mark.parametrize(("no", "yes"), [(0, 1), ("no", "yes")])
def test_two_classes_as_the_group_need_no_positive(no, yes):
    data = pd.DataFrame({"y": [no, no, yes], "p": [no, yes, yes]})
    assert tprs(group_metrics("y", "p", "y", data=data)) == {str(no): 0.5, str(yes): 1}


def test_three_of_three_is_not_certain():
    tpr = group_metrics([1] * 3, [1] * 3, ["a"] * 3).groups[0].tpr
    assert (tpr.value, tpr.low, tpr.high) == pytest.approx((1, 0.292, 1), abs=1e-3)


@given(st.permutations(range(4)))
def test_the_gap_does_not_depend_on_how_rows_were_batched(order):
    data = pd.DataFrame({"y": 1, "p": [1, 0, 1, 0], "g": list("aabb")})
    result = group_metrics(*data, data=data.iloc[order])
    assert result.tprd.value == 0
    assert result.to_dict() == group_metrics(*data, data=data).to_dict()


def test_predicting_nothing_is_equal_and_useless():
    result = group_metrics([1, 0, 1, 0], [0] * 4, list("aabb"))
    assert (tprs(result), result.tprd.value, result.max_fnr.value) == ({"a": 0, "b": 0}, 0, 1)


def test_many_classes_give_the_share_right_and_cells():
    result = group_metrics(list("xyzxx"), list("xyxxy"), list("aaabb")).to_dict()
    assert [group["tpr"]["value"] for group in result["groups"]] == [2 / 3, 0.5]
    assert result["groups"][0]["fpr"] == UNDEFINED
    cells = [(c["group"], c["label"], c["rows"], c["tpr"]["value"]) for c in result["cells"]]
    assert cells == [("a", "x", 1, 1), ("a", "y", 1, 1), ("a", "z", 1, 0), ("b", "x", 2, 0.5)]


def test_a_positive_among_many_classes_stands_against_the_rest():
    (group,) = group_metrics(list("xxyz"), list("xyxy"), ["a"] * 4, positive="x").groups
    assert (group.positives, group.tpr.value, group.fpr.value) == (2, 0.5, 0.5)


def test_several_attributes_give_the_intersection_and_each_alone():
    data = pd.DataFrame({"y": 1, "p": [1, 0, 1, 1], "sex": list("ffmm"), "age": [10, 9, 9, 9]})
    result = group_metrics("y", "p", ["sex", "age"], data=data)
    assert result.attribute == "sex & age"
    assert list(tprs(result).items()) == [("f & 9", 0), ("f & 10", 1), ("m & 9", 1)]
    assert result.to_dict() == group_metrics(data.y, data.p, data[["sex", "age"]]).to_dict()
    for part in result.attributes:
        alone = group_metrics("y", "p", part.attribute, data=data)
        assert part.to_dict().items() <= alone.to_dict().items()
        assert alone.attributes == []


def test_joined_names_never_collide():
    first, second = ["a & b", "a", "a &", "a", '"a'], ["c", "b & c", "c", "& c", 'b"']
    assert len(tprs(group_metrics([1] * 5, [1] * 5, {"x": first, "y": second}))) == 5


def test_the_label_can_be_one_of_several_attributes():
    label, prediction, site = np.random.default_rng(0).integers([[12], [12], [20]], size=(3, 9000))
    result = group_metrics(label, prediction, {"site": site, "label": label})
    matrix = confusion_matrix(label[site == 19], prediction[site == 19])
    hits, rows = matrix.diagonal(), matrix.sum(1)
    frame = result.to_frame().tail(12)
    np.testing.assert_allclose(frame.tpr, hits / rows)
    np.testing.assert_allclose(frame.fpr, (matrix.sum(0) - hits) / (rows.sum() - rows))


@given(st.lists(st.tuples(st.booleans(), st.booleans(), st.sampled_from("abc")), min_size=6))
def test_point_values_equal_fairlearns(rows):
    data = pd.DataFrame(rows, columns=["y", "p", "g"]).astype({"y": int, "p": int})
    assume(data.y.nunique() == 2)
    ours = group_metrics(*data, data=data)
    theirs = MetricFrame(
        metrics={
            "tpr": lambda y, p: true_positive_rate(y, p, pos_label=1),
            "fpr": lambda y, p: false_positive_rate(y, p, pos_label=1),
        },
        y_true=data.y,
        y_pred=data.p,
        sensitive_features=data.g,
    ).by_group
    frame = ours.to_frame().set_index("group")
    for rate, gap in ("tpr", ours.tprd), ("fpr", ours.fpr_gap):
        defined = frame[rate].dropna()
        np.testing.assert_allclose(defined, theirs[rate][defined.index])
        if len(defined) > 1:
            assert gap.value == pytest.approx(np.ptp(theirs[rate][defined.index]))
            assert gap.low <= gap.value <= gap.high
    assert ours.max_fnr.value == pytest.approx(1 - frame.tpr.min())


def test_importing_stays_light():
    heavy = {"torch", "scipy.stats", "holdfair.metrics.generative"}
    code = f"import sys; from holdfair import group_metrics; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
