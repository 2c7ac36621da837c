"""An audit that can be acted on: few findings, the largest first, and none by chance."""

import numpy as np
import pandas as pd
import pytest

from holdfair import audit_holdout
from holdfair.audit import audit_counts
from holdfair.io.targets import target_shares

RACES = {"a": 0.75, "b": 0.19, "c": 0.02, "d": 0.02, "e": 0.015, "f": 0.005}


def patients(rows, seed, kept=1.0):
    """Only a share of race b is `kept`."""
    rng, shares = np.random.default_rng(seed), pd.Series(RACES) * [1, kept, 1, 1, 1, 1]
    columns = {
        "race": rng.choice(shares.index, rows, p=shares / shares.sum()),
        "sex": rng.choice(["f", "m"], rows),
        "age": rng.choice(list("123456"), rows, p=[0.02, 0.05, 0.13, 0.3, 0.3, 0.2]),
    }
    return pd.DataFrame(columns).assign(ill=1 * (rng.random(rows) < 0.11), x=rng.random(rows))


def test_three_attributes_give_one_shortage_and_its_intersections_are_rolled_up():
    groups = ["sex", "age", "race"]
    audit = audit_holdout(patients(40_000, 0), patients(3000, 1, 0.2), label="ill", group=groups)
    assert [(f.kind, f.group) for f in audit.findings] == [
        ("short_group", "b"),
        ("hidden_skew", None),
    ]
    assert audit.verdict.headline == "The holdout has too few rows of race 'b'."
    assert any("intersections short" in line for line in audit.verdict.affected)
    assert "by race, 'a' 7" in audit.verdict.reasons[1]


def test_the_largest_shortfall_leads_though_small_groups_are_emptier():
    train = np.repeat(["big", "most", *"vwxyz"], [2000, 7000, *[200] * 5])
    audit = audit_counts(train, np.repeat(["big", "most"], [100, 900]))
    assert audit.findings[0].group == "big" and len(audit.findings) == 6


@pytest.mark.parametrize("attributes", [["race"], ["race", "sex"], ["age", "sex", "race"]])
def test_the_auto_target_does_not_follow_a_skewed_holdout(attributes):
    train, holdout = patients(40_000, 0)[attributes], patients(2000, 1, 0.2)[attributes]
    shares = pd.Series(target_shares("auto", train, holdout))
    of_b = shares[[name.split(" & ")[attributes.index("race")] == "b" for name in shares.index]]
    assert of_b.sum() == pytest.approx(np.mean(train["race"] == "b"), abs=0.002)


def test_a_holdout_that_evens_out_the_intersections_is_taken_at_its_word():
    cells = pd.DataFrame({"sex": list("ffmm"), "age": list("oyoy")})
    train, holdout = (cells.loc[cells.index.repeat(n)] for n in ([450, 50, 50, 450], 50))
    assert list(target_shares("auto", train, holdout).values()) == pytest.approx([0.25] * 4)


def test_a_group_that_is_due_a_tenth_of_a_row_is_no_finding():
    audit = audit_counts(["f"] * 450 + ["m"] * 449 + [None], ["f", "m"] * 50)
    assert (audit.findings, audit.notes) == ((), ())


def test_an_empty_group_is_a_finding_where_chance_cannot_explain_it():
    train = np.repeat(["a", "b", "c"], [480, 470, 50])
    assert [f.group for f in audit_counts(train, ["a", "b"] * 50).findings] == ["c"]
    audit = audit_counts(train, ["a", "b"] * 15)
    assert audit.passed and "'c'" in audit.notes[0]


def test_many_empty_classes_are_a_finding_though_no_one_of_them_would_be():
    train, rng = np.arange(30_000) % 300, np.random.default_rng(0)
    assert audit_counts(train, rng.integers(0, 300, 600)).passed
    assert len(audit_counts(train, rng.integers(0, 150, 600)).findings) > 100


def test_a_long_tail_of_one_row_groups_raises_no_alarm():
    rng = np.random.default_rng(0)
    audits = [audit_counts(rng.zipf(2, 3000), rng.zipf(2, 400)) for _ in range(20)]
    assert sum(not audit.passed for audit in audits) <= 1
    assert any("Only the holdout has" in note for audit in audits for note in audit.notes)


def test_eight_positives_cannot_show_a_recall_whatever_the_share():
    rows = pd.DataFrame({"sex": ["f", "m"] * 80, "ill": [1] * 16 + [0] * 144, "x": range(160)})
    train = pd.concat([rows] * 5).assign(x=range(1000, 1800))
    audit = audit_holdout(train, rows, label="ill", group="sex")
    assert audit.passed
    assert "8 true cases of '1' for sex 'f', too few to show its recall" in audit.notes[0]


def test_heavy_duplication_in_training_is_noted_unless_the_table_is_coarse():
    def notes(*inputs):
        train = pd.concat([patients(1000, 0)] * 3)
        return " ".join(audit_holdout(train, patients(300, 1), group="sex", inputs=inputs).notes)

    assert "67% of the training rows repeat" in notes("x", "age")
    assert "repeat" not in notes("race", "age")


def test_a_holdout_of_one_row_is_no_all_clear():
    assert "reservations" in audit_counts(["f", "m"] * 500, ["f"]).verdict.headline
