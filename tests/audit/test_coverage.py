import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from holdfair.audit import audit_counts
from holdfair.audit.coverage import cutoff, shortfall_p
from holdfair.metrics.estimates import Estimate


def rows(**counts):
    return np.repeat(list(counts), list(counts.values()))


def crossed(*counts):
    cells = [("f", "old"), ("f", "young"), ("m", "old"), ("m", "young")]
    return pd.DataFrame(np.repeat(cells, counts, axis=0), columns=["sex", "age"])


def found(audit):
    return [(finding.kind, finding.group, finding.label) for finding in audit.findings]


def test_the_test_is_binomial_for_a_known_share_and_milder_for_a_measured_one():
    assert shortfall_p(30, 100, 0.5, np.inf) == pytest.approx(binom.cdf(30, 100, 0.5))
    assert shortfall_p(30, 100, 0.5, 100) == pytest.approx(binom.cdf(15, 50, 0.5))
    assert cutoff([pd.Series([0.02, 0.024]), pd.Series([0.04, 1])], 0.05) == 0.024


def test_a_short_group_comes_with_its_interval_and_the_rows_that_mend_it():
    audit = audit_counts(rows(a=500, b=500), rows(a=96, b=4))
    (finding,) = audit.findings
    assert (finding.group, finding.value, finding.expected, finding.support) == (
        "b",
        0.04,
        0.5,
        100,
    )
    assert (finding.low, finding.high) == pytest.approx((0.011, 0.099), abs=5e-4)
    assert "92 more" in finding.remedy
    assert audit.to_frame()["status"].to_dict() == {"a": "ok", "b": "at_risk"}


def test_a_group_that_the_target_names_and_the_holdout_lacks_fails():
    audit = audit_counts(rows(a=9, b=9, c=9), rows(a=2, b=2), target={"a": 1, "b": 1, "c": 1})
    assert (audit.groups[2].holdout_rows, audit.groups[2].status) == (0, "absent")
    assert found(audit) == [("absent_group", "c", None)]
    assert audit_counts(rows(a=9, c=9), rows(a=2), target={"a": 1, "c": 0}).passed


@pytest.mark.parametrize(
    ("held", "fails"), [(100, {"equal"}), (300, {"equal", "train"}), (500, {"train"})]
)
def test_auto_accepts_anything_from_representative_to_balanced(held, fails):
    splits = rows(a=9000, b=1000), rows(a=1000 - held, b=held)
    rules = ("auto", "equal", "train")
    assert {rule for rule in rules if not audit_counts(*splits, target=rule).passed} == fails


def test_a_significant_but_slight_shortfall_is_no_alarm():
    assert audit_counts(rows(a=9000, b=9000), rows(a=5500, b=4500)).passed


def test_balance_on_one_attribute_does_not_hide_skew_on_another():
    audit = audit_counts(crossed(500, 500, 500, 500), crossed(5, 95, 5, 95))
    assert found(audit) == [("short_group", "old", None), ("hidden_skew", None, None)]
    audit = audit_counts(crossed(500, 500, 500, 500), crossed(5, 95, 95, 5))
    assert [finding.group for finding in audit.findings] == [None, "f & old", "m & young"]


def test_a_class_that_is_short_within_one_group_is_found():
    train, holdout = crossed(500, 500, 500, 500), crossed(4, 96, 96, 4)
    audit = audit_counts(train.sex, holdout.sex, train.age, holdout.age)
    assert found(audit) == [("short_cell", "f", "old"), ("short_cell", "m", "young")]
    assert sum(cell.target_share for cell in audit.coverage[0].cells) == pytest.approx(1)


def test_an_absent_class_is_reported_once_where_it_is_also_the_group():
    train, holdout = rows(ant=40, bee=40, cat=40), rows(ant=10, cat=10)
    assert found(audit_counts(train, holdout, train, holdout)) == [("absent_group", "bee", None)]
    apart = audit_counts(["x", "y"] * 60, ["x", "y"] * 10, train, holdout)
    assert ("absent_class", None, "bee") in found(apart)


def test_a_group_that_only_the_holdout_has_suggests_the_spelling():
    (finding,) = audit_counts(rows(north=50), rows(north=20, nroth=1)).findings
    assert (finding.kind, "Did you mean 'north'" in finding.remedy) == ("untrained_group", True)


def test_blanks_are_a_group_and_every_table_totals_the_rows():
    groups, labels = ["a", "a", "b", None], [0, 1, 0, 1]
    audit = audit_counts(groups, groups, labels, labels)
    for table in audit.groups, audit.classes, audit.coverage[0].cells:
        assert sum(count.holdout_rows for count in table) == 4
    assert audit.passed and "'(blank)'" in audit.notes[0]


@pytest.mark.slow
def test_representative_holdouts_seldom_raise_an_alarm():
    rng = np.random.default_rng(0)

    def draw():
        groups = (rng.choice(3, size, p=[0.7, 0.2, 0.1]) for size in (400, 400))
        return *groups, *(rng.random(400) < 0.3 for _ in range(2))

    assert sum(not audit_counts(*draw()).passed for _ in range(40)) <= 2


def test_only_a_forecast_of_clear_harm_is_a_finding():
    audit = audit_counts(rows(a=50, b=50, c=50), rows(a=20, b=20, c=20))
    changes = {"a": Estimate(-0.1, -0.2, -0.01), "b": Estimate(-0.2, -0.3, -0.1)}
    forecast = audit.with_forecast({"group": changes}, "From a probe.")
    groups = json.loads(json.dumps(forecast.to_dict(), allow_nan=False))["groups"]
    assert groups[1]["forecast"] == {"value": -0.2, "low": -0.3, "high": -0.1}
    assert groups[2]["forecast"] is None
    assert audit.passed and found(forecast) == [("forecast", "b", None)]
    assert forecast.to_frame().loc["b", "forecast_low"] == -0.3
