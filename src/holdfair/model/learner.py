"""What every learner offers, and what those that fit all their rows at once have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_softmax

from holdfair.core.seeds import Stream, derive, probe_rows
from holdfair.core.settings import Objective
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats, Floats32, Integers
from holdfair.model.folds import fold_of_each

_NOISE_RATES = np.array([0.001, 0.01, 0.03, 0.1, 0.2, 0.3, 0.4, 0.5])[:, None]
_MOST_CHECKED = 20_000
_FEWEST_TO_CHECK = 50  # rows; with fewer, a choice would be noise
_MOST_REFITTED = 200_000  # with more rows, refitting with the validation rows adds too little


class Fitted(Protocol):
    @property
    def details(self) -> dict[str, Any]:
        """What the fit chose, such as the step at which it stopped."""

    def losses(self, rows: Split) -> Floats32: ...

    def log_probabilities(self, rows: Split) -> Floats32:
        """By row and class, where the objective has classes."""

    def save(self, folder: Path) -> None: ...


class Learner(Protocol):
    @property
    def objective(self) -> Objective: ...

    def prepared(self, rows: Split) -> Split:
        """The same rows, with their inputs in the form that it reads."""

    def fit(
        self,
        rows: Split,
        *,
        targets: Floats | None = None,
        weights: Floats | None = None,
        adjustment: Floats | None = None,
        check_on: Split | None = None,
        effort: float = 1.0,
        start: Fitted | None = None,
        choices: dict[str, Any] | None = None,
    ) -> Fitted:
        """A new model of `rows`, which may repeat. The same call gives the same model.

        `targets` are soft labels, by row and class. `adjustment` is the shift in each class's logit
        that these rows would teach, and that the model must not have. Rows to `check_on` choose
        where to stop. The last three are hints: spend this share of the usual `effort`; go on
        from the model `start`, which stays as it is; and in place of a check, take the `choices`
        in another model's details.
        """


def robust_loss(losses: NDArray[np.floating], chance: float) -> float:
    """The mean loss, if some best-fitting share of labels were random and had the loss `chance`.

    On noisy labels the plain mean favours an undertrained model, since confident predictions
    cost the most. As RHO-Loss's reference, such a model would hold back the learner.
    """
    losses = np.nan_to_num(losses, nan=np.inf)
    mixed = np.logaddexp(np.log1p(-_NOISE_RATES) - losses, np.log(_NOISE_RATES) - chance)
    return float(-mixed.mean(axis=1).max())


class Predictor(Protocol):
    @property
    def details(self) -> dict[str, Any]: ...

    def logits(self, inputs: Any) -> Floats:
        """By row and class."""

    def save(self, folder: Path) -> None: ...


@dataclass(frozen=True)
class Examples:
    """Distinct rows, with weights of mean 1. Without soft `targets`, their labels stand."""

    rows: Split
    targets: Floats | None
    weights: Floats

    @classmethod
    def of(cls, rows: Split, targets: Floats | None, weights: Floats | None) -> Self:
        """A row that repeats becomes one heavier row, so it cannot be both fitted and checked."""
        _, first, copy_of = np.unique(rows.ids, return_index=True, return_inverse=True)
        totals = np.bincount(copy_of, weights).astype(float)
        every = cls(rows, targets, totals[copy_of])
        return every.take(np.sort(first[totals > 0]))

    @cached_property
    def inputs(self) -> Any:
        return self.rows.inputs()

    @property
    def labels(self) -> Integers:
        return np.asarray(self.rows.labels)

    @property
    def classes(self) -> int:
        return len(self.rows.classes)

    @property
    def soft_labels(self) -> Floats:
        return np.eye(self.classes)[self.labels] if self.targets is None else self.targets

    def take(self, positions: Integers) -> Self:
        targets = None if self.targets is None else self.targets[positions]
        weights = self.weights[positions] / self.weights[positions].mean()
        return type(self)(self.rows.take(positions), targets, weights)

    def loss(self, logits: Floats) -> float:
        losses = -(self.soft_labels * log_softmax(logits, axis=1)).sum(axis=1)
        return float(np.mean(self.weights * losses))


@dataclass(frozen=True)
class Check:
    """Rows that a fit does not learn from, and the loss of any logits for them."""

    examples: Examples
    loss: Callable[[Floats], float]


@dataclass(frozen=True)
class WholeSet(ABC):
    """A learner that fits all rows at once, and tunes its regularisation on validation rows."""

    seed: int = 0
    criterion: str = "robust-loss"  # or "loss", for checks on rows whose labels may be wrong
    objective = Objective.CLASSES

    @staticmethod
    @abstractmethod
    def prepared(rows: Split) -> Split: ...

    @abstractmethod
    def chosen(self, examples: Examples, check: Check) -> Predictor:
        """The model that does best on the check."""

    @abstractmethod
    def fitted(self, examples: Examples, details: dict[str, Any]) -> Predictor:
        """With the choices in another model's `details`, or else with the usual ones."""

    def fit(
        self,
        rows: Split,
        *,
        targets: Floats | None = None,
        weights: Floats | None = None,
        adjustment: Floats | None = None,
        check_on: Split | None = None,
        effort: float = 1.0,
        start: Fitted | None = None,
        choices: dict[str, Any] | None = None,
    ) -> "FittedClassifier":
        """These models learn any class bias freely, so `adjustment` is subtracted afterwards."""
        examples, shift = Examples.of(rows, targets, weights), np.zeros(len(rows.classes))
        shift[: 0 if adjustment is None else len(adjustment)] = adjustment
        choices = start.details if start else choices
        if choices or (check_on is None and len(examples.rows) < _FEWEST_TO_CHECK):
            predictor = self.fitted(examples, choices or {})
        elif check_on is None:
            predictor = self._self_checked(examples)
        else:
            predictor = self.chosen(examples, self._check(check_on, shift))
        return FittedClassifier(predictor, shift)

    def _self_checked(self, examples: Examples) -> Predictor:
        rows, seed = len(examples.rows), derive(self.seed, Stream.FOLDS)
        aside = fold_of_each(examples.rows, max(5, rows // _MOST_CHECKED), seed) == 0
        if aside.all():  # one entity has every row
            return self.fitted(examples, {})
        checked = examples.take(np.flatnonzero(aside))
        trial = self.chosen(examples.take(np.flatnonzero(~aside)), Check(checked, checked.loss))
        return trial if rows > _MOST_REFITTED else self.fitted(examples, trial.details)

    def _check(self, rows: Split, shift: Floats) -> Check:
        """A validation check on a sample of these rows, whose labels may be wrong."""
        probe = rows.take(probe_rows(len(rows), self.seed))
        examples, chance = Examples.of(probe, None, None), np.log(len(rows.classes))
        is_plain = self.criterion == "loss"

        def loss(logits: Floats) -> float:
            losses = _losses(log_softmax(logits - shift, axis=1), examples.labels)
            return float(losses.mean()) if is_plain else robust_loss(losses, chance)

        return Check(examples, loss)


@dataclass(frozen=True)
class FittedClassifier:
    predictor: Predictor
    shift: Floats = field(default_factory=lambda: np.zeros(1))

    @property
    def details(self) -> dict[str, Any]:
        return self.predictor.details

    def log_probabilities(self, rows: Split) -> Floats32:
        logits = self.predictor.logits(rows.inputs()) - self.shift
        return log_softmax(logits, axis=1).astype(np.float32)

    def losses(self, rows: Split) -> Floats32:
        return _losses(self.log_probabilities(rows), np.asarray(rows.labels))

    def save(self, folder: Path) -> None:
        self.predictor.save(folder)


def _losses(log_probabilities: Any, labels: Integers) -> Floats32:
    return -log_probabilities[np.arange(len(labels)), labels]
