import numpy as np
import pytest
from scipy.linalg import sqrtm

from holdfair.core.errors import HoldfairError
from holdfair.metrics import distances
from holdfair.metrics.distances import as_features, frechet_value, measure_frechet, measure_kernel


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("rows", [5, 200])
def test_frechet_distance_of_a_scaled_and_shifted_copy(rows):
    a = normal(rows, 16)
    a -= a.mean(0)
    assert frechet_value(a, a) == 0
    assert frechet_value(a, 3 * a + 0.5) == pytest.approx(16 * 0.25 + 4 * np.cov(a.T).trace())


@pytest.mark.filterwarnings("ignore:Matrix is")
@pytest.mark.parametrize("rows", [(100, 60), (5, 7), (5, 100)])
def test_frechet_distance_equals_the_textbook_formula(rows):
    a, b = normal(rows[0], 16) @ normal(16, 16, seed=1), normal(rows[1], 16, seed=2) + 1
    first, second = np.cov(a.T), np.cov(b.T)
    expected = ((a.mean(0) - b.mean(0)) ** 2).sum()
    expected += np.trace(first + second - 2 * sqrtm(first @ second).real)
    assert frechet_value(a, b) == pytest.approx(expected, rel=1e-6)
    assert measure_frechet(b, a).value == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("entries", [10, 10**6])
def test_kid_equals_a_double_loop_whatever_the_block_size(entries, monkeypatch):
    monkeypatch.setattr(distances, "KERNEL_ENTRIES", entries)
    a, b = normal(9, 4), normal(13, 4, seed=1) + 1

    def mean_kernel(xs, ys):
        pairs = [(x, y) for x in xs for y in ys if not np.array_equal(x, y)]
        return np.mean([(x @ y / 4 + 1) ** 3 for x, y in pairs])

    expected = mean_kernel(a, a) + mean_kernel(b, b) - 2 * mean_kernel(a, b)
    assert measure_kernel(a, b).value == pytest.approx(expected)


def test_kid_is_unbiased_at_twenty_rows():
    # In one dimension it is 3 Δ(x)² + 3 Δ(x²)² + Δ(x³)², for the differences Δ between moments.
    values = [measure_kernel(a, b + 1).value for a, b in normal(2000, 2, 20, 1)]
    assert np.mean(values) == pytest.approx(3 + 3 + 16, abs=3 * np.std(values) / np.sqrt(2000))


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (np.ones((5, 3)), "same extractor"),
        (np.ones((1, 2)), "fewer than 2 rows"),
        ([[0, 0], [0, np.nan]], "Row 2 of the second set"),
    ],
)
def test_bad_features_are_refused(other, message):
    with pytest.raises(HoldfairError, match=message):
        as_features(normal(5, 2), other)
