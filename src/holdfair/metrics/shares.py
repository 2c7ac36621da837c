"""Each group's share of generated samples, seen through an imperfect attribute classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtri, ndtri

from holdfair.core.draws import Composition
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.values import as_categories, in_natural_order
from holdfair.metrics.estimates import ALPHA, Estimate, Floats, Integers, rates

Z = float(ndtri(1 - ALPHA / 2))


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
    return [Estimate(*row) for row in np.column_stack([value, low, high]).clip(0, 1).tolist()]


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
