import numpy as np
import pandas as pd
import pytest

from holdfair import group_metrics
from holdfair.core.errors import HoldfairError
from holdfair.metrics.classes import positive_class
from holdfair.metrics.classification import read_predictions
from holdfair.metrics.outcomes import CheckedOutcomes
from holdfair.metrics.paired import compared
from holdfair.metrics.survey import Survey

GROUPS = list("aabb")
BINARY = [1, 0, 1, 0]


@pytest.mark.parametrize(
    ("classes", "positive", "group_is_label", "expected"),
    [
        (["0", "1"], None, False, "1"),
        (["-1", "1"], None, False, "1"),
        (["False", "True"], None, False, "True"),
        (["0.0", "1.0"], "0", False, "0.0"),
        (["0"], "1", False, "1"),
        (["no", "yes"], "no", False, "no"),
        (["no", "yes"], None, True, None),
        (["0", "1"], "1", True, None),
        (["0", "1", "2"], None, False, None),
        (["0", "1", "2"], "2", False, "2"),
    ],
)
def test_the_positive_class(classes, positive, group_is_label, expected):
    assert positive_class(classes, positive, group_is_label) == expected


@pytest.mark.parametrize(
    ("label", "prediction", "options", "message"),
    [
        (BINARY, [1, 0, 1], {}, "has 4 rows but 'prediction' has 3"),
        ([1, 0, None, 0], BINARY, {}, "'label' is blank in row 3"),
        (BINARY, ["1", "", "1", "0"], {}, "'prediction' is blank in row 2"),
        (BINARY, [0.9, 0.2, 1.0, 0.0], {}, "probabilities.*--threshold"),
        (BINARY, ["0.9", "1e-05", "1", "0"], {}, "probabilities"),
        (BINARY, np.ones((4, 2)), {}, "argmax"),
        (BINARY, [0.9, None, 0.1, 0.1], {"threshold": 0.5}, "not a number in row 2"),
        (BINARY, [0.5] * 4, {"threshold": np.nan}, "threshold is nan"),
        ([0, 1, 2, 2], [0.5] * 4, {"threshold": 0.5}, "two classes"),
        (["high", "low"] * 2, ["high.", "low"] * 2, {}, "Did you mean 'high'"),
        (["yes", "no"] * 2, ["Yes", "no"] * 2, {"positive": "yes"}, "Did you mean 'yes'"),
        (["cat", "dog", "eel", "cat"], [0, 1, 2, 0], {}, "the same way"),
        (BINARY, [1, -1, 1, -1], {}, "the same way"),
        ([1, 2, 1, 2], [1, 2, 1, 2], {}, "--positive"),
        (["yes", "no"] * 2, ["no"] * 4, {"positive": "Yes"}, "Did you mean 'yes'"),
        ("y", "p", {}, "pass `data`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(label, prediction, options, message):
    with pytest.raises(HoldfairError, match=message):
        group_metrics(label, prediction, GROUPS, **options)


def test_bad_tables_are_refused():
    data = pd.DataFrame({"y": 1, "p": 1, "id": range(10_001)})
    data = data.assign(row=data.id // 100, column=data.id % 100)
    with pytest.raises(HoldfairError, match="Did you mean 'column'"):
        group_metrics("y", "p", "colum", data=data)
    with pytest.raises(HoldfairError, match="no rows"):
        group_metrics("y", "p", "id", data=data.head(0))
    with pytest.raises(HoldfairError, match="looks like an id"):
        group_metrics("y", "p", "id", data=data)
    with pytest.raises(HoldfairError, match="10,001 groups"):
        group_metrics("y", "p", ["row", "column"], data=data)


@pytest.mark.parametrize(
    ("prediction", "threshold"),
    [
        (["1.0", "0.0", "0.0", "0.0"], None),
        (np.array([[1.0], [0], [0], [0]]), None),
        (np.array([True, False, False, False]), None),
        (pd.Categorical([1, 0, 0, 0], categories=[7, 1, 0]), None),
        (pd.Series([1, 0, 0, 0], index=[3, 2, 1, 0], dtype="Int64"), None),
        ([0.5, 0.1, 0.49, 0.0], 0.5),
        (["2.5", "-1", "-0.1", "-3"], 0),
    ],
)
def test_every_spelling_of_the_same_predictions_agrees(prediction, threshold):
    result = group_metrics(pd.Series(BINARY), prediction, GROUPS, threshold=threshold)
    plain = group_metrics(BINARY, [1, 0, 0, 0], GROUPS)
    assert result.to_frame().loc[:, :"flagged_high"].equals(plain.to_frame())
    assert (result.auc is None) == (threshold is None)


def test_a_threshold_predicts_the_named_positive():
    labels, scores = ["bad", "good"] * 2, [0.9, 0.1] * 2
    assert group_metrics(labels, scores, None, positive="bad", threshold=0.5).accuracy.value == 1


@pytest.mark.parametrize(
    "classes", [("cat", "dog", "eel"), ("class_1", "class_2", "class_10"), ("A", "A+", "A-")]
)
def test_a_predicted_class_may_be_absent_from_the_labels(classes):
    first, second, absent = classes
    result = group_metrics([first, second] * 2, [first, second, first, absent], GROUPS)
    assert (result.accuracy.value, result.positive) == (0.75, None)


def test_a_categorical_label_declares_its_classes():
    labels = pd.Categorical(BINARY, categories=[0, 1, 2])
    assert group_metrics(labels, BINARY, GROUPS).positive is None


def test_group_names_keep_their_spelling(caplog):
    names = ["01", "1", "EU", "NA", "None"]
    assert list(group_metrics([1] * 5, [1] * 5, names).to_frame().group) == names
    assert not caplog.records


def test_groups_that_differ_by_case_get_a_warning(caplog):
    assert len(group_metrics(BINARY, BINARY, ["Male", "male", "f", "f"]).groups) == 3
    assert "'Male', 'male' differ only by letter case" in caplog.text


@pytest.mark.parametrize("mark", ["NA", "-100"])
def test_a_mark_for_no_label_does_not_become_a_third_class(mark):
    with pytest.raises(HoldfairError, match=f"'{mark}' in row 4"):
        group_metrics(["1", "0", "1", mark], [1, 0, 1, 0], list("aabb"))
    assert group_metrics(["EU", "AS", mark], ["EU", "AS", mark]).accuracy.value == 1


def test_groups_named_like_the_classes_are_compared_as_groups():
    rows = np.arange(3000)
    labels, sex = rows % 3, rows % 2
    after = np.where((sex == 1) & (rows < 900), (labels + 1) % 3, labels)
    survey = Survey(rows, labels, np.ones(3000))

    def side(guesses):
        given = read_predictions(labels, guesses, {"sex": sex}, None, None)
        ours = given.outcomes
        return given._replace(
            outcomes=CheckedOutcomes(ours.labels, ours.predictions, survey=survey)
        )

    changes = compared(side(labels), side(after)).changes[1:]
    assert [each.change.value for each in changes] == pytest.approx([0, -0.3])
