"""What a reference is fitted from, and the population that a repaired one should serve."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.draws import SHORT_BELOW, Positions, matching_weights, resampled
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Objective, Settings
from holdfair.core.split import Split
from holdfair.io.targets import Target, target_shares
from holdfair.labels.data import TwoSets
from holdfair.metrics.estimates import Floats
from holdfair.model.folds import dealt
from holdfair.model.learner import Fitted, Learner

_MOST_REPEATS = 4.0  # beyond this, a reference memorises a scarce group rather than learning it
_RAREST_CLASS = 1e-6
_FLOOR = 0.6  # of its due share of the selected rows; easy groups fairly get less than all of it


@dataclass(frozen=True)
class Problem(TwoSets):
    given_learner: Learner | None  # weights and holdout batches need none
    train: Split
    holdout: Split
    settings: Settings
    target: Target = "auto"

    @property
    def learner(self) -> Learner:
        assert self.given_learner
        return self.given_learner

    @property
    def has_classes(self) -> bool:
        return self.learner.objective is Objective.CLASSES and self.both.labels is not None

    @cached_property
    def strata(self) -> NDArray[np.int64]:
        codes = self.groups.codes.astype(np.int64)
        return codes * (self.labels.max() + 1) + self.labels if self.has_classes else codes

    def folds(self, rows: Positions) -> tuple[Positions, Positions]:
        """Two halves, stratified by group and class. Copies and an entity's rows stay together."""
        seed = derive(self.settings.seed, Stream.FOLDS)
        folds = dealt(self.families[rows], 2, seed, self.strata[rows])
        if not folds.any():  # one entity has every row
            folds = dealt(rows, 2, seed, self.strata[rows])
        return rows[folds == 0], rows[folds == 1]

    def holdout_folds(self) -> tuple[Positions, Positions]:
        """The holdout's halves. A row follows any training copies or rows of its entity."""
        first, second = (self.families[half] for half in self.folds(self.train_rows))
        rows = self.holdout_rows
        is_second = np.isin(rows, self.folds(rows)[1]) & ~np.isin(self.families[rows], first)
        is_second |= np.isin(self.families[rows], second)
        return rows[~is_second], rows[is_second]

    def apart_from(self, scored: Positions, rows: Positions) -> Positions:
        """Drop from `rows` any copy or recheck of a `scored` row, and any row of its entity."""
        return rows[~np.isin(self.families[rows], self.families[scored])]

    def class_shares(self, rows: Positions) -> Floats:
        """With half a row added to each class, so that none is 0."""
        counts = np.bincount(self.labels[rows], minlength=self.labels.max() + 1) + 0.5
        return counts / counts.sum()

    def fit(
        self, rows: Positions, checked: Positions, adjustment: Any = None, effort: float = 1
    ) -> Fitted:
        fitted, check_on = self[rows], self[checked]
        return self.learner.fit(fitted, adjustment=adjustment, check_on=check_on, effort=effort)

    def scores(self, model: Fitted, rows: Positions) -> NDArray[np.float32]:
        """Log probabilities, up to the last class that has a row."""
        return model.log_probabilities(self[rows])[:, : self.labels.max() + 1]


def require_auto_or_none(repair: str, *others: str) -> None:
    if repair not in (allowed := ("auto", "none", *others)):
        raise HoldfairError(
            f"The repair {repair!r} is for rho-loss. This guide takes {listing(allowed)}."
        )


def repair_record(
    asked: str,
    applied: str,
    reasons: Sequence[str],
    target: Mapping[str, float],
    train: pd.Categorical,
    holdout: pd.Categorical,
    borrowed: pd.Categorical | None = None,
) -> dict[str, Any]:
    """A repair's record. `train`, `holdout` and `borrowed` give each row's group in that set."""
    sets = {"train_rows": train, "holdout_rows": holdout, "borrowed_rows": borrowed}
    table = pd.DataFrame(index=pd.Index(list(target), name="group"))
    for name, groups in sets.items():
        counts = {} if groups is None else groups.value_counts().to_dict()
        table[name] = [counts.get(group, 0) for group in target]
    filled = (table["holdout_rows"] / len(holdout) / pd.Series(target)).sort_values(kind="stable")
    short = filled.index[filled < SHORT_BELOW]
    state = []
    if len(short):
        state = [f"The holdout has under half of the target's share of {listing(short, most=5)}."]
    elif len(target) > 1:
        state = ["Every group has at least half of its target share of the holdout."]
    return {
        "asked": asked,
        "applied": applied,
        "reasons": [*state, *reasons],
        "target": dict(target),
        "groups": table.loc[filled.index].rename_axis("group").reset_index().to_dict("records"),
    }


