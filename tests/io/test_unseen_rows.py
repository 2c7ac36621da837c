"""Test rows that had a part in training are not measured on without a word."""

import pytest

import holdfair as hf
from holdfair.commands.inputs import fitting_inputs
from holdfair.io.sets import Sets


def inputs_of(*sets, **options):
    return fitting_inputs(*Sets.of(*sets[:2], test=sets[2], label="hired", **options))


def test_test_rows_that_are_in_the_holdout_are_refused(make_table):
    train, holdout = make_table(500, 0), make_table(100, 1)
    with pytest.raises(hf.HoldfairError, match="100 of the 100 holdout rows are test rows"):
        inputs_of(train, holdout, holdout)


def test_inputs_that_repeat_by_chance_are_no_leak(make_table):
    sets = [make_table(rows, rows).drop(columns="income").round(2) for rows in (1000, 200, 20_000)]
    assert len(inputs_of(*sets).test) == 20_000


def test_entities_on_both_sides_get_a_warning(make_table, caplog):
    train, test = (make_table(200, seed).assign(person=range(200)) for seed in (0, 1))
    inputs_of(train, None, test.assign(person=range(150, 350)), entity="person")
    assert "50 of the 200 test rows have the entity" in caplog.text
