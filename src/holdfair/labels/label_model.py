"""The label model: each row's true class, as probabilities, from all that is known of it.

1. `out_of_fold` cross-fits a model of the labels as they were given.
2. `design` says which rows each checked row stands for.
3. `correction` learns, on the checked rows, to map that model's output to the true classes.
4. `trial` tests whether training on corrected labels would give a better model.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.special import softmax

from holdfair.audit.agreement import contradiction_in, swapped_classes
from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.objects import to_array
from holdfair.core.progress import log
from holdfair.core.settings import Objective
from holdfair.io.targets import Target
from holdfair.labels.correction import Correction
from holdfair.labels.data import LabelledData
from holdfair.labels.design import FEWEST_CHECKS, Draw, SamplingDesign
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.trial import Trial
from holdfair.metrics.estimates import Floats, Floats32
from holdfair.metrics.survey import Survey
from holdfair.model.learner import Learner

FEWEST_TRAINING_ROWS, _MOST_CLASSES = 40, 1000


def fit_label_model(
    data: LabelledData,
    learner: Learner,
    seed: int = 0,
    target: Target = "auto",
    probabilities: Any = None,
) -> "LabelModel":
    """Fit the label model. Out-of-fold `probabilities`, if given, replace the `learner`'s."""
    has_classes = learner.objective is Objective.CLASSES and data.both.labels is not None
    if not has_classes or len(data.train.classes) > _MOST_CLASSES:
        raise HoldfairError(
            f"Relabelling needs rows with a class id, of at most {_MOST_CLASSES:,} classes. "
            "Use RHO-Loss, which works with any loss."
        )
    if probabilities is not None:
        given = OutOfFold.from_probabilities(data, to_array(probabilities, "probabilities"), seed)
    elif len(np.unique(data.families[data.train_rows[data.has_vote]])) < FEWEST_TRAINING_ROWS:
        given = OutOfFold.uninformed(data, seed)
    else:
        given = OutOfFold.of(data, learner, seed)
    found = LabelModel(data, given, target)
    found.require_same_coding()
    if found.objection and len(data.holdout):
        log.warning("%s The other labels are left as they are.", found.objection)
    return found


