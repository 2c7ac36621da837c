"""Gradient-boosted trees from LightGBM, on a table's own columns or on an encoder's features."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save
from scipy.special import softmax

from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats
from holdfair.model.columns import Expanding, place_of
from holdfair.model.learner import Check, Examples, WholeSet
from holdfair.model.target_encoding import MARK, Effects, encoded, features_of

_FILE, _EFFECTS = "model.txt", "categories.safetensors"
_MOST_ROUNDS, _UNCHECKED_ROUNDS, _PATIENCE = 1000, 50, 20
# Below this many rows, best splits and early stopping mostly follow noise.
_FEW_ROWS = 1000
_FEWEST_LEAVES, _MOST_LEAVES = 8, 63
_AMPLE_ROWS = 200_000  # with these, small trees and sampled columns only take more rounds


@dataclass(frozen=True)
class Forest:
    booster: Any
    effects: Effects

    @property
    def details(self) -> dict[str, Any]:
        rounds = self.booster.best_iteration or self.booster.current_iteration()
        found = {"rounds": rounds, "leaves": self.booster.params["num_leaves"]}
        return found | ({"extra_trees": 1} if self.booster.params["extra_trees"] else {})

    def logits(self, inputs: Any) -> Floats:
        features = features_of(inputs, self.effects)
        return _by_class(self.booster.predict(features, raw_score=True, **_threads()))

    @staticmethod
    def inputs_of(columns: Expanding) -> Any:
        return columns.arrays

    def contributions(self, columns: Expanding) -> Floats:
        """SHAP values of the logits, by row, column and class. A last column is the baseline."""
        owners = [*map(place_of, self.booster.feature_name()), -1]
        features = features_of(columns.arrays, self.effects)
        found = self.booster.predict(features, pred_contrib=True, **_threads())
        found = found.reshape(len(columns), -1, len(owners)).transpose(0, 2, 1)
        totals = np.zeros((len(columns), len(columns.columns) + 1, max(found.shape[2], 2)))
        for feature, owner in enumerate(owners):
            totals[:, owner, -found.shape[2] :] += found[:, feature]
        return totals

    def save(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.booster.model_to_string(), encoding="utf-8")
        if self.effects:
            (folder / _EFFECTS).write_bytes(save(self.effects))


@dataclass(frozen=True)
class Trees(WholeSet):
    """Categories are target-encoded, and missing values are split on. Boosting stops early."""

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
        booster = _lightgbm().Booster(model_str=file(_FILE).read_text(encoding="utf-8"))
        has_effects = any(MARK in name for name in booster.feature_name())
        return Forest(booster, load_file(file(_EFFECTS)) if has_effects else {})

    def chosen(self, examples: Examples, check: Check) -> Forest:
        most, are_few = self.rounds or _MOST_ROUNDS, len(examples.rows) < _FEW_ROWS
        found, least = self._boosted(examples, most, are_few, check), min(most, _UNCHECKED_ROUNDS)
        if found.details["rounds"] >= least or (self.leaves and not are_few):
            return found
        if are_few:
            return self._boosted(examples, least, are_few)
        # So early a stop suggests a weak signal, which smaller trees find with less noise.
        smaller = replace(self, leaves=_FEWEST_LEAVES)._boosted(examples, most, False, check)
        return min(found, smaller, key=lambda each: check.loss(each.logits(check.examples.inputs)))

    def fitted(self, examples: Examples, details: dict[str, Any]) -> Forest:
        rounds = details.get("rounds") or min(self.rounds or _MOST_ROUNDS, _UNCHECKED_ROUNDS)
        are_few = "extra_trees" in details if details else len(examples.rows) < _FEW_ROWS
        sized = replace(self, leaves=details.get("leaves") or self.leaves)
        return sized._boosted(examples, rounds, are_few)

    def _boosted(
        self, examples: Examples, rounds: int, are_few: bool, check: Check | None = None
    ) -> Forest:
        lightgbm, (effects, own) = _lightgbm(), encoded(examples, self.seed)
        features = features_of(examples.inputs, effects, own)
        parameters, prior = self._parameters(len(features), features.shape[1], are_few), None
        is_soft, labels = examples.targets is not None, examples.labels
        if examples.classes == 2:
            parameters["objective"] = "cross_entropy" if is_soft else "binary"
            labels = examples.soft_labels[:, 1].clip(0, 1)
        else:
            parameters |= {"objective": "multiclass", "num_class": examples.classes}
            if is_soft:  # LightGBM starts from the classes' shares only under its own objectives
                prior = np.log(np.average(examples.soft_labels, 0, examples.weights).clip(1e-6))

        def start(rows: int) -> dict[str, Any]:
            return {"init_score": None if prior is None else np.tile(prior, (rows, 1))}

        weights = None if np.ptp(examples.weights) == 0 else examples.weights
        given = _naming(examples.inputs, effects) | start(len(labels))
        data = lightgbm.Dataset(features, labels, weight=weights, params=parameters, **given)
        bins = map(data.construct().feature_num_bin, range(features.shape[1]))
        # A custom objective fails if no column can be split, and the prior is then enough.
        if is_raw := prior is not None and any(bins):
            parameters = parameters | {"objective": partial(_soft_multiclass, examples)}
        stopping = {}
        if check:
            checked, rows = features_of(check.examples.inputs, effects), len(check.examples.rows)

            def loss(scores: Floats, _: Any) -> tuple[str, float, bool]:
                return "loss", check.loss(scores if is_raw else _logits_of(scores)), False

            stopping = {
                "valid_sets": [data.create_valid(checked, check.examples.labels, **start(rows))],
                "feval": loss,
                "callbacks": [lightgbm.early_stopping(_PATIENCE, verbose=False)],
            }
        booster = lightgbm.train(parameters, data, rounds, **stopping)
        if prior is not None:
            _add_to_first_trees(booster, prior)
        return Forest(booster, effects)

    def _parameters(self, rows: int, features: int, are_few: bool) -> dict[str, Any]:
        """Small trees, each from a sample of the rows or of the columns, chase less noise."""
        in_leaf = int(np.clip(rows // 50, 1, 20))
        leaves = _MOST_LEAVES if rows >= _AMPLE_ROWS else int(np.clip(rows // 800, 12, 31))
        samples_columns = not are_few and rows < _AMPLE_ROWS
        return _threads() | {
            "extra_trees": are_few,  # which draws each column's split point at random
            "bagging_fraction": np.clip(50 / rows, 0.6, 1) if are_few else 1,
            "bagging_freq": 1,
            "feature_fraction": np.clip(8 / features, 0.5, 1) if samples_columns else 1,
            "metric": "none",
            "learning_rate": self.learning_rate,
            "num_leaves": self.leaves or leaves,
            "min_data_in_leaf": in_leaf,
            "min_data_per_group": 5 * in_leaf,  # these two are for categories that are not encoded
            "cat_smooth": in_leaf / 2,
            # Without this, a rare class's leaves take enormous steps.
            "lambda_l2": np.clip(rows / 20, 1, 10) if are_few else 3,
            "seed": self.seed % 2**31,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }


def usual_rate(rows: int) -> float:
    """`fit`'s learning rate. A tree of very many rows holds little noise, so it can count more."""
    return Trees.learning_rate * (2 if rows >= 2 * _AMPLE_ROWS else 1)


def _naming(inputs: Any, effects: Effects) -> dict[str, Any]:
    """The names of a table's features, and which of them are codes of categories."""
    if not isinstance(inputs, pd.DataFrame):
        return {}
    names = []
    for name in inputs:
        encodings = range(effects[name].shape[1]) if name in effects else ()
        names += [f"{name}{MARK}{place}" for place in encodings] or [name]
    codes = [name for name in inputs.select_dtypes("category") if name not in effects]
    return {"feature_name": names, "categorical_feature": codes}


def _add_to_first_trees(booster: Any, scores: Floats) -> None:
    for place, tree in enumerate(booster.dump_model(num_iteration=1)["tree_info"]):
        for leaf in range(tree["num_leaves"]):
            output = booster.get_leaf_output(place, leaf) + scores[place]
            booster.set_leaf_output(place, leaf, output)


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
