"""Plain training against correction, on checked rows that neither was fitted on.

The correction has to pass under the reading of the design that it was fitted for, and to gain
under every other, so that its use does not rest on a guess about how the rows were drawn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from holdfair.io.targets import Target, target_shares
from holdfair.labels.correction import Correction
from holdfair.labels.design import Draw
from holdfair.labels.drift import within_groups
from holdfair.metrics.estimates import Floats

_LEAST, _DOUBT, _CLEAR = 0.5, 1.5, 2.5  # standard errors
_BEARABLE = 0.02  # tolerated rise in log loss, if the gain is `_DOUBT` standard errors too high
_TILTS, _UNLUCKY = 2000, 0.16  # draws of the class shares; the quantile one standard error down


@dataclass(frozen=True)
class Trial:
    """The `gain` in log loss. To pass, it must exceed `margin` times its standard `error`."""

    gain: float
    error: float
    margin: float
    tried: dict[str, dict[str, float]]  # each method's accuracy and loss

    @classmethod
    def of(cls, correction: Correction, target: Target = "auto") -> "Trial":
        data, given, draws = correction.data, correction.given, correction.design.draws
        rows, table = correction.design.rows, correction.trained
        originals, labels = data.originals[rows - len(data.train)], data.labels[rows]
        places = np.where(originals < 0, rows, originals)
        scores = {"plain": given.scores[places], "relabel": np.log(correction.for_new_rows(places))}
        gains, each = scores["relabel"] - scores["plain"], np.arange(len(rows))
        found, known = gains[each, labels], np.zeros(len(rows))
        if correction.design.rechecked:
            # The gain on the given labels is known for the whole table, and is a control variate.
            overall = np.log(correction.for_new_rows(table)) - given.scores[table]
            on_given = overall[np.arange(len(table)), data.labels[table]]
            usual = np.bincount(given.groups[table], on_given) / np.bincount(given.groups[table])
            centred = gains[each, data.labels[places]] - usual[given.groups[rows]]
            known = (originals >= 0) * centred

        def under(readings: tuple[Floats, ...]) -> "Trial":
            pairs = zip(draws, readings, strict=True)
            parts = [_to_target(correction, *pair, target) for pair in pairs]
            weights = np.concatenate(parts) / len(rows)
            covariance = weights**2 @ (known * (found - weights @ found))
            slope = covariance / (weights**2 @ known**2 + 1e-12)
            gain = float(weights @ (adjusted := found - np.clip(slope, 0, 1) * known))
            by_family = np.bincount(data.families[rows], weights * (adjusted - gain))
            error = float(np.linalg.norm(by_family))
            tried = {
                name: {
                    "accuracy": float(weights @ (logs.argmax(axis=1) == labels)),
                    "loss": float(-weights @ logs[each, labels]),
                }
                for name, logs in scores.items()
            }
            return cls(gain, error, margin_for(error), tried)

        readings = [draw.readings for draw in draws]
        if (draw := correction.design.separate) and draw.by_class and len(draw.readings) == 1:
            readings[-1] = [draw.weights, _unlucky(correction, draw, found, target)]
        own, *others = map(under, product(*readings))
        lost = (trial for trial in others if trial.gain <= 0)
        return next(lost, own) if own.is_passed else own

    @property
    def is_passed(self) -> bool:
        """Judged by log loss, since a difference in accuracy takes far more rows to detect."""
        return self.gain > self.margin * self.error

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"better": "relabel" if self.is_passed else "plain"}


def margin_for(error: float) -> float:
    """The gain required, in standard errors. A small error means little risk, so it needs less."""
    return max(_LEAST, _DOUBT - _BEARABLE / max(error, 1e-12))


def is_won(trial: Mapping[str, Any]) -> bool:
    """Whether a stored trial shows a significant gain in log loss, and a higher accuracy too."""
    plain, relabel = (trial["tried"][name]["accuracy"] for name in ("plain", "relabel"))
    return bool(trial["gain"] > _CLEAR * trial["error"] and relabel > plain)


def _unlucky(correction: Correction, draw: Draw, gains: Floats, target: Target) -> Floats:
    """Weights under pessimistic class shares: the draw at the `_UNLUCKY` quantile of the gain.

    The correction is fitted to the estimated shares, so judging it by them would flatter it.
    """
    assert draw.by_class
    labels = correction.data.labels[draw.rows]
    tilts = draw.by_class.tilts(_TILTS, correction.given.seed)
    weights = _to_target(correction, draw, draw.weights, target)
    gained, total = (
        tilts @ np.bincount(labels, each, tilts.shape[1])
        for each in (weights * gains[-len(labels) :], weights)
    )
    return draw.weights * tilts[np.argsort(gained / total)[int(_UNLUCKY * _TILTS)], labels]


def _to_target(correction: Correction, draw: Draw, weights: Floats, target: Target) -> Floats:
    """Weights of mean 1, in the target's shares. By default, each group counts by its checks."""
    data, size = correction.data, len(draw.rows)
    weights = within_groups(weights, correction.given.groups[draw.rows])
    if target != "auto" and not (data.groups_are_labels and target == "train"):
        sides = (data.attributes.iloc[rows] for rows in (data.train_rows, draw.rows))
        shares, groups = target_shares(target, *sides), data.groups[draw.rows]
        wanted = np.array([shares.get(name, 0.0) for name in groups.categories])[groups.codes]
        weights *= (wanted + 1e-12) / np.bincount(groups.codes, weights)[groups.codes].clip(1e-12)
    return weights * size / weights.sum().clip(1e-12)
