"""RHO-Loss's reference and its repairs, and the rows that other guides borrow in the same way.

A skewed holdout does harm in two ways. A rare class gets a high loss and looks like noise, which
`resample`, `quotas` and `prior` each undo. A scarce group is also never learned, and only more rows
cure that: `cross-fit` and `vetted` borrow them from the training set.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import bdtr, bdtrc

from holdfair.core.draws import SHORT_BELOW, Composition, Positions, resampled
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.seeds import Stream, derive
from holdfair.guided.references.problem import Population, Problem, require_auto_or_none
from holdfair.metrics.estimates import Floats
from holdfair.model.calibration import calibrated, probability_right

FEWEST_ROWS = 40
_FORGIVEN = 0.3  # of a group's excess loss; more than this starts to cost accuracy
_PRIOR_ROWS = 20  # pseudo-rows that shrink a small group's mean excess toward 0
CROSS_FITTING = (
    "Each half of the training rows was scored by a model fitted on the holdout and on what was "
    "borrowed from the other half."
)
_ALPHA = 0.001
# Heavy random noise, or a holdout of a few kinds of row, also gives the holdout a slight edge.
_HARMLESS_EDGE = 0.6
_HARMLESS_LEAD, _LEAD_ALPHA = 0.05, 0.01  # in accuracy, of the training labels over the holdout's
_RIVAL_EFFORT = 0.25  # a model of half the holdout needs few steps
_VETTING_EFFORT = 0.5
MAX_GROUPS = 200
_UPWEIGHT = 10.0  # the paper's 1 + gamma
_EFFORT = 0.05  # a group's fine-tuning steps, as a share of the base reference's


def irreducible_losses(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's loss under a model that never saw it, and what the fit did."""
    asked = problem.settings.repair
    if asked == "none":
        return as_published(problem)
    repaired = _REPAIRS[asked](problem)
    record = repaired.population.record(repaired.applied, repaired.reasons, repaired.borrowed)
    if asked == "auto" and not (problem.has_classes and problem.groups_are_labels):
        record["floors"] = repaired.population.floors()
    return repaired.losses, {"repair": record}


