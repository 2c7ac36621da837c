"""Choosing the repair that the data can support."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from holdfair.references.problem import Problem
from holdfair.references.repairs import borrowing, holdout_only
from holdfair.references.repairs.label_noise import LabelNoise
from holdfair.references.repairs.population import Population, Repaired

_ALPHA = 0.001
# Heavy random noise, or a holdout of a few kinds of row, also gives the holdout a slight edge.
_HARMLESS_EDGE = 0.6
_HARMLESS_LEAD, _LEAD_ALPHA = 0.05, 0.01  # in accuracy, of the training labels over the holdout's
_RIVAL_EFFORT = 0.25  # half a holdout is soon learned


def auto(problem: Problem) -> Repaired:
    """Borrow vetted rows, even for a sound holdout: more rows make any reference better."""
    if len(problem.train_rows) < borrowing.FEWEST_ROWS:
        reason = f"No repair is possible with fewer than {borrowing.FEWEST_ROWS} training rows."
        losses, _ = holdout_only.as_published(problem)
        return Repaired("none", losses, Population.of(problem), [reason])
    if not problem.has_classes:
        reason = "Labels can be vetted only under the default loss."
        return _because(reason, borrowing.cross_fit(problem))
    noise = LabelNoise.of(problem)
    if objection := contradiction(problem, noise):
        return _because(objection, holdout_only.prior(_doubting_shares(problem)))
    return borrowing.vetted(problem, noise)


def contradiction(problem: Problem, noise: LabelNoise) -> str | None:
    """Vetting finds stray mistakes. Labels that are wrong by a rule would pass it."""
    if not len(noise.trusted):
        return (
            "No rows were borrowed, because vetting trusts no training label. Check the labels, "
            "and that the reference trains for long enough to learn."
        )
    if objection := _easier_than_the_truth(problem, noise):
        return objection
    fitted, checked = problem.folds(problem.holdout_rows)
    if not len(checked):
        return None
    model = problem.fit(fitted, checked, effort=_RIVAL_EFFORT)
    alone = problem.scores(model, checked).argmax(axis=1) == problem.labels[checked]
    helped = noise.holdout_hits[checked - len(problem.train_rows)]
    # McNemar's exact test with a margin, on the rows that only one of the two gets right.
    if bdtrc(np.sum(alone & ~helped) - 1, np.sum(alone != helped), _HARMLESS_EDGE) >= _ALPHA:
        return None
    return (
        f"No rows were borrowed, because the training labels contradict the holdout: half of it "
        f"predicts {alone.mean():.0%} of the rest alone, and {helped.mean():.0%} with their help."
    )


def _easier_than_the_truth(problem: Problem, noise: LabelNoise) -> str | None:
    """Stray mistakes make labels harder to predict than true ones. A rule makes them easier."""
    hits, train, held = noise.guesses == problem.labels, problem.train_rows, problem.holdout_rows
    # Set against training rows of the same groups and classes, so that a skew is no evidence.
    usual = (
        pd.Series(hits[train]).groupby(problem.strata[train]).mean().reindex(problem.strata[held])
    )
    if not len(found := hits[held][usual.notna()]):
        return None
    if bdtr(found.sum(), len(found), max(0, usual.mean() - _HARMLESS_LEAD)) >= _LEAD_ALPHA:
        return None
    return (
        "No rows were borrowed, because the training labels contradict the holdout: a model of "
        f"both gets {usual.mean():.0%} of them right, and only {found.mean():.0%} of the "
        "holdout's. They seem to follow a rule, which `holdfair fit` can correct."
    )


def _doubting_shares(problem: Problem) -> Problem:
    """Labels that follow a rule misstate the classes' shares, so the holdout gets an equal say."""
    if problem.target != "auto" or not problem.groups_are_labels:
        return problem
    sets = problem.train_rows, problem.holdout_rows
    trained, held = (problem.groups[rows].value_counts() / len(rows) for rows in sets)
    middle = np.median([trained, held, np.full(len(held), 1 / len(held))], axis=0)
    return replace(problem, target=dict(zip(held.index, middle.tolist(), strict=True)))


def _because(reason: str, repaired: Repaired) -> Repaired:
    return replace(repaired, reasons=[reason, *repaired.reasons])
