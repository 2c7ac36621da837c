from itertools import product

import numpy as np
import pytest
from scipy import stats

from holdfair.core.errors import HoldfairError
from holdfair.metrics.counts import Counts
from holdfair.metrics.estimates import exact_interval
from holdfair.metrics.gaps import gap_interval, highest_rate, homogeneity, noise_floor, rate_gap


def test_exact_intervals_equal_scipys():
    hits, rows = [0, 3, 7, 999], [5, 3, 20, 1000]
    expected = [stats.binomtest(*pair).proportion_ci() for pair in zip(hits, rows, strict=True)]
    np.testing.assert_allclose(np.transpose(exact_interval(hits, rows)), expected, atol=1e-9)
    assert np.isnan(exact_interval(0, 0)).all()
    with pytest.raises(HoldfairError):
        exact_interval(5, 3)


@pytest.mark.parametrize("groups", [2, 10, 100])
@pytest.mark.parametrize("sizes", [(100, 100), (3, 3000)])
@pytest.mark.parametrize("ends", [(0.8, 0.8), (0.01, 0.01), (0.3, 0.7), (0.995, 0.9)])
def test_intervals_cover_the_truth(groups, sizes, ends):
    rows = np.geomspace(*sizes, groups).round().astype(int)
    rates = np.repeat(ends, groups // 2)
    trials = np.random.default_rng(0).binomial(rows, rates, (200, groups))
    gaps = [gap_interval(hits, rows) for hits in trials]
    highest = [highest_rate(Counts.independent(hits, rows)) for hits in trials]
    # Two standard errors of 200 trials below 95%; the benchmark has the finer figures.
    assert np.mean([low <= np.ptp(rates) <= high for low, high in gaps]) >= 0.92
    assert np.mean([rate.low <= rates.max() <= rate.high for rate in highest]) >= 0.92


@pytest.mark.parametrize("rows", [(3, 3), (10, 10), (4, 25)])
def test_two_small_groups_are_covered_at_every_pair_of_rates(rows):
    outcomes = np.array(list(product(*(range(size + 1) for size in rows))))
    low, high = np.transpose([gap_interval(hits, np.array(rows)) for hits in outcomes])
    rates = np.array(list(product(np.linspace(0, 1, 41), repeat=2)))[:, None]
    chance, gap = stats.binom.pmf(outcomes, rows, rates).prod(2), np.ptp(rates, axis=2)
    assert (chance * ((low <= gap) & (gap <= high))).sum(1).min() >= 0.95


def test_a_real_gap_is_found_and_bounded_more_tightly_than_by_simultaneous_intervals():
    hits, rows = np.array([450, 400, 300]), np.full(3, 500)
    gap = rate_gap(Counts.independent(hits, rows), "abc")
    low, high = exact_interval(hits, rows, 0.05 / 3)
    assert 0 < low[0] - high[2] < gap.low < 0.3 < gap.high < high[0] - low[2]
    assert (gap.best, gap.worst) == ("a", "c")


@pytest.mark.parametrize("rate", [0, 0.02, 0.5, 0.8, 1])
def test_the_floor_equals_the_mean_over_every_outcome(rate):
    rows = np.array([1, 4, 4, 150])
    outcomes = np.array(list(product(*(range(size + 1) for size in rows))))
    expected = stats.binom.pmf(outcomes, rows, rate).prod(1) @ np.ptp(outcomes / rows, axis=1)
    assert noise_floor(rows, rate) == pytest.approx(expected, abs=1e-9)


def test_the_floor_of_large_groups_nears_the_normal_limit():
    assert noise_floor(np.full(2, 10**6), 0.5) == pytest.approx(1e-3 / np.sqrt(np.pi), rel=1e-3)


def test_homogeneity_is_pearsons_test_for_ample_counts_and_exact_for_sparse_ones():
    hits, rows = np.array([80, 70, 150]), np.array([100, 100, 180])
    pearson = stats.chi2_contingency([hits, rows - hits]).pvalue
    assert homogeneity(hits, rows) == pytest.approx(pearson)
    # One of 20 misses lands on the lone row 2% of the time. The chi-square curve says 1e-12.
    assert homogeneity(np.array([0, 980]), np.array([1, 999])) == pytest.approx(0.02, abs=0.01)


@pytest.mark.parametrize("seed", range(20))
def test_setting_beaten_groups_aside_changes_no_bound(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    rows = rng.integers(1, 30, rng.integers(2, 60))
    hits = rng.binomial(rows, rng.random())
    pruned = gap_interval(hits, rows)
    monkeypatch.setattr(
        "holdfair.metrics.gaps._unbeaten", lambda *merits, spare=0: np.arange(len(rows))
    )
    assert gap_interval(hits, rows) == pruned
