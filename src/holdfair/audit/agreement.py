"""Whether the holdout's labels and the training rows' mean the same."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import ndtri

from holdfair.audit.leakage import comparable
from holdfair.audit.result import Finding
from holdfair.core.errors import listing
from holdfair.io.rows import Rows
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Integers
from holdfair.metrics.wording import named, number, quoted

_MOST_ROWS, _MOST_COLUMNS, _MOST_CLASSES, _BINS = 5000, 100, 100, 6
_ALPHA, _LEAST_ODDS = 0.01, 1.5


def swapped_classes(scores: NDArray[Any], labels: Integers, tries: int = 1) -> dict[int, int]:
    """The classes whose rows look like each other's, and not their own, and what each looks like.

    `scores` are log probabilities by row and class, from a model of the other set's labels.
    It takes more evidence where the test is one of several `tries`.
    """
    present, places = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        return {}
    # Weight the classes equally, so that their shares among the rows cannot move the result.
    members, scores = np.eye(len(present))[places], scores[:, present]
    means = (members / members.sum(axis=0)).T
    scores = (scores - (means @ scores).mean(axis=0)) / (scores.std(axis=0) + 1e-6)
    lifts = means @ scores
    if (lifts.diagonal() < 0).sum() < 2:
        return {}
    from scipy.optimize import linear_sum_assignment  # which is slow to import

    likest = linear_sum_assignment(lifts, maximize=True)[1]
    odd = np.flatnonzero((likest != range(len(likest))) & (lifts.diagonal() < 0))
    if len(odd) < 2:
        return {}
    error = np.sqrt(np.sum(scores.var(axis=0)[odd] / members.sum(axis=0)[odd]))
    gain = np.sum(lifts[odd, likest[odd]] - lifts[odd, odd])
    if gain <= 2 * (error + 1e-6) * (2.5 + np.log(tries * (len(present) - 1))):
        return {}
    return dict(zip(present[odd].tolist(), present[likest[odd]].tolist(), strict=True))


def contradiction(train: Rows, holdout: Rows, label: str, inputs: Sequence[str]) -> Finding | None:
    """Look for swapped classes in a table. Naive Bayes on a sample is enough to tell opposites."""
    if train.pictures or not len(holdout):
        return None
    rng = np.random.default_rng(0)

    def sampled(rows: Rows) -> Rows:
        chosen = rng.choice(len(rows), min(len(rows), _MOST_ROWS), replace=False)
        return rows.take(np.sort(chosen)).in_memory()

    ours, theirs = sampled(train), sampled(holdout)
    trained = ours.labels(label)
    if len(classes := trained.categories) > _MOST_CLASSES:
        return None
    scores = np.zeros((len(theirs), len(classes)))
    for name in inputs[:_MOST_COLUMNS]:
        bins = _binned(pd.Series(comparable((ours, theirs), name).values))
        counts = np.zeros((bins.max() + 1, len(classes)))
        np.add.at(counts, (bins[: len(ours)], trained.codes), 1)
        shares = counts.sum(axis=0) / len(ours)
        lifts = (counts / shares + 2) / (counts.sum(axis=1, keepdims=True) + 2)
        scores += np.log(lifts)[bins[len(ours) :]]
    held = classes.get_indexer(np.asarray(theirs.labels(label)))
    return contradiction_in(scores[held >= 0], held[held >= 0], list(classes))


def contradiction_in(
    scores: NDArray[Any], labels: Integers, classes: Sequence[str], tries: int = 1
) -> Finding | None:
    """Look for swapped classes, given holdout rows' scores from a model of the training labels."""
    if not (swapped := swapped_classes(scores, labels, tries)):
        return None
    own, other = (classes[each] for each in next(iter(swapped.items())))
    return Finding(
        "contradiction",
        f"The holdout's classes {listing([classes[each] for each in swapped], most=5)} seem to be "
        f"coded the other way round: its rows of {own!r} look like the training rows labelled "
        f"{other!r}.",
        "Code the classes alike in both sets.",
        measured="classes that look like another",
        support=len(labels),
        value=len(swapped),
        expected=0,
    )


@dataclass(frozen=True)
class UnevenLabels:
    """A group whose share of positives differs between the sets, as other groups' do not."""

    attribute: str
    group: str
    trained: float
    held: float
    rows: int

    def told(self, positive: str) -> str:
        return (
            f"Of {named(self.attribute, [self.group])}, {number(self.trained)}% of the training "
            f"rows are labelled {quoted(positive)}, against {number(self.held)}% of its "
            f"{self.rows:,} holdout rows. Other groups show no such difference. Unless the holdout "
            "was drawn that way, one set's labels are biased."
        )


def uneven_labels(
    train: tuple[pd.DataFrame, Mask], holdout: tuple[pd.DataFrame, Mask]
) -> list[UnevenLabels]:
    """Each set is its attributes, and which rows are positive. The strongest evidence is first.

    Odds ratios are compared, since drawing a holdout by class or by group leaves them equal.
    """
    found = []
    for name in train[0]:
        sides = (
            pd.Series(y).groupby(frame[name].array, observed=True) for frame, y in (train, holdout)
        )
        table = pd.concat([side.agg(["sum", "size"]) for side in sides], axis=1, join="inner")
        hits, rows = table["sum"].to_numpy(float), table["size"].to_numpy(float)
        if len(table) < 2 or (np.abs(2 * hits - rows)[:, 1] <= 1 + 0.02 * rows[:, 1]).all():
            continue  # each group's classes were evened out on purpose
        own, error = _log_odds_ratio(hits, rows)
        rest, rest_error = _log_odds_ratio(hits.sum(axis=0) - hits, rows.sum(axis=0) - rows)
        strength = np.abs(own - rest) / np.hypot(error, rest_error)
        is_odd = strength > ndtri(1 - _ALPHA / (2 * len(table) * len(train[0].columns)))
        is_odd &= (np.abs(own - rest) > np.log(_LEAST_ODDS)) & (np.abs(own) > np.abs(rest))
        is_odd &= rows[:, 1] * (hits / rows)[:, 0].clip(0.02, 0.98) >= 1  # or smoothing dominates
        for i in np.flatnonzero(is_odd):
            (trained, held), group = hits[i] / rows[i], table.index[i]
            found.append((strength[i], UnevenLabels(name, group, trained, held, int(rows[i, 1]))))
    return [each for _, each in sorted(found, key=lambda pair: -pair[0])]


def _log_odds_ratio(hits: NDArray[Any], rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    hits, misses = hits + 0.5, rows - hits + 0.5
    return np.diff(np.log(hits / misses))[:, 0], np.sqrt((1 / hits + 1 / misses).sum(axis=1))


def _binned(values: pd.Series) -> Integers:
    if values.dtype == float and values.nunique() > _BINS:
        values = (values.rank(pct=True) * _BINS) // 1
    return pd.factorize(values, use_na_sentinel=False)[0]