@dataclass(frozen=True, eq=False)
class LabelModel:
    """It has a `correction`, or else an `objection` that says why there is none."""

    data: LabelledData
    given: OutOfFold
    target: Target = "auto"

    @cached_property
    def design(self) -> SamplingDesign:
        return SamplingDesign.of(self.data, self.given)

    @cached_property
    def objection(self) -> str | None:
        data, rows = self.data, self.design.rows
        held, trained = (len(np.unique(data.families[each])) for each in (rows, data.train_rows))
        if not held:
            return "No checked row is part of a sample, so none says anything of other rows."
        if held < FEWEST_CHECKS:
            return (
                f"The holdout has {counted(held, 'independent row')}, too few to judge the "
                f"training labels by. Give it {FEWEST_CHECKS} at the least, and better 25 for "
                "each class."
            )
        if trained < FEWEST_TRAINING_ROWS:
            return (
                f"There are {counted(trained, 'independent training row')}, and judging their "
                f"labels takes {FEWEST_TRAINING_ROWS} or more."
            )
        if len(present := np.unique(data.labels[rows])) == 1:
            return (
                f"Every holdout row has the class {data.train.classes[present[0]]!r}, so it cannot "
                "show how classes are confused. Add rows of the other classes."
            )
        return None if self.design.covered.any() else "The holdout is unlike every training row."

    @cached_property
    def correction(self) -> Correction | None:
        return None if self.objection else Correction(self.data, self.given, self.design)

    @cached_property
    def trial(self) -> Trial | None:
        return Trial.of(self.correction, self.target) if self.correction else None

    @cached_property
    def probabilities(self) -> Floats32:
        """Each training row's true-class probabilities, without using its own check."""
        if not self.correction:
            return self.uncorrected
        covered, draws = self.design.covered[:, None], self.design.draws
        is_guessed = any(draw.is_raked or draw.by_class for draw in draws)
        if is_guessed and not self.design.rechecked and self.trial and self.trial.gain < 0:
            return self.correction.withheld()  # the correction raises the loss under some reading
        return np.where(covered, self.correction.probabilities, self.uncorrected)

    @cached_property
    def uncorrected(self) -> Floats32:
        """The given labels. Several sources are blended with the out-of-fold model of them."""
        data, scores = self.data, self.given.scores[: len(self.data.train)]
        if not data.consensus:
            return data.given_labels
        found = data.given_labels
        if len(data.consensus.votes.names) > 1:
            found = softmax((data.consensus.shares + data.consensus.posterior + scores) / 3, axis=1)
        return np.where(data.has_vote[:, None], found, softmax(scores, axis=1))

    def soft_labels(self, corrected: bool = True) -> Floats32:
        """Checked rows have their checked label. Uncorrected, the others have their given one."""
        found = self.probabilities if corrected else self.uncorrected
        return self.data.with_second_labels(found.copy())

    def survey(self, of_new_rows: bool = False) -> Survey | None:
        """The estimator of the table's rates from the checks. None if the design allows none."""
        if self.obstacle:
            return None
        draw = self.design.measuring
        return self.survey_under(draw, draw.weights if draw else np.ones(0), of_new_rows)

    @property
    def obstacle(self) -> str | None:
        """Why no figure can rest on these checks. A census needs no sample."""
        return None if self.data.is_rechecked.all() else self.design.obstacle

    def survey_under(self, draw: Draw | None, weights: Floats, of_new_rows: bool = False) -> Survey:
        data, rows = self.data, draw.rows if draw else np.arange(0)
        if draw and draw is self.design.separate:
            expected = self.correction.from_inputs if self.correction else None
            return Survey(rows, data.labels[rows], weights, expected, len(data.train), of_new_rows)
        # Rows that were checked for another reason stand for themselves.
        others = np.setdiff1d(data.holdout_rows[data.originals >= 0], rows)
        rows, weights = np.append(rows, others), np.append(weights, np.ones(len(others)))
        first = data.originals[rows - len(data.train)]
        return Survey(first, data.labels[rows], weights, self.probabilities, None, of_new_rows)

    def without(self, checks: Positions) -> Self:
        """Fitted again, as if these holdout rows had never been checked."""
        kept = np.setdiff1d(np.arange(len(self.data.holdout)), checks)
        rows = np.append(self.data.train_rows, self.data.holdout_rows[kept])
        return type(self)(self.data.with_holdout(kept), self.given.take(rows), self.target)

    def stored(self, corrected: bool | None = None) -> tuple[Floats32, dict[str, Any]]:
        """The labels to train on, and a record of how they were made. The trial is the default."""
        data, classes = self.data, self.data.train.classes
        corrected = bool(self.trial and (self.trial.is_passed if corrected is None else corrected))
        values, weights = self.soft_labels(corrected), np.full(len(classes), float(corrected))
        if corrected and self.correction and self.design.separate:
            # Down-weight over-sampled classes, so that adding the holdout does not skew the prior.
            weights = np.minimum(self.correction.class_weights(self.design.separate), 1)
        record = {
            "applied": "relabel" if corrected else "plain",
            "notes": list(self.notes()),
            "trial": self.trial and self.trial.to_dict(),
            "changed": float(np.mean(values.argmax(axis=1) != data.labels[data.train_rows])),
            "checked_again": self.checked_again,
            "unchecked": self.unchecked,
            "holdout_weights": weights.tolist(),
            "fresh_holdout_share": float(np.sum(data.originals < 0) / max(len(data.holdout), 1)),
        }
        return values, {"classes": list(classes), "relabelling": record}

    @property
    def checked_again(self) -> dict[str, int]:
        first, differs = self.data.second_checks
        return {"rows": len(first), "disagreeing": int(differs.sum())}

    @property
    def unchecked(self) -> list[str]:
        """The groups of the training rows that the correction had no holdout row of."""
        if not self.correction:
            return []
        groups, left = self.data.groups_beside_classes, np.flatnonzero(~self.data.is_rechecked)
        trained, held = (groups[rows].value_counts() for rows in (left, self.design.rows))
        return trained.index[(trained >= FEWEST_CHECKS) & (held == 0)].tolist()

    def notes(self) -> Iterator[str]:
        rows, disagreeing = self.checked_again.values()
        if rows:
            yield (
                f"The holdout has {counted(rows, 'training row')} that got a second label, which "
                f"differs from the first in {disagreeing:,}."
            )
        if self.data.consensus and len(names := self.data.consensus.votes.names) > 1:
            yield f"A row's given label is the consensus of {listing(names, most=4)}."
        if unlabelled := int(np.sum(~self.data.has_vote)):
            yield (
                f"{counted(unlabelled, 'row')} had no label from any source. Each gets one from "
                "its inputs."
            )
        yield from self.data.sampling.attrs.get("notes", ())
        yield from self.design.notes
        if not len(self.data.holdout):
            yield "No row was checked, so nothing vouches for these labels."
            return
        if self.objection:
            yield self.objection
            return
        if self.unchecked:
            yield (
                f"Nothing shows whether the labels of {listing(self.unchecked, most=5)} are right. "
                "Add a random sample of such rows to the holdout."
            )
        if len(lacked := np.delete(self.data.train.classes, self.data.labels[self.design.rows])):
            yield (
                f"The holdout has no row of {listing(lacked, most=5)}, so nothing was learned of "
                "how such rows are mislabelled. Add some."
            )

    def require_same_coding(self) -> None:
        """Refuse classes whose holdout rows look like each other's training rows."""
        data, scores, groups = self.data, self.given.scores, self.given.groups
        # A row that was checked because its label looked wrong may well look like another class.
        doubt = self.given.doubt(data.holdout_rows, data.labels[data.originals])
        is_fair = (data.sampling["drawn"] != "chosen").to_numpy()
        if (is_again := data.originals >= 0).any() and not self.design.rechecked:
            usual = self.given.doubt(data.train_rows, data.labels[data.train_rows])
            limit = usual.mean() + 3 * usual.std() / is_again.sum() ** 0.5
            is_fair = is_fair & (~is_again | (doubt[is_again].mean() < limit))
        rows = data.holdout_rows[is_fair & (~is_again | (doubt < 0.5))]

        def require(trained: Positions, held: Positions, where: str = "", tries: int = 1) -> None:
            found = contradiction_in(scores[held], data.labels[held], data.train.classes, tries)
            # A model that has learned little, or is blind to groups, shows nothing of the coding.
            labels = data.labels[trained]
            chance = np.log(np.bincount(labels) / len(trained) + 1e-9)[labels].mean()
            has_learned = scores[trained, labels].mean() > 0.95 * chance
            if found and has_learned and not swapped_classes(scores[trained], labels):
                raise HoldfairError(f"{where}{found.message} {found.remedy}")

        if len(rows) < FEWEST_CHECKS:
            return
        require(data.train_rows, rows)
        judged = np.flatnonzero(np.bincount(groups[rows]) >= FEWEST_CHECKS)
        for group in judged if groups.any() else ():
            trained, held = (each[groups[each] == group] for each in (data.train_rows, rows))
            name = data.groups_beside_classes[held[0]]
            require(trained, held, f"In the group {name!r} alone: ", len(judged))
