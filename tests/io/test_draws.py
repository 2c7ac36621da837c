from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError, draw_holdout
from holdfair.core.draws import Composition, halves

POOL = np.repeat(["a", "b", "c"], 1000)


def test_small_groups_get_exactly_their_shares():
    drawn = draw_holdout(POOL, {"a": 0.92, "b": 0.04, "c": 0.04}, 1000)
    assert Counter(POOL[drawn]) == {"a": 920, "b": 40, "c": 40}


def test_shares_fall_geometrically():
    assert Composition.geometric("abc", 100).counts(111) == {"a": 100, "b": 10, "c": 1}


@given(st.lists(st.floats(0.01, 100), min_size=3, max_size=3), st.integers(1, 1000))
def test_any_composition_gives_the_size_asked_for(amounts, rows):
    drawn = draw_holdout(POOL, dict(zip("abc", amounts, strict=True)), rows)
    assert len(set(drawn)) == rows
    for group, amount in zip("abc", amounts, strict=True):
        assert abs((POOL[drawn] == group).sum() - rows * amount / sum(amounts)) < 1


def test_arms_of_one_seed_are_nested_and_seeds_differ():
    few, many = (set(draw_holdout(POOL, {"a": 1}, rows, seed=3)) for rows in (10, 200))
    assert few < many
    assert few != set(draw_holdout(POOL, {"a": 1}, 10, seed=4))


def test_strata_keep_their_proportions_within_a_group():
    strata = np.tile([0, 0, 0, 1], 750)
    drawn = draw_holdout(
        POOL, {"a": 1}, 40, stratify=[f"{g}{s}" for g, s in zip(POOL, strata, strict=True)]
    )
    assert Counter(strata[drawn]) == {0: 30, 1: 10}


def test_intersections_can_be_drawn():
    pool = pd.DataFrame({"sex": ["f", "m"] * 50, "age": [1] * 50 + [2] * 50})
    drawn = pool.iloc[draw_holdout(pool, {"f & 1": 3, "m & 2": 1}, 8)]
    assert drawn.value_counts().to_dict() == {("f", 1): 6, ("m", 2): 2}


@pytest.mark.parametrize(
    ("shares", "cause"),
    [
        ({"a": 1, "b": 9}, "needs 1,800 rows of 'b', and the pool has 1,000.* 1,111 rows"),
        ({"a": 1, "d": 1}, "rows of 'd', and the pool has 0"),
        ({"a": -1, "b": 2}, "share of 'a'"),
        ({"a": 0}, "add up to 0"),
    ],
)
def test_an_impossible_request_names_its_cause(shares, cause):
    with pytest.raises(HoldfairError, match=cause):
        draw_holdout(POOL, shares, 2000)


@given(st.lists(st.integers(0, 20), min_size=2, max_size=80), st.integers(0, 9))
def test_halves_cover_the_pool_and_keep_each_person_on_one_side(people, seed):
    people = np.array(people)
    left, right = halves(len(people), seed, entities=people)
    assert sorted([*left, *right]) == list(range(len(people)))
    assert not set(people[left]) & set(people[right])
