"""How close a generator's samples are to real rows, and each group's share of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from math import nan
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtri, ndtri, stdtrit

from holdfair.core.draws import Composition
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.core.values import as_categories, in_natural_order
from holdfair.metrics.distances import (
    UNDEFINED,
    Measured,
    as_features,
    frechet_value,
    measure_frechet,
    measure_kernel,
    precision_and_recall,
)
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, as_json, estimates, rates
from holdfair.metrics.gaps import Gap, range_interval

TOLERANCE = 0.05  # the share of the matched rows that may come from the wrong true group
MOST_BLOCKS = 16
SHUFFLES = 5
FEWEST_ROWS = 10
Z = float(ndtri(1 - ALPHA / 2))


# Samples classified as one group include misclassified ones from the others. The real rows must
# have the same contamination, or even a perfect generator would score badly on a rare group.


def match(
    rows: Integers, truth: Integers, shares: Floats, rng: np.random.Generator
) -> tuple[Integers, int]:
    """Order a guessed group's real `rows` to follow the mix of true groups that `shares` implies.

    Also count how many of the leading rows keep to that mix before some true group runs out.
    """
    if not len(rows):
        return rows, 0
    rows = rng.permutation(rows)
    present, stratum, supply = np.unique(truth[rows], return_inverse=True, return_counts=True)
    mix = (shares[present] + 1e-9) * supply / np.bincount(truth)[present]
    mix /= mix.sum()
    turn = (pd.Series(stratum).groupby(stratum).cumcount().to_numpy() + 0.5) / mix[stratum]
    shortfall = (mix - supply / np.arange(1, len(rows) + 1)[:, None]).clip(0).sum(1)
    return rows[np.argsort(turn, kind="stable")], int((shortfall <= TOLERANCE).sum())


@dataclass(frozen=True)
class Distance(Estimate):
    """`floor` is what a perfect generator would score: real rows against other real rows."""

    floor: float = nan


@dataclass(frozen=True)
class BlockMeans:
    """Means over pairs of disjoint blocks. `floors` holds one for each shuffle of the real rows."""

    size: int
    frechet_mean: Measured
    kid_mean: Measured
    floors: list[float]

    @property
    def frechet(self) -> Distance:
        value, low, high = self.frechet_mean.value, *self.bounds(self.frechet_mean)
        return Distance(value, max(low, 0.0), high, float(np.mean(self.floors)))

    @property
    def kid(self) -> Estimate:
        return Estimate(self.kid_mean.value, *self.bounds(self.kid_mean))

    def bounds(self, mean: Measured, alpha: float = ALPHA) -> tuple[float, float]:
        margin = float(stdtrit(self.size - 1, 1 - alpha / 2) * np.sqrt(mean.variance))
        # A sample that understates a distance understates its variance too, so reach further up.
        skew = margin / max(mean.value, margin) if margin else 0
        return mean.value - margin, mean.value + margin * (1 + skew)


def compare(real: Floats, generated: Floats, size: int, rng: np.random.Generator) -> BlockMeans:
    """Every distance is between `size` rows and `size` rows. More rows make more such pairs."""
    count = min(len(real) // size, len(generated) // size, MOST_BLOCKS)

    def blocks(features: Floats, count: int) -> Integers:
        return rng.permutation(len(features))[: count * size].reshape(count, size)

    def floor() -> float:
        if len(real) < 2 * size:
            return nan
        rows = blocks(real, min(count + 1, len(real) // size))
        return float(np.mean([frechet_value(real[a], real[b]) for a, b in pairwise(rows)]))

    pairs = [
        (real[a], generated[b])
        for a, b in zip(blocks(real, count), blocks(generated, count), strict=True)
    ]
    # A large comparison is slow, and steady enough without repeats.
    shuffles = SHUFFLES if min(size, real.shape[1]) <= 512 else 1
    return BlockMeans(
        size,
        _mean([measure_frechet(*pair) for pair in pairs]),
        _mean([measure_kernel(*pair) for pair in pairs]),
        [floor() for _ in range(shuffles)],
    )


def frechet_gap(groups: dict[str, BlockMeans]) -> Gap:
    """The worst group's distance minus the best's, among comparisons of one size."""
    if len(groups) < 2:
        return Gap()
    names, each = list(groups), groups.values()
    values = np.array([group.frechet_mean.value for group in each])

    def interval(alpha: float) -> tuple[Floats, Floats]:
        low, high = np.transpose([group.bounds(group.frechet_mean, alpha) for group in each])
        return low, high

    return Gap(
        float(np.ptp(values)),
        *range_interval(values, interval),
        floor=float(np.ptp([group.floors for group in each], axis=0).mean()),
        best=names[values.argmin()],
        worst=names[values.argmax()],
    )


def _mean(independent: list[Measured]) -> Measured:
    value, variance = np.mean(independent, axis=0).tolist()
    return Measured(value, variance / len(independent))


class _Pool(NamedTuple):
    """The rows guessed to be one group. The first `matched` real ones have the generated mix."""

    real: Integers
    matched: int
    generated: Integers


def generative_metrics(
    real: ArrayLike,
    generated: ArrayLike,
    *,
    real_groups: Any = None,
    real_guesses: Any = None,
    generated_guesses: Any = None,
    target: Mapping[str, float] | None = None,
    distance_name: str,
    group_size: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Compare samples with real rows, overall and in each group, from their features.

    Both sides are grouped by an attribute classifier's guess, so that both pass the same filter.

    Args:
        real: The real rows' features.
        generated: The samples' features.
        real_groups: The true groups, which correct the shares and match each group's strays.
        real_guesses: The classifier's guesses for the real rows, which it did not train on.
        generated_guesses: Its guesses for the samples.
        target: The share that each group should have.
        distance_name: What to call the Fréchet distance, which depends on the features.
        group_size: The rows at which all groups are compared; fix it to compare models. The default
            is the most that every group can supply, leaving out those that cannot supply 10.
        seed: Fixes every draw.

    Returns:
        Distances, precision, recall, group shares and gaps, as JSON's types.

    Examples:
        >>> real, generated = np.random.default_rng(0).normal(size=(2, 200, 3))
        >>> found = hf.generative_metrics(real, generated + 1, distance_name="FD")
    """
    real, generated = as_features(real, generated)
    if group_size is not None and group_size < 2:
        raise HoldfairError(f"The group size is {group_size}. A distance needs at least 2 rows.")
    rng = np.random.default_rng(seed)
    size = max(_room(len(real), len(generated)), 2)
    overall = compare(real, generated, size, rng)
    if size <= real.shape[1]:
        log.warning(
            f"A Fréchet distance from a small sample ({size:,} rows a side, of {real.shape[1]:,} "
            "features) mostly measures the sample's size. Use more rows, or KID, which is unbiased."
        )
    document: dict[str, Any] = {
        "distance_name": distance_name,
        "samples": len(generated),
        "size": size,
        "frechet": overall.frechet,
        "kid": overall.kid,
        **precision_and_recall(real, generated, size, seed),
        "classifier": None,
        "groups": [],
        "group_size": None,
        "undefined": [],
        "frechet_gap": Gap(),
        "discrepancy": Estimate(),
        "raw_discrepancy": None,
        "shares_reason": None,
    }
    if real_groups is None:
        return as_json(document)

    sides = ("real", real_guesses, real), ("generated", generated_guesses, generated)
    for side, guesses, rows in sides:
        if guesses is None or len(guesses) != len(rows):
            raise HoldfairError(
                f"`{side}_guesses` does not match the {len(rows):,} {side} rows. Give the "
                "attribute classifier's guess for each one."
            )
    shares = generated_shares(real_groups, real_guesses, generated_guesses, target)
    truth, real_guess, generated_guess = (
        as_categories(names).set_categories(shares.groups).codes
        for names in (real_groups, real_guesses, generated_guesses)
    )
    # Without corrected shares, the real rows keep their own mix.
    mix = np.bincount(truth) if shares.reason else [share.value for share in shares.corrected]
    pools = {
        name: _Pool(
            *match(np.flatnonzero(real_guess == code), truth, np.array(mix, dtype=float), rng),
            np.flatnonzero(generated_guess == code),
        )
        for code, name in enumerate(shares.groups)
    }
    if group_size is None:
        group_size = _common_size(pools.values())
    compared, overlaps = {}, {}
    for name, pool in pools.items():
        if min(len(pool.real), len(pool.generated)) >= group_size:
            leading = pool.real[: max(pool.matched, 2 * group_size)]
            sides_of_group = real[leading], generated[pool.generated]
            compared[name] = compare(*sides_of_group, group_size, rng)
            overlaps[name] = precision_and_recall(*sides_of_group, group_size, seed)
    groups = [
        {
            "group": name,
            "real_rows": len(pools[name].real),
            "generated_rows": len(pools[name].generated),
            "raw_share": shares.raw[index],
            "share": shares.corrected[index],
            "target_share": shares.target[index],
            "frechet": compared[name].frechet if name in compared else Distance(),
            "kid": compared[name].kid if name in compared else Estimate(),
            **overlaps.get(name, UNDEFINED),
        }
        for index, name in enumerate(shares.groups)
    ]
    recall = dict(zip(shares.groups, shares.recall, strict=True))
    document.update(
        classifier={"accuracy": shares.accuracy, "recall": recall},
        groups=groups,
        group_size=group_size,
        undefined=[name for name in pools if name not in compared],
        frechet_gap=frechet_gap(compared),
        discrepancy=shares.discrepancy,
        raw_discrepancy=shares.raw_discrepancy,
        shares_reason=shares.reason,
    )
    return as_json(document)


