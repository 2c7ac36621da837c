"""The ways in which people come by checked rows, and what `fit` makes of one draw of each."""

from dataclasses import replace

import numpy as np
import pandas as pd

from holdfair.io.checks import unrecorded
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import LabelModel
from holdfair.labels.planning import planned

# A person's rows are alike: they lie side by side along the inputs' first component.
ROWS_OF_A_PERSON = 5
BOTH = ["random", "by class", "by group", "few sites", "later period", "whole people"]
DESIGNS = [(name, again) for name in BOTH for again in (True, False)]
DESIGNS += [(name, True) for name in ("planned", "top suspects", "random plus appeals")]
DESIGNS += [("by class, stated", False), ("random plus appeals, apart", True)]


def label_model(known, rows, sampling=None, people=None):
    """For the checked `rows`, which are positions among the table's and then the pool's."""
    table, holdout = known.table, replace(known.rows.take(rows), sampling=sampling)
    if people is not None:
        table, holdout = (
            replace(table, entities=people[: known.size]),
            replace(holdout, entities=people[rows]),
        )
    return LabelModel(
        LabelledData(table, holdout), known.out_of_fold.take(np.append(np.arange(known.size), rows))
    )


def drawn(known, design, again, seed, checks=None):
    rng, checks = np.random.default_rng([seed, 7]), checks or known.checks
    frame = np.arange(known.size) if again else known.pool
    labels = known.given if again else known.rows.labels[frame]
    groups = known.rows.groups["group"].cat.codes.to_numpy()[frame]

    def with_odds(odds):
        order = np.argsort(rng.exponential(size=len(frame)) / np.maximum(odds, 1e-300))
        return frame[order[: min(checks, np.count_nonzero(odds))]]

    if design == "planned":
        return in_rounds(known, checks, seed)
    if design.startswith("by class"):
        classes = labels.max() + 1
        # Every other draw aims at even classes, and the rest have odds of 30 to 1.
        odds = (
            1 / np.bincount(labels).clip(1)
            if seed % 2
            else rng.permutation(np.geomspace(30, 1, classes))
        )
        rows = with_odds(odds[labels])
        return label_model(
            known, rows, unrecorded(len(rows), "by-class" if "stated" in design else "")
        )
    if design == "by group":
        return label_model(
            known, with_odds(rng.permutation(np.geomspace(30, 1, groups.max() + 1))[groups])
        )
    if design == "few sites":
        sizes = np.bincount(known.sites[frame])
        chosen = rng.permutation(np.flatnonzero(sizes > len(frame) / 30))[:3]
        return label_model(known, with_odds(1.0 * np.isin(known.sites[frame], chosen)))
    everyone = np.arange(known.size + len(known.pool))
    along = known.out_of_fold.components(everyone)[:, 1 + seed % 3]
    if design == "later period":  # the inputs drift with time
        time = along[frame] / along.std() + rng.normal(size=len(frame))
        return label_model(known, with_odds(1.0 * (time > np.quantile(time, 0.7))))
    if design == "whole people":
        order = np.lexsort(
            (
                along,
                known.rows.labels[everyone],
                known.rows.groups["group"].cat.codes[everyone],
                everyone >= known.size,
            )
        )
        people = (
            order.argsort() + ROWS_OF_A_PERSON * (everyone >= known.size)
        ) // ROWS_OF_A_PERSON + 1
        chosen = rng.choice(np.unique(people[frame]), checks // ROWS_OF_A_PERSON, replace=False)
        return label_model(
            known, frame[np.isin(people[frame], chosen)], people=people.astype(np.uint64)
        )
    if design == "top suspects":  # by another model's scores, which differ a little from ours
        doubt = -known.out_of_fold.scores[frame, labels] + 0.3 * rng.normal(size=len(frame))
        return label_model(known, np.argsort(-doubt)[:checks])
    rows = with_odds(np.ones(len(frame)))
    if "appeals" not in design:
        return label_model(known, rows)
    rows = rows[: checks * 3 // 5]
    wrong = np.setdiff1d(np.flatnonzero(known.given != known.rows.labels[frame]), rows)
    appeals = rng.permutation(wrong)[: checks * 2 // 5]
    kinds = unrecorded(len(rows)), unrecorded(len(appeals), "chosen" if "apart" in design else "")
    return label_model(known, np.append(rows, appeals), pd.concat(kinds))


def in_rounds(known, checks, seed, rounds=3, label_model=label_model):
    rows, sampling = np.arange(0), unrecorded(0)
    for number in range(1, rounds + 1):
        found = label_model(known, rows, sampling)
        new, probabilities = planned(found, checks // rounds, seed)
        rows = np.append(rows, new)
        sampling = pd.concat(
            [sampling, unrecorded(len(new)).assign(probability=probabilities, round=number)]
        )
    return label_model(known, rows, sampling)


def trained(known, found, corrected=None):
    """The test rows' predictions from what `fit` trains, and whether it relabelled."""
    values, details = found.stored(corrected)
    given = found.data.training_set(values, details)
    if given.targets is None and np.array_equal(given.rows.labels, known.given):
        return known.plain, False
    model = known.learner.fit(given.rows, targets=given.targets, weights=given.weights)
    return known.predictions(model), given.targets is not None
