"""A budget is spent exactly, and on junk only when nothing else is left."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair.corpus import choosing
from holdfair.corpus.duplicates import find_duplicates

ROWS = st.lists(st.tuples(st.integers(0, 3), st.booleans(), st.integers(1, 50)), min_size=1)
SHARES = st.lists(st.floats(0.01, 1), min_size=4, max_size=4).map(lambda s: np.array(s) / sum(s))


def spend(rows, shares, budget, in_tokens):
    groups, is_passing, tokens = map(np.array, zip(*rows, strict=True))
    costs = tokens if in_tokens else np.ones_like(tokens)
    places = np.random.default_rng(0).random(len(rows)) + ~is_passing
    return choosing.by_quota(places, costs, groups, shares, budget, np.zeros(4)), is_passing, costs


@given(ROWS, SHARES, st.integers(1, 30))
def test_a_budget_of_rows_is_met_to_the_row(rows, shares, budget):
    kept, is_passing, _ = spend(rows, shares, budget, in_tokens=False)
    assert kept.sum() == min(budget, len(rows))
    assert (kept & is_passing).sum() == min(budget, is_passing.sum())


@given(ROWS, SHARES, st.integers(1, 500))
def test_a_budget_of_tokens_is_never_passed(rows, shares, budget):
    kept, is_passing, costs = spend(rows, shares, budget, in_tokens=True)
    assert costs[kept].sum() <= budget
    assert costs[is_passing].sum() < budget or is_passing[kept].all()


@given(
    st.lists(
        st.tuples(st.integers(0, 9), st.integers(0, 9), st.sampled_from([0, 0.5, 3])), min_size=1
    )
)
def test_a_copy_shares_a_key_with_a_less_doubted_or_earlier_row(rows):
    *bands, doubts = map(np.array, zip(*rows, strict=True))
    expected = [
        any(
            (o[0] == row[0] or o[1] == row[1]) and (o[2], j) < (row[2], i)
            for j, o in enumerate(rows)
        )
        for i, row in enumerate(rows)
    ]
    assert find_duplicates(bands, doubts.astype(np.float32)).tolist() == expected


def test_what_a_small_group_lacks_goes_to_the_others_by_their_shares():
    rows = [(0, True, 1)] * 4 + [(1, True, 1)] * 50 + [(2, True, 1)] * 50 + [(3, True, 1)] * 9
    kept, _, _ = spend(rows, np.array([0.4, 0.4, 0.2, 0]), 40, in_tokens=False)
    assert np.bincount([row[0] for row in rows], kept).tolist() == [4, 24, 12, 0]


def test_a_row_that_is_too_long_holds_up_no_other():
    scores, costs = np.array([4.0, 3, 2, 1]), np.array([2, 99, 5, 3])
    assert choosing.by_score(scores, costs, np.ones(4, bool), 8).tolist() == [
        True,
        False,
        True,
        False,
    ]


def test_a_cell_of_one_row_has_the_same_chance_as_any():
    cells, zeros = np.arange(2000), np.zeros(2000)
    places = choosing.queue_places(cells, zeros, zeros, zeros == 0, np.random.default_rng(0))
    assert 0.27 < np.mean(places < 0.3) < 0.33


@pytest.mark.parametrize("kept", [50, 300, 500])
def test_no_tilt_takes_more_than_two_fifths_of_a_quota(kept):
    keys, cells = np.random.default_rng(0).gumbel(size=1000), np.zeros(1000, int)
    tilts = np.where(np.arange(1000) < 500, 100.0, 0)
    merged = choosing.partly_tilted(cells, keys, tilts, cells == 0)
    chosen = set(np.argsort(-merged)[:kept])
    assert chosen >= set(np.argsort(-keys)[: kept * 3 // 5])
    assert chosen >= set(np.argsort(-keys - tilts)[: kept * 2 // 5])