@dataclass(frozen=True)
class Population:
    problem: Problem
    shares: dict[str, float]
    class_prior: Floats | None

    @classmethod
    def of(cls, problem: Problem, trusted: Positions | None = None) -> Self:
        """Count classes on the `trusted` rows, since wrong labels would even out their shares."""
        trusted = problem.train_rows if trusted is None or not len(trusted) else trusted
        counted = trusted if _groups_are_classes(problem) else problem.train_rows
        sides = (problem.attributes.iloc[rows] for rows in (counted, problem.holdout_rows))
        stated = target_shares(problem.target, *sides)
        shares = {name: stated.get(name, 0.0) for name in problem.groups.categories}
        prior = _class_prior(problem, shares, trusted) if problem.has_classes else None
        return cls(problem, shares, prior)

    def weights(self, rows: Positions) -> Floats:
        """The weights that take each group from its share of `rows` to its target share."""
        return matching_weights(self.problem.groups[rows], self.shares)

    def floors(self) -> dict[str, float]:
        """Each group's least share of the selected rows."""
        rows = self.problem.groups[self.problem.train_rows].value_counts() / len(self.problem.train)
        return {name: _FLOOR * min(share, float(rows[name])) for name, share in self.shares.items()}

    def balanced(self, rows: Positions) -> Positions:
        """`rows`, with repeats that even out the groups within each class. None is left out."""
        weights = self._within_classes(rows)
        count = round(weights.sum() / weights.min())
        return rows[resampled(weights, count, self.problem.settings.seed)]

    def cross_folds(self, borrowed: Positions) -> Iterator[tuple[Positions, Positions]]:
        """For each half of the training rows: the rows to fit its model on, and that half.

        A model gets what is `borrowed` from the other half, and the holdout, less any row that is a
        copy of a scored one or has its entity.
        """
        halves = self.problem.folds(self.problem.train_rows)
        for lending, scored in halves, halves[::-1]:
            lent = np.intersect1d(lending, borrowed)
            held = self.problem.apart_from(scored, self.problem.holdout_rows)
            if not len(fitted := np.concatenate([lent, held])):  # there is nothing else to fit on
                fitted = self.problem.holdout_rows
            yield self.balanced(fitted), scored

    def adjustment(self, rows: Positions) -> Floats | None:
        """The shift in each class's logit that fitting on `rows` would otherwise teach."""
        if self.class_prior is None:
            return None
        return np.log(self.problem.class_shares(rows) / self.class_prior.clip(_RAREST_CLASS))

    def weights_with_classes(self, rows: Positions) -> Floats:
        """The weights that give `rows` the population's shares of groups and of classes."""
        assert self.class_prior is not None
        by_class = self.class_prior / self.problem.class_shares(rows)
        return self._within_classes(rows) * by_class[self.problem.labels[rows]]

    def record(self, applied: str, reasons: Sequence[str], borrowed: Positions) -> dict[str, Any]:
        """The repair's record, as stored in the reference's details."""
        problem = self.problem
        groups = (problem.groups[r] for r in (problem.train_rows, problem.holdout_rows, borrowed))
        return repair_record(problem.settings.repair, applied, reasons, self.shares, *groups)

    def _within_classes(self, rows: Positions) -> Floats:
        weights = pd.Series(self.weights(rows) + 1e-9)
        if self.problem.has_classes:
            weights /= weights.groupby(self.problem.labels[rows]).transform("mean")
        return np.clip(weights.to_numpy(), 1 / _MOST_REPEATS, _MOST_REPEATS)


def _groups_are_classes(problem: Problem) -> bool:
    rows = problem.train_rows
    return len(np.unique(problem.strata[rows])) == len(np.unique(problem.groups.codes[rows]))


def _class_prior(problem: Problem, shares: dict[str, float], trusted: Positions) -> Floats:
    """The target population's class shares, with each group keeping its own mix of classes."""
    trained, held = _cells(problem, trusted), _cells(problem, problem.holdout_rows)
    mix = trained + 1e-6 * held + 1e-12  # for a group with no training rows, use the holdout
    mix /= mix.sum(axis=1, keepdims=True)
    prior = np.array(list(shares.values())) @ mix
    if problem.target != "auto":
        return prior
    # If the holdout's class mix clearly differs, move toward it, but only toward equal shares.
    observed, expected = held.sum(axis=0), held.sum(axis=1) @ mix
    is_deliberate = np.abs(observed - expected) > 3 * np.sqrt(expected + 1)
    wished = prior * (observed / expected if is_deliberate.any() else 1)
    prior = np.median([prior, wished / wished.sum(), np.full_like(prior, 1 / len(prior))], axis=0)
    return prior / prior.sum()


def _cells(problem: Problem, rows: Positions) -> NDArray[np.float64]:
    cells = np.zeros((len(problem.groups.categories), problem.labels.max() + 1))
    np.add.at(cells, (problem.groups.codes[rows], problem.labels[rows]), 1)
    return cells
