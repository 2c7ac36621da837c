import numpy as np
import pytest

from holdfair.core.errors import HoldfairError
from holdfair.metrics.generative import generated_shares


def names(**counts):
    return np.repeat(list(counts), list(counts.values()))


def measure(scale):
    """True shares of 0.8 and 0.2, seen with recalls of 0.9 and 0.7."""
    guesses = np.r_[names(a=9 * scale, b=scale), names(a=3 * scale, b=7 * scale)]
    return generated_shares(names(a=10 * scale, b=10 * scale), guesses, names(a=7800, b=2200))


def test_the_confusion_is_undone():
    shares = measure(10)
    assert shares.raw == [0.78, 0.22]
    assert [share.value for share in shares.corrected] == pytest.approx([0.8, 0.2])
    assert [recall.value for recall in shares.recall] == [0.9, 0.7]
    assert shares.discrepancy.value == pytest.approx(0.3 * np.sqrt(2))


def test_few_real_rows_widen_the_interval():
    few, many = measure(5).corrected[0], measure(500).corrected[0]
    assert few.high - few.low > 4 * (many.high - many.low)


def test_a_group_that_is_never_generated_still_counts():
    real = names(a=50, b=50, c=50)
    shares = generated_shares(real, real, names(a=50, b=50), {"a": 2, "b": 2, "c": 2})
    assert shares.discrepancy.value == pytest.approx(np.sqrt(1 / 6))
    assert shares.corrected[2].value == 0 < shares.corrected[2].high


def test_corrected_shares_are_still_shares():
    guesses = np.r_[names(a=90, b=10), names(b=100)]
    shares = generated_shares(names(a=100, b=100), guesses, names(a=100))
    assert [share.value for share in shares.corrected] == pytest.approx([1, 0])


@pytest.mark.parametrize(
    ("guesses", "target", "reason"),
    [
        (names(a=200), None, "too weak"),
        (np.r_[names(a=55, b=45), names(a=45, b=55)], None, "too weak"),
        (names(a=100, b=100), {"a": 1, "c": 1}, "No real row belongs to 'c'"),
    ],
)
def test_what_cannot_be_corrected_says_why(guesses, target, reason):
    shares = generated_shares(names(a=100, b=100), guesses, names(a=5, b=5), target)
    assert reason in shares.reason
    assert np.isnan([shares.corrected[0].value, shares.discrepancy.value]).all()
    assert shares.raw[0] == 0.5


@pytest.mark.parametrize("share", [0.5, 0.9, 1])
def test_intervals_cover_the_truth(share):
    rng, real, covered = np.random.default_rng(0), np.repeat([0, 1], 100), []
    for _ in range(150):
        generated = (rng.random(2000) >= share).astype(int)
        guesses = (groups ^ (rng.random(len(groups)) < 0.15) for groups in (real, generated))
        result = generated_shares(real, *guesses)
        truths = (result.corrected[0], share), (result.discrepancy, (share - 0.5) * np.sqrt(2))
        covered.append([found.low <= truth <= found.high for found, truth in truths])
    assert np.mean(covered, axis=0).min() >= 0.92


def test_bad_input_is_refused():
    with pytest.raises(HoldfairError, match="2 real groups, 1 real guesses"):
        generated_shares(["a", "b"], ["a"], ["a"])
    with pytest.raises(HoldfairError, match="share of 'a' must be"):
        generated_shares(["a"], ["a"], ["a"], {"a": -1, "b": 2})