def _common_size(pools: Iterable[_Pool]) -> int:
    large = (pool for pool in pools if _room(len(pool.real), len(pool.generated)) >= FEWEST_ROWS)
    rooms = [_room(pool.matched, len(pool.generated)) for pool in large]
    return max(min(rooms, default=0), FEWEST_ROWS)


def _room(real_rows: int, generated_rows: int) -> int:
    """The largest size that leaves a second block of real rows for the floor."""
    return min(real_rows // 2, generated_rows)


@dataclass(frozen=True)
class Shares:
    """Shares before and after correction, in the order of `groups`.

    If the classifier's errors cannot be undone, `reason` says why, and `corrected` and
    `discrepancy` are undefined.
    """

    groups: list[str]
    target: list[float]
    raw: list[float]
    raw_discrepancy: float
    accuracy: Estimate
    recall: list[Estimate]
    corrected: list[Estimate]
    discrepancy: Estimate
    reason: str | None


def generated_shares(
    real_groups: Any,
    real_guesses: Any,
    generated_guesses: Any,
    target: Mapping[str, float] | None = None,
) -> Shares:
    """Undo the classifier's confusion, and measure Choi et al.'s L2 discrepancy from `target`.

    The real rows must be ones that the classifier did not train on. The default target is equal.
    """
    columns = [as_categories(names) for names in (real_groups, real_guesses, generated_guesses)]
    if len(columns[0]) != len(columns[1]) or not all(map(len, columns)):
        raise HoldfairError(
            "There are {:,} real groups, {:,} real guesses and {:,} generated guesses. Give each "
            "real row a group and a guess, and each sample a guess.".format(*map(len, columns))
        )
    wanted = _normalised(dict.fromkeys(columns[0].categories, 1.0) if target is None else target)
    groups = in_natural_order([*wanted, *(name for c in columns for name in c.categories)])
    truth, guess, generated = (c.set_categories(groups).codes for c in columns)
    confusion = np.zeros((len(groups), len(groups)), dtype=np.int64)
    np.add.at(confusion, (truth, guess), 1)
    counts = np.bincount(generated, minlength=len(groups))
    goal, raw = np.array([wanted.get(name, 0.0) for name in groups]), counts / counts.sum()

    corrected, discrepancy = [Estimate()] * len(groups), Estimate()
    if not (reason := _obstacle(confusion, groups)):
        shares, covariance = _unmix(confusion, counts)
        corrected, discrepancy = _bounded(shares, covariance), _distance(shares, covariance, goal)
    return Shares(
        groups=groups,
        target=goal.tolist(),
        raw=raw.tolist(),
        raw_discrepancy=float(np.linalg.norm(raw - goal)),
        accuracy=rates(confusion.trace(), confusion.sum())[0],
        recall=rates(confusion.diagonal(), confusion.sum(1)),
        corrected=corrected,
        discrepancy=discrepancy,
        reason=reason,
    )


def _normalised(target: Mapping[str, float]) -> dict[str, float]:
    shares = pd.Series(Composition(target).shares.values())
    return shares.groupby(as_categories(target.keys()), observed=True).sum().to_dict()


def _obstacle(confusion: Integers, groups: list[str]) -> str | None:
    rows = confusion.sum(1)
    if unseen := [name for name, count in zip(groups, rows, strict=True) if not count]:
        return (
            f"No real row belongs to {listing(unseen)}, so the classifier's errors there are "
            "unknown. Add held-out rows of every group."
        )
    # The inverse divides by the smallest singular value, which has to stand clear of its noise.
    rate = confusion / rows[:, None]
    left, singular, right = np.linalg.svd(rate)
    variance = left[:, -1] ** 2 @ ((rate @ right[-1] ** 2 - (rate @ right[-1]) ** 2) / rows)
    if singular[-1] ** 2 <= 9 * variance + 1e-12:
        return (
            f"The classifier is too weak to correct for: on {rows.sum():,} real rows it does not "
            "clearly tell every group from the others. Use a better one, or more real rows."
        )
    return None


def _unmix(confusion: Integers, counts: Integers) -> tuple[Floats, Floats]:
    """Solve `guessed = shares @ rate`. The delta method carries the noise of both through."""
    rows, samples = confusion.sum(1), counts.sum()
    rate, guessed = confusion / rows[:, None], counts / samples
    inverse = np.linalg.inv(rate)
    shares = guessed @ inverse
    # Each row of `draws` is a multinomial's mean, and `weight` scales its covariance.
    draws, weight = np.vstack([guessed, rate]), np.r_[1 / samples, shares**2 / rows]
    noise = np.diag(weight @ draws) - (draws.T * weight) @ draws
    # As in Wilson's interval, allow for a few unseen rows, or a count of 0 would look certain.
    heaviest_row = max(1 / samples, (abs(shares) / rows).max())
    contrasts = (len(rows) * np.eye(len(rows)) - 1) / max(len(rows) - 1, 1)
    return shares, inverse.T @ (noise + (Z * heaviest_row) ** 2 * contrasts) @ inverse


def _nearest_shares(values: Floats) -> Floats:
    """The projection onto the simplex: unmixing can leave a rare group's share below 0."""
    excess = (np.cumsum(np.sort(values)[::-1]) - 1) / np.arange(1, len(values) + 1)
    return (values - excess.max()).clip(0, 1)


def _bounded(shares: Floats, covariance: Floats) -> list[Estimate]:
    value, margin = _nearest_shares(shares), Z * np.sqrt(covariance.diagonal().clip(0))
    low, high = np.minimum(shares, value) - margin, np.maximum(shares, value) + margin
    return estimates(*np.clip([value, low, high], 0, 1))


def _distance(shares: Floats, covariance: Floats, goal: Floats) -> Estimate:
    """With error `e` and true offset `d`, `seen² = |d|² + 2 d·e + |e|²`. Bound both noise terms."""
    seen, value = (float(np.linalg.norm(s - goal)) for s in (shares, _nearest_shares(shares)))
    spectrum = np.linalg.eigvalsh(covariance).clip(1e-30)
    along = Z * np.sqrt(spectrum.max())
    scale = spectrum @ spectrum / spectrum.sum()  # Satterthwaite's chi-square for |e|²
    squared_error = scale * chdtri(spectrum.sum() / scale, ALPHA)
    low = np.sqrt(max(seen**2 - squared_error + along**2, 0)) - along
    high = min(max(seen, value) + along, np.sqrt(2))
    return Estimate(value, float(np.clip(low, 0, value)), float(high))
