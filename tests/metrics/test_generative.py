import json

import numpy as np
import pytest

from holdfair.core.errors import HoldfairError
from holdfair.metrics.generative import compare, frechet_gap, generative_metrics, match


def measure(real_rows, generated_rows, blur=1.0, **options):
    """Groups a and b overlap on the first feature, which is all that the classifier reads."""
    rng = np.random.default_rng(0)

    def draw(counts):
        groups = np.repeat(["a", "b"], counts)
        features = rng.normal(size=(len(groups), 8))
        features[:, 0] += np.where(groups == "a", -1, 1)
        return features, groups, np.where(features[:, 0] < 0, "a", "b")

    real, real_groups, real_guesses = draw(real_rows)
    generated, groups, guesses = draw(generated_rows)
    generated[groups == "b", 1:] *= blur
    given = {"real_groups": real_groups, "real_guesses": real_guesses, "generated_guesses": guesses}
    result = generative_metrics(real, generated, distance_name="toy", **given | options)
    assert json.loads(json.dumps(result, allow_nan=False)) == result
    return result


def test_a_perfect_generator_sits_at_the_floor_despite_skew_and_classifier_error():
    result = measure((1000, 1000), (1800, 200))
    for group, share in zip(result["groups"], (0.9, 0.1), strict=True):
        assert group["frechet"]["low"] < group["frechet"]["floor"] < group["frechet"]["high"]
        assert group["kid"]["low"] < 0 < group["kid"]["high"]
        assert group["share"]["low"] < share < group["share"]["high"]
    assert result["frechet_gap"]["low"] == 0
    assert result["discrepancy"]["low"] > 0.4


def test_real_rows_are_matched_to_the_strays_that_the_generated_shares_imply():
    truth = np.repeat([0, 1], 1000)
    guessed_as_one = np.r_[:100, 1100:2000]
    rows, matched = match(guessed_as_one, truth, np.array([0.9, 0.1]), np.random.default_rng(0))
    assert sorted(rows) == list(guessed_as_one)
    assert truth[rows[:200]].mean() == 0.5
    assert matched == 222


def test_a_badly_drawn_group_is_found():
    gap = measure((1000, 1000), (500, 500), blur=0.4)["frechet_gap"]
    assert gap["worst"] == "b"
    assert gap["low"] > 5 * gap["floor"] > 0


def test_a_fixed_size_leaves_out_short_groups():
    result = measure((300, 300), (400, 0), group_size=200)
    first, second = (group["frechet"] for group in result["groups"])
    assert first["value"] > 0
    assert first["floor"] is None  # it would take 400 real rows
    assert second == dict.fromkeys(["value", "low", "high", "floor"])
    assert (result["undefined"], result["frechet_gap"]["value"]) == (["b"], None)


def test_a_tiny_group_does_not_shrink_the_others():
    result = measure((300, 300), (100, 0), generated_guesses=["a"] * 97 + ["b"] * 3)
    assert (result["group_size"], result["undefined"]) == (97, ["b"])


def test_without_groups_the_keys_stay():
    result = measure((50, 50), (40, 40), real_groups=None)
    assert result.keys() == measure((50, 50), (40, 40)).keys()
    assert (result["samples"], result["size"], result["groups"]) == (80, 50, [])


def test_the_seed_fixes_the_result():
    first, again, other = (measure((50, 50), (40, 40), seed=seed) for seed in (0, 0, 1))
    assert first == again != other


def test_guesses_must_match_the_rows():
    with pytest.raises(HoldfairError, match="generated_guesses"):
        measure((50, 50), (40, 40), generated_guesses=["a"])


@pytest.mark.parametrize("shape", [(20, 64), (60, 4)])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_intervals_cover_the_mean_at_that_size(shape, shift):
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(200, 2, *shape))
    runs = [compare(real, generated + shift, shape[0], rng) for real, generated in draws]
    for estimates in [run.frechet for run in runs], [run.kid for run in runs]:
        mean = np.mean([estimate.value for estimate in estimates])
        assert np.mean([each.low <= mean <= each.high for each in estimates]) >= 0.92
    gaps = [frechet_gap({"a": a, "b": b}) for a, b in zip(runs[::2], runs[1::2], strict=True)]
    assert np.mean([gap.low == 0 for gap in gaps]) >= 0.92
