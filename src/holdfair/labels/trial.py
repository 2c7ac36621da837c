"""Plain training against correction, on checked rows that neither was fitted on.

The correction has to win clearly under the reading of the design that it was fitted for, and to
gain under every other, so that its win does not rest on a guess about how the rows were drawn.
"""

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from holdfair.io.targets import Target, target_shares
from holdfair.labels.correction import Correction
from holdfair.labels.design import Draw
from holdfair.labels.drift import within_groups
from holdfair.metrics.estimates import Floats

# In standard errors. A correction from rechecked rows spares right labels, so it risks less.
_MARGIN, _MARGIN_IF_RECHECKED = 1.5, 0.5


@dataclass(frozen=True)
class Trial:
    """The `gain` in log loss and its standard `error`, which must reach the `margin`."""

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

        def under(readings: tuple[Floats, ...], margin: float) -> "Trial":
            pairs = zip(draws, readings, strict=True)
            weights = np.concatenate([_to_target(correction, *p, target) for p in pairs]) / len(
                rows
            )
            covariance = weights**2 @ (known * (found - weights @ found))
            slope = covariance / (weights**2 @ known**2 + 1e-12)
            gain = float(weights @ (adjusted := found - np.clip(slope, 0, 1) * known))
            error = np.linalg.norm(np.bincount(data.families[rows], weights * (adjusted - gain)))
            tried = {
                name: {
                    "accuracy": float(weights @ (logs.argmax(axis=1) == labels)),
                    "loss": float(-weights @ logs[each, labels]),
                }
                for name, logs in scores.items()
            }
            return cls(gain, float(error), margin, tried)

        is_direct = correction.has_second_step and not any(draw.is_raked for draw in draws)
        first, *others = product(*(draw.readings for draw in draws))
        own = under(first, _MARGIN_IF_RECHECKED if is_direct else _MARGIN)
        lost = (trial for each in others if not (trial := under(each, 0)).is_won)
        return next(lost, own) if own.is_won else own

    @property
    def is_won(self) -> bool:
        """The loss decides, since accuracy needs far more rows."""
        return self.gain > self.margin * self.error

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"better": "relabel" if self.is_won else "plain"}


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
