from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError, audit_holdout, plan_holdout
from holdfair.audit.planning import turns_of

EQUAL = {"a": 1, "b": 1, "c": 1}


def rows_to_add(*arguments):
    return dict(Counter(turns_of(*arguments)))


def test_the_lowest_groups_fill_first():
    assert list(rows_to_add({"a": 60, "b": 30, "c": 10}, EQUAL, 40).items()) == [
        ("c", 30),
        ("b", 10),
    ]
    assert rows_to_add({}, {"a": 92, "b": 4, "c": 4}, 1000) == {"a": 920, "b": 40, "c": 40}
    assert rows_to_add({}, {"a": 999, "b": 1, "c": 0}, 10) == {"a": 9, "b": 1}
    assert rows_to_add({}, EQUAL, 30, {"a": 99, "b": 99, "c": 2}) == {"a": 14, "b": 14, "c": 2}


AMOUNTS = st.fixed_dictionaries(dict.fromkeys("abc", st.integers(1, 50)))


@given(AMOUNTS, AMOUNTS, AMOUNTS, st.integers(1, 200))
def test_a_plan_spends_what_it_can_and_extends_a_smaller_one(counts, target, available, budget):
    small, large = (rows_to_add(counts, target, rows, available) for rows in (budget, budget + 7))
    assert sum(small.values()) == min(budget, sum(available.values()))
    assert all(small[group] <= large[group] <= available[group] for group in small)


@pytest.fixture
def pool():
    cells = [("f", "old"), ("f", "young"), ("m", "old"), ("m", "young")]
    table = pd.DataFrame(np.repeat(cells, [40, 80, 160, 320], axis=0), columns=["sex", "age"])
    return table.assign(y=[1, 0, 0, 0] * 150)


def test_a_chosen_holdout_keeps_the_class_mix_and_passes_the_audit(pool):
    flags = {"group": ["sex", "age"], "label": "y", "target": "equal"}
    plan = plan_holdout(pool, budget=80, **flags)
    chosen = pool.iloc[plan.rows["row"]]
    assert chosen.index.is_unique and not plan.notes
    assert chosen.groupby(["sex", "age"]).y.agg(["size", "sum"]).values.tolist() == [[20, 5]] * 4
    assert audit_holdout(pool.drop(chosen.index), chosen, **flags).passed


def test_a_short_pool_is_named_and_the_rest_fills_in(pool):
    plan = plan_holdout(pool, budget=220, group=["sex", "age"], target="equal")
    assert plan.groups["add"].tolist() == [40, 60, 60, 60]
    assert "15 rows short of 'f & old'" in plan.notes[0]
    assert "400 of the budget is unspent" in plan_holdout(pool, budget=1000, group="sex").notes[0]


def test_mending_needs_no_pool(pool):
    plan = plan_holdout(train=pool, holdout=pool[118:], budget=50, group="sex")
    assert plan.rows is None
    assert plan.groups[["group", "add"]].values.tolist() == [["f", 50], ["m", 0]]


def test_a_plan_needs_a_budget_groups_and_rows(pool):
    for cause, flags in {
        "at least 1": {"pool": pool, "budget": 0, "group": "sex"},
        "--group": {"pool": pool, "budget": 5},
        "--pool": {"holdout": pool, "budget": 5, "group": "sex"},
    }.items():
        with pytest.raises(HoldfairError, match=cause):
            plan_holdout(**flags)


def test_rows_that_the_holdout_has_are_not_chosen_again(pool):
    pool = pool.assign(person=range(600))
    plan = plan_holdout(pool, budget=100, group="sex", holdout=pool[::2], id="person")
    assert len(plan.rows) == 100 and (plan.rows[["row", "person"]] % 2 == 1).all(axis=None)
    assert "300 rows of the pool" in plan.notes[0]


def test_an_audit_needs_no_groups_for_the_test_rows(make_table):
    train, holdout = make_table(300, 0), make_table(100, 1)
    test = train[:50].drop(columns="region")
    audit = audit_holdout(train, holdout, test=test, label="hired", group="region")
    assert audit.findings[0].kind == "shared_rows"
