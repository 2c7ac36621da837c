"""A user's scikit-learn classifier or pipeline as a learner. Its inputs are passed on untouched."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.objects import Chain, rows_of
from holdfair.core.settings import Objective
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.learner import Examples, FittedClassifier

_LEAST_PROBABILITY = 1e-6  # a forest or a nearest neighbour gives zeros
_LEAST_TARGET = 0.03  # smaller soft labels are randomly rounded to this weight or to 0


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


@dataclass(frozen=True)
class Estimator:
    """Each fit is of a clone. `labels` has the user's own value for each class.

    Every fit gets the `arguments`, and its own rows' entries of the `row_arguments`. For those,
    a row's id must be its position in them.
    """

    model: Any
    labels: NDArray[Any]
    seed: int | None = 0
    arguments: dict[str, Any] = field(default_factory=dict)
    row_arguments: dict[str, Any] = field(default_factory=dict)
    objective = Objective.CLASSES

    def __post_init__(self) -> None:
        if isinstance(self.model, type):
            raise HoldfairError(f"Give an estimator, not its class: `{self.model.__name__}()`.")

    @staticmethod
    def prepared(rows: Split) -> Split:
        """A table that holdfair read becomes a frame of its inputs, or its one text column."""
        if rows.columns is None:
            return rows
        pairs = zip(rows.columns.columns, rows.columns.values, strict=True)
        frame = pd.DataFrame({column.name: values for column, values in pairs})
        is_text = rows.columns.texts is not None and frame.shape[1] == 1
        return replace(rows, source=frame.iloc[:, 0] if is_text else frame)

    def require_weights(self, purpose: str) -> None:
        from holdfair.model.routing import ignoring_weights

        if lacking := ignoring_weights(self.model):
            raise HoldfairError(
                f"{type(lacking[0]).__name__} takes no `sample_weight` in `fit`, and {purpose} "
                "needs sample weights. Use a classifier that takes them."
            )

    def fit(
        self,
        rows: Split,
        *,
        targets: Floats | None = None,
        weights: Floats | None = None,
        adjustment: Floats | None = None,
        **_: Any,
    ) -> FittedClassifier:
        shift = np.zeros(len(rows.classes))
        shift[: 0 if adjustment is None else len(adjustment)] = adjustment
        rows, weights = self._copies(Examples.of(rows, targets, weights))
        model, present = None, np.unique(np.asarray(rows.labels))
        if len(present) > 1:  # a classifier refuses a single class
            model = self._fit(rows, weights)
            if not self.is_numbered:
                present = pd.Index(self.labels).get_indexer(model.classes_)
        return FittedClassifier(_Clone(model, present, len(self.labels)), shift)

    def fitted_clone(self, rows: Split, targets: Floats | None, weights: Floats | None) -> Any:
        """A fitted clone. Absent classes get a near-weightless row, so that each has an output."""
        rows, weights = self._copies(Examples.of(rows, targets, weights))
        classes = np.asarray(rows.labels)
        if len(lacking := np.setdiff1d(range(len(self.labels)), classes)):
            padded = rows.take(np.append(np.arange(len(rows)), 0 * lacking))
            rows = replace(padded, labels=np.append(classes, lacking))
            weights = np.append(weights, 0 * lacking + 1e-6)
        return self._fit(rows, weights)

    def fitted_alone(self, inputs: Any, labels: NDArray[Any]) -> Any:
        """A clone, fitted as the user would fit it."""
        labels, arguments = self._as_read(labels, self.arguments | self.row_arguments)
        return self._clone().fit(inputs, labels, **arguments)

    @cached_property
    def is_numbered(self) -> bool:
        """XGBoost takes only the classes 0, 1 and so on, and has no tag that says so."""
        from holdfair.model.routing import classifiers_in

        kinds = [kind for each in classifiers_in(self.model) for kind in type(each).__mro__]
        return any(kind.__module__.startswith("xgboost.") for kind in kinds)

    def _copies(self, examples: Examples) -> tuple[Split, Floats]:
        """A soft label becomes a copy of its row for each class, weighted by its probability."""
        if examples.targets is None:
            return examples.rows, examples.weights
        chances = np.random.default_rng(self.seed).random(examples.targets.shape)
        copied, classes = np.nonzero(examples.targets > _LEAST_TARGET * chances)
        weights = examples.weights[copied] * examples.targets[copied, classes].clip(_LEAST_TARGET)
        return replace(examples.rows.take(copied), labels=classes), weights

    def _fit(self, rows: Split, weights: Floats) -> Any:
        from holdfair.model.routing import classifiers_in, fit_weighted

        own = {name: rows_of(each, _positions(rows)) for name, each in self.row_arguments.items()}
        labels, arguments = self._as_read(self.labels[rows.labels], self.arguments | own)
        if np.ptp(weights):
            self.require_weights("this method")
            model = fit_weighted(self._clone(), rows.inputs(), labels, weights, arguments)
        else:
            model = self._clone().fit(rows.inputs(), labels, **arguments)
        if not hasattr(model, "predict_proba"):  # a stacking ensemble has it only once fitted
            lacking = [each for each in classifiers_in(model) if not hasattr(each, "predict_proba")]
            raise HoldfairError(
                f"{type(lacking[-1]).__name__} has no `predict_proba`, and each row's "
                "probabilities are needed. Wrap it in scikit-learn's CalibratedClassifierCV, or "
                "use another classifier."
            )
        return model

    def _as_read(self, labels: Any, arguments: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """For XGBoost, the classes that are present are numbered, in any `eval_set` too."""
        if not self.is_numbered:
            return labels, arguments
        present = pd.Index(self.labels[np.isin(self.labels, labels)])
        sets = {
            name: [(inputs, present.get_indexer(np.asarray(y))) for inputs, y in pairs]
            for name, pairs in arguments.items()
            if name.endswith("eval_set") and pairs
        }
        return present.get_indexer(labels), arguments | sets

    def _clone(self) -> Any:
        """Seeded, wherever the user left it unseeded."""
        from sklearn.base import clone

        model, seed = clone(self.model), self.seed and self.seed % 2**31
        unseeded = (k for k, v in model.get_params().items() if v is None and "random_state" in k)
        return model.set_params(**dict.fromkeys(unseeded, seed))


def _positions(rows: Split) -> Integers:
    """The ids that rows had before any sets were joined."""
    if not isinstance(joined := rows.source, Chain):
        return rows.ids
    return np.append(_positions(joined.first), _positions(joined.second))[rows.ids]


@dataclass(frozen=True)
class _Clone:
    model: Any
    present: NDArray[np.int64]  # the classes that it was fitted on
    classes: int

    @property
    def details(self) -> dict[str, Any]:
        return {}

    def save(self, folder: Path) -> None:
        """Save nothing: a user's estimator would need a pickle, which holdfair never writes."""

    def logits(self, inputs: Any) -> Floats:
        rows = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        probabilities = np.zeros((rows, self.classes))
        found = 1 if self.model is None else self.model.predict_proba(inputs)
        probabilities[:, self.present] = found
        return np.log(probabilities.clip(_LEAST_PROBABILITY))


def as_estimator(fitted: Any) -> Any:
    """The user's own kind of model, from what `Estimator.fit` gave."""
    return fitted.predictor.model
