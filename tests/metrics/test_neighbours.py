import numpy as np
import pytest

from holdfair import generative_metrics
from holdfair.metrics.distances import precision_and_recall


def measured(real, generated, size):
    return {k: v.value for k, v in precision_and_recall(real, generated, size, seed=0).items()}


def test_worked_numbers():
    # The real rows 0 to 9 cover -3 to 12, and so six samples. The samples' third neighbours are
    # within 3 of the near ones, which then cover 3 to 14, and so seven real rows.
    real, generated = np.arange(10.0), np.r_[6:12, 100:104].astype(float)
    assert measured(real[:, None], generated[:, None], 10) == {"precision": 0.6, "recall": 0.7}


def test_poor_samples_and_missing_ones_are_told_apart():
    rng = np.random.default_rng(0)

    def modes(*centres):
        return rng.normal(size=(400, 4)) + 20 * rng.choice(centres, (400, 1))

    missing, poor = (measured(modes(0, 1), modes(*each), 400) for each in ([0], [0, 1, 2, 3]))
    # Three neighbours cover about 1 - 1 / 2**3 of a set's own population.
    assert missing == pytest.approx({"precision": 0.875, "recall": 0.875 / 2}, abs=0.07)
    assert poor == pytest.approx({"precision": 0.875 / 2, "recall": 0.875}, abs=0.07)


@pytest.mark.parametrize(("size", "width"), [(40, 4), (100, 32)])
def test_intervals_cover_the_mean_at_this_size(size, width):
    rng = np.random.default_rng(0)
    draws = (rng.normal([[[0]], [[0.3]]], 1, (2, size, width)) for _ in range(200))
    found = [precision_and_recall(*each, size, seed=0)["precision"] for each in draws]
    mean = np.mean([each.value for each in found])
    assert np.mean([each.low <= mean <= each.high for each in found]) > 0.92


def test_each_group_has_its_own():
    rng, groups = np.random.default_rng(0), np.repeat(["a", "b"], 200)
    real, generated = rng.normal(size=(2, 400, 3))
    generated[200:] *= 0.2
    by = dict.fromkeys(["real_groups", "real_guesses", "generated_guesses"], groups)
    a, b = generative_metrics(real, generated, distance_name="FD", **by)["groups"]
    assert b["recall"]["high"] < 0.3 < a["recall"]["low"]
    assert a["recall"]["low"] < a["recall"]["ceiling"] <= a["recall"]["high"]
