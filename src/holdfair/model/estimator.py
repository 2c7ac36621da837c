"""A user's scikit-learn classifier or pipeline as a learner. Its inputs are passed on untouched."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.containers import rows_of, stacked
from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Objective
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.learner import Examples, Fitted, FittedClassifier

_LEAST_PROBABILITY = 1e-6  # a forest or a nearest neighbour gives zeros
_LEAST_TARGET = 0.03  # a less likely class gets a copy of a row only by chance, at this weight


def is_estimator(model: Any) -> bool:
    return hasattr(model, "fit") and hasattr(model, "get_params")


@dataclass(frozen=True)
class Estimator:
    """Each fit is of a clone. `labels` has the user's own value for each class."""

    model: Any
    labels: NDArray[Any]
    seed: int = 0
    objective = Objective.CLASSES

    def __post_init__(self) -> None:
        if isinstance(self.model, type):
            raise HoldfairError(f"Give an estimator, not its class: `{self.model.__name__}()`.")
        if not hasattr(self.model, "predict_proba"):
            raise HoldfairError(
                f"{self._name} has no `predict_proba`, and each row's probabilities are needed. "
                "Wrap it in scikit-learn's CalibratedClassifierCV, or use another classifier."
            )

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
        if not self._weight_keyword:
            raise HoldfairError(
                f"{self._name} takes no `sample_weight` in `fit`, and {purpose} needs sample "
                "weights. Use a classifier that takes them."
            )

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
    ) -> FittedClassifier:
        shift = np.zeros(len(rows.classes))
        shift[: 0 if adjustment is None else len(adjustment)] = adjustment
        inputs, classes, weights = self._copies(Examples.of(rows, targets, weights))
        present = np.unique(classes)
        model = None if len(present) == 1 else self._fit(inputs, classes, weights)  # or it refuses
        return FittedClassifier(_Clone(model, present, len(self.labels)), shift)

    def fitted_clone(self, rows: Split, targets: Floats | None, weights: Floats | None) -> Any:
        """The user's own kind of model. It has an output for every class."""
        inputs, classes, weights = self._copies(Examples.of(rows, targets, weights))
        if len(lacking := np.setdiff1d(range(len(self.labels)), classes)):
            inputs = stacked(inputs, rows_of(inputs, 0 * lacking))
            classes, weights = np.append(classes, lacking), np.append(weights, 0 * lacking + 1e-6)
        return self._fit(inputs, classes, weights)

    def _copies(self, examples: Examples) -> tuple[Any, Integers, Floats]:
        """A soft label becomes a copy of its row for each class, weighted by its probability."""
        if examples.targets is None:
            return examples.inputs, examples.labels, examples.weights
        chances = np.random.default_rng(self.seed).random(examples.targets.shape)
        copied, classes = np.nonzero(examples.targets > _LEAST_TARGET * chances)
        weights = examples.weights[copied] * examples.targets[copied, classes].clip(_LEAST_TARGET)
        return rows_of(examples.inputs, copied), classes, weights

    def _fit(self, inputs: Any, classes: Integers, weights: Floats) -> Any:
        options = {}
        if np.ptp(weights):
            self.require_weights("this method")
            options = {str(self._weight_keyword): weights}
        # XGBoost takes only the numbers from 0, with none left out.
        is_numbered = np.array_equal(self.labels, np.arange(len(self.labels)))
        wanted = np.unique(classes).searchsorted(classes) if is_numbered else self.labels[classes]
        return self.clone().fit(inputs, wanted, **options)

    def clone(self) -> Any:
        """Seeded, wherever the user left it unseeded."""
        from sklearn.base import clone

        model = clone(self.model)
        unseeded = (k for k, v in model.get_params().items() if v is None and "random_state" in k)
        return model.set_params(**dict.fromkeys(unseeded, self.seed % 2**31))

    @property
    def _last_step(self) -> tuple[str, Any]:
        """The classifier at the end of any pipelines, after the prefix of its parameters."""
        prefix, model = "", self.model
        while hasattr(model, "steps"):
            name, model = model.steps[-1]
            prefix += f"{name}__"
        return prefix, model

    @property
    def _name(self) -> str:
        return type(self._last_step[1]).__name__

    @property
    def _weight_keyword(self) -> str | None:
        from sklearn.utils.validation import has_fit_parameter

        prefix, model = self._last_step
        if hasattr(model, "refit"):  # a search hands its keywords on
            inner = Estimator(model.estimator, self.labels)._weight_keyword
            return inner and prefix + inner
        return f"{prefix}sample_weight" if has_fit_parameter(model, "sample_weight") else None


@dataclass(frozen=True)
class _Clone:
    model: Any
    present: NDArray[np.int64]  # the classes that it was fitted on
    classes: int

    @property
    def details(self) -> dict[str, Any]:
        return {}

    def save(self, folder: Path) -> None:
        """Only a pickle could hold it, so it stays with its owner."""

    def logits(self, inputs: Any) -> Floats:
        rows = inputs.shape[0] if hasattr(inputs, "shape") else len(inputs)
        probabilities = np.zeros((rows, self.classes))
        probabilities[:, self.present] = (
            1 if self.model is None else self.model.predict_proba(inputs)
        )
        return np.log(probabilities.clip(_LEAST_PROBABILITY))


def as_estimator(fitted: Any) -> Any:
    """The user's own kind of model, from what `Estimator.fit` gave."""
    return fitted.predictor.model
