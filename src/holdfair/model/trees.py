"""Gradient-boosted trees from LightGBM, on a table's own columns or on an encoder's features."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import softmax

from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats
from holdfair.model.learner import Check, Examples, WholeSet

_FILE = "model.txt"
_MOST_ROUNDS, _UNCHECKED_ROUNDS, _PATIENCE = 1000, 50, 20
_LEAVES, _ROWS_IN_LEAF = 31, 20


@dataclass(frozen=True)
class Forest:
    booster: Any

    @property
    def details(self) -> dict[str, Any]:
        return {"rounds": self.booster.best_iteration or self.booster.current_iteration()}

    def logits(self, inputs: Any) -> Floats:
        return _by_class(self.booster.predict(inputs, raw_score=True, **_threads()))

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.booster.model_to_string(), encoding="utf-8")


@dataclass(frozen=True)
class Trees(WholeSet):
    """Categories and missing values are split on as they are. Boosting stops early."""

    learning_rate: float = 0.1
    rounds: int | None = None  # the most
    leaves: int | None = None

    @staticmethod
    def prepared(rows: Split) -> Split:
        if rows.columns is None:
            return rows
        if rows.columns.texts is not None:
            raise HoldfairError(
                "Trees cannot read text as it is. Use --model linear, or add an --encoder."
            )
        return replace(rows, source=rows.columns.table)

    @staticmethod
    def load(file: Callable[[str], Path]) -> Forest:
        return Forest(_lightgbm().Booster(model_str=file(_FILE).read_text(encoding="utf-8")))

    def chosen(self, examples: Examples, check: Check) -> Forest:
        def loss(scores: Floats, _: Any) -> tuple[str, float, bool]:
            is_raw = examples.targets is not None and examples.classes > 2
            return "loss", check.loss(scores if is_raw else _logits_of(scores)), False

        lightgbm, data = _lightgbm(), self._data(examples)
        booster = lightgbm.train(
            self._parameters(examples),
            data,
            self.rounds or _MOST_ROUNDS,
            valid_sets=[data.create_valid(check.examples.inputs, check.examples.labels)],
            feval=loss,
            callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
        )
        return Forest(booster)

    def fitted(self, examples: Examples, details: dict[str, Any]) -> Forest:
        rounds = details.get("rounds") or self.rounds or _UNCHECKED_ROUNDS
        return Forest(_lightgbm().train(self._parameters(examples), self._data(examples), rounds))

    def _data(self, examples: Examples) -> Any:
        is_soft = examples.targets is not None and examples.classes == 2
        labels = examples.soft_labels[:, 1].clip(0, 1) if is_soft else examples.labels
        weights = None if np.ptp(examples.weights) == 0 else examples.weights
        return _lightgbm().Dataset(examples.inputs, labels, weight=weights)

    def _parameters(self, examples: Examples) -> dict[str, Any]:
        is_binary = examples.classes == 2
        objective: Any = "binary" if is_binary else "multiclass"
        if examples.targets is not None:
            objective = "cross_entropy" if is_binary else partial(_soft_multiclass, examples)
        return _threads() | {
            "objective": objective,
            "num_class": 1 if is_binary else examples.classes,
            "metric": "none",
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves or _LEAVES,
            # A holdout may be too small for LightGBM's usual leaves.
            "min_data_in_leaf": int(np.clip(len(examples.rows) // 20, 1, _ROWS_IN_LEAF)),
            "lambda_l2": 1.0,  # or a rare class's leaves take enormous steps
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }


def _soft_multiclass(examples: Examples, logits: Floats, _: Any) -> tuple[Floats, Floats]:
    """The gradient and the curvature. LightGBM's own objective takes one class for each row."""
    probabilities, weights = softmax(logits, axis=1), examples.weights[:, None]
    curvature = probabilities * (1 - probabilities) * examples.classes / (examples.classes - 1)
    return weights * (probabilities - examples.soft_labels), weights * curvature


def _by_class(scores: Floats) -> Floats:
    return scores if scores.ndim == 2 else np.column_stack([np.zeros_like(scores), scores])


def _logits_of(probabilities: Floats) -> Floats:
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    return np.log(probabilities.clip(1e-30))


def _threads() -> dict[str, Any]:
    """On macOS, torch brings an OpenMP of its own, beside which LightGBM's threads can crash."""
    return {"num_threads": 1} if sys.platform == "darwin" and "torch" in sys.modules else {}


def _lightgbm() -> Any:
    try:
        import lightgbm
    except OSError as error:
        raise HoldfairError(
            f"LightGBM cannot load ({error}). It needs OpenMP: `brew install libomp` on macOS, "
            "or `apt install libgomp1` on Debian."
        ) from None
    return lightgbm