def as_published(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """The published reference. Its checkpoint is chosen on training rows, and not on test rows."""
    model = problem.fit(problem.holdout_rows, problem.train_rows)
    return model.losses(problem.train), model.details


@dataclass(frozen=True)
class Repaired:
    """A repair's result, with its own account of what it did."""

    applied: str
    losses: NDArray[np.float32]
    population: Population
    reasons: list[str]
    borrowed: Positions = field(default_factory=lambda: np.zeros(0, np.int64))


@dataclass(frozen=True)
class LabelNoise:
    """Every label, as judged by a model of the other half of both sets."""

    probabilities: NDArray[np.float64]  # that each training label is right
    trusted: Positions  # training rows drawn by that chance, which stand in for clean rows
    holdout_hits: NDArray[np.bool_]  # whether each holdout row was predicted right
    guesses: Positions  # the models' likeliest class for each row of both sets

    @classmethod
    def of(cls, problem: Problem) -> Self:
        trains, helds = problem.folds(problem.train_rows), problem.holdout_folds()
        usual = problem.class_shares(problem.train_rows)
        rows, scores = [], []
        for ours, theirs in (0, 1), (1, 0):
            fitted = np.concatenate([trains[ours], helds[ours]])
            adjustment = np.log(problem.class_shares(fitted) / usual)
            model = problem.fit(fitted, trains[theirs], adjustment, _VETTING_EFFORT)
            rows.append(np.concatenate([trains[theirs], helds[theirs]]))
            scores.append(problem.scores(model, rows[-1]))
        in_order = np.concatenate(scores)[np.concatenate(rows).argsort()]
        probabilities, guesses = probability_right(in_order, problem.labels, len(problem.train))
        # A threshold drops every hard row, which would bias whatever is measured on the rest.
        rng = np.random.default_rng(derive(problem.settings.seed, Stream.LABEL_NOISE))
        trusted = np.flatnonzero(rng.random(len(probabilities)) < probabilities)
        hits = guesses == problem.labels[problem.holdout_rows]
        return cls(probabilities, trusted, hits, in_order.argmax(axis=1))


def auto(problem: Problem) -> Repaired:
    """Borrow vetted rows, even for a sound holdout: more rows make any reference better."""
    if len(problem.train_rows) < FEWEST_ROWS:
        reason = f"No repair is possible with fewer than {FEWEST_ROWS} training rows."
        return Repaired("none", as_published(problem)[0], Population.of(problem), [reason])
    if not problem.has_classes:
        reason = "Labels can be vetted only under the default loss."
        return _because(reason, cross_fit(problem))
    noise = LabelNoise.of(problem)
    if objection := contradiction(problem, noise):
        return _because(objection, prior(_doubting_shares(problem)))
    return vetted(problem, noise)


def resample(problem: Problem) -> Repaired:
    population, held = _grouped_population(problem), problem.holdout_rows
    weights = population.weights(held)
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    rows = held[resampled(weights, 4 * len(held), problem.settings.seed)]
    model = problem.fit(rows, problem.train_rows)
    how = "The holdout's rows were repeated up to the target's shares."
    return _without_borrowing("resample", model.losses(problem.train), population, how)


def quotas(problem: Problem) -> Repaired:
    population = _grouped_population(problem)
    how = "The reference is unchanged, and each group gets its target share of the selected rows."
    return _without_borrowing("quotas", as_published(problem)[0], population, how)


def prior(problem: Problem) -> Repaired:
    if not problem.has_classes:
        raise HoldfairError(
            f"The repair {problem.settings.repair!r} needs rows with a class id and the "
            "default loss. Use 'auto' or 'cross-fit', which work with any loss."
        )
    population = Population.of(problem)
    rows = population.balanced(problem.holdout_rows)
    model = problem.fit(rows, problem.train_rows, population.adjustment(rows))
    how = (
        "The reference learned from the holdout alone, with the target's mix of classes in place "
        "of the holdout's."
    )
    return _without_borrowing("prior", model.losses(problem.train), population, how)


def cross_fit(problem: Problem) -> Repaired:
    require_rows_to_borrow(problem)
    population, every = Population.of(problem), problem.train_rows
    reasons = ["Every training row was borrowed, wrong labels included.", CROSS_FITTING]
    return Repaired("cross-fit", _losses(population, every, every), population, reasons, every)


def vetted(problem: Problem, noise: LabelNoise | None = None) -> Repaired:
    require_rows_to_borrow(problem)
    noise = noise or LabelNoise.of(problem)
    population = Population.of(problem, noise.trusted)
    borrowed = np.flatnonzero(noise.probabilities > 0.5)
    losses = _losses(population, borrowed, noise.trusted)
    rate = 1 - noise.probabilities.mean()
    wrong = f"about {rate:.0%}" if rate >= 0.01 else "under 1%"
    reasons = [
        f"Judged against the holdout, {wrong} of the training labels are wrong. "
        f"{len(borrowed):,} of {len(problem.train_rows):,} rows were borrowed: "
        "those whose label is more likely right than wrong.",
        f"{CROSS_FITTING} Both models keep the target's mix of classes.",
    ]
    # With two classes, a group's mean loss mostly shows how few positives it has, or was given.
    if problem.labels.max() > 1:
        losses += _handicap(problem, losses, noise.trusted)
    return Repaired("vetted", losses, population, reasons, borrowed)


_REPAIRS = {
    "auto": auto,
    "resample": resample,
    "quotas": quotas,
    "prior": prior,
    "cross-fit": cross_fit,
    "vetted": vetted,
}


def contradiction(problem: Problem, noise: LabelNoise) -> str | None:
    """Any reason not to borrow. Vetting finds stray mistakes, but not those that follow a rule."""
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
    """Object if training labels are easier to predict than true ones, which suggests a rule."""
    hits, train, held = noise.guesses == problem.labels, problem.train_rows, problem.holdout_rows
    # Compare with training rows of the same group and class, so that skew alone is not flagged.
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


def _grouped_population(problem: Problem) -> Population:
    if problem.train.groups.empty:
        raise HoldfairError(
            f"The repair {problem.settings.repair!r} needs each row's group. Give the groups, or "
            "use 'auto', which does without."
        )
    return Population.of(problem)


def _without_borrowing(
    applied: str, losses: NDArray[np.float32], population: Population, how: str
) -> Repaired:
    held = set(population.problem.groups[population.problem.holdout_rows])
    absent = [name for name, share in population.shares.items() if share and name not in held]
    warning = f"With no holdout rows, {listing(absent)} cannot be learned in this way. Label some."
    return Repaired(applied, losses, population, [how, warning] if absent else [how])


def _losses(population: Population, borrowed: Positions, trusted: Positions) -> NDArray[np.float32]:
    problem = population.problem
    losses = np.empty(len(problem.train_rows), np.float32)
    for rows, scored in population.cross_folds(borrowed):
        model = problem.fit(rows, scored, population.adjustment(rows))
        if not problem.has_classes:
            losses[scored] = model.losses(problem[scored])
            continue
        # Calibrate, as the learner inherits the class biases that a short fit leaves to chance.
        known, labels = np.flatnonzero(np.isin(scored, trusted)), problem.labels[scored]
        weights = population.weights_with_classes(scored[known])
        probabilities = calibrated(problem.scores(model, scored), known, labels[known], weights)
        losses[scored] = -probabilities[np.arange(len(scored)), labels]
    return losses


def _handicap(problem: Problem, losses: NDArray[np.float32], trusted: Positions) -> Floats:
    """Extra irreducible loss for easy groups, so that hard groups are not selected too rarely."""
    codes, size = problem.groups.codes[problem.train_rows], len(problem.groups.categories)
    total = np.bincount(codes[trusted], losses[trusted] - losses[trusted].mean(), size)
    excess: Floats = total / (np.bincount(codes[trusted], minlength=size) + _PRIOR_ROWS)
    return _FORGIVEN * (excess.max() - excess)[codes]


def require_rows_to_borrow(problem: Problem) -> None:
    if len(problem.train_rows) < FEWEST_ROWS:
        raise HoldfairError(
            f"Borrowing needs {FEWEST_ROWS} training rows or more. Use another --repair."
        )


def _doubting_shares(problem: Problem) -> Problem:
    """Let the holdout's class shares count too, since labels that follow a rule misstate them."""
    if problem.target != "auto" or not problem.groups_are_labels:
        return problem
    sets = problem.train_rows, problem.holdout_rows
    trained, held = (problem.groups[rows].value_counts() / len(rows) for rows in sets)
    middle = np.median([trained, held, np.full(len(held), 1 / len(held))], axis=0)
    return replace(problem, target=dict(zip(held.index, middle.tolist(), strict=True)))


def _because(reason: str, repaired: Repaired) -> Repaired:
    return replace(repaired, reasons=[reason, *repaired.reasons])


def lent_rows(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """1 for each training row that joins the holdout, and 0 for the rest."""
    asked, is_lent = problem.settings.repair, np.zeros(len(problem.train_rows), np.float32)
    require_auto_or_none(asked, "resample")
    if asked == "none":
        return is_lent, {}
    population, groups = Population.of(problem), problem.groups
    held = groups[problem.holdout_rows].value_counts()
    trained = groups[problem.train_rows].value_counts()
    wanted = Composition(population.shares).counts(len(problem.holdout_rows))
    short = [name for name in wanted if held[name] < SHORT_BELOW * wanted[name] and trained[name]]
    reasons = ["Holdout rows are drawn in the target's shares."]
    if asked == "auto" and short:
        lendable, reason = vetted_rows(problem)
        lendable = np.random.default_rng(problem.settings.seed).permutation(lendable)
        for name in short:
            is_lent[lendable[groups[lendable] == name][: wanted[name] - held[name]]] = 1
        reasons.append(reason)
        if is_lent.any():
            reasons.append(f"{is_lent.sum():,.0f} of them join the holdout, for {listing(short)}.")
    applied = "vetted" if is_lent.any() else "resample"
    return is_lent, {"repair": population.record(applied, reasons, np.flatnonzero(is_lent))}


def vetted_rows(problem: Problem) -> tuple[Positions, str]:
    """The training rows that can stand in for clean ones, and a sentence on why."""
    if not problem.has_classes or len(problem.train_rows) < FEWEST_ROWS:
        needs = f"the default loss and {FEWEST_ROWS} training rows"
        return np.zeros(0, np.int64), f"No rows were borrowed, because vetting needs {needs}."
    noise = LabelNoise.of(problem)
    if objection := contradiction(problem, noise):
        return np.zeros(0, np.int64), objection
    rows = np.intersect1d(noise.trusted, np.flatnonzero(noise.probabilities > 0.5))
    return rows, f"Judged against the holdout, {len(rows):,} training rows have trustworthy labels."


def group_losses(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's loss under each group's model. With `auto`, they borrow vetted rows."""
    require_auto_or_none(problem.settings.repair)
    names, train = list(problem.groups.categories), problem.train_rows
    if problem.train.groups.empty or len(names) > MAX_GROUPS:
        raise HoldfairError(
            f"A reference for each group needs groups, and at most {MAX_GROUPS}. Give coarser ones."
        )
    if problem.settings.repair == "none":
        return _scored(problem, problem.holdout_rows, train, None), {"groups": names}
    lendable, reason = vetted_rows(problem)
    population = Population.of(problem, lendable)
    losses = np.empty((len(train), len(names)), np.float32)
    for rows, scored in population.cross_folds(lendable):
        losses[scored] = _scored(problem, rows, scored, population.adjustment(rows))
    how = "Each half of the training rows was scored by models that borrowed from the other half."
    applied, reasons = ("vetted", [reason, how]) if len(lendable) else ("prior", [reason])
    return losses, {"groups": names, "repair": population.record(applied, reasons, lendable)}


def _scored(
    problem: Problem, fitted: Positions, scored: Positions, adjustment: NDArray[np.float64] | None
) -> NDArray[np.float32]:
    base = problem.fit(fitted, scored, adjustment)
    columns = []
    for code in range(len(problem.groups.categories)):
        weights = np.where(problem.groups.codes[fitted] == code, _UPWEIGHT, 1.0)
        rows = problem[fitted[resampled(weights, 4 * len(fitted), problem.settings.seed)]]
        model = problem.learner.fit(rows, adjustment=adjustment, effort=_EFFORT, start=base)
        columns.append(model.losses(problem[scored]))
    return np.stack(columns, axis=1)
