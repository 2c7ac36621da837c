"""The guides for a model that fits all its rows at once. Each gives weights, and needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from holdfair.core.draws import matching_weights
from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.labels.data import LabelledData, TrainingSet
from holdfair.runs.reference import Reference


@dataclass(frozen=True)
class Weighting:
    """A guide for trees or a linear model. If `weigh` is None, it can score but not train."""

    weigh: Callable[[Split, Any, Any], TrainingSet] | None  # (train, holdout, reference)
    reads_holdout: bool = True
    reference_kind: str | None = None
    trains = ("classifier",)
    compiles = True


def _uniform(train: Split, *_: Any) -> TrainingSet:
    return TrainingSet(train)


def _pooled(train: Split, holdout: Split, _: Any) -> TrainingSet:
    return TrainingSet(train.joined(holdout))


def _balanced(train: Split, *_: Any) -> TrainingSet:
    if (groups := train.group) is None:
        raise HoldfairError("This guide needs each training row's group. Give --group.")
    weights = matching_weights(groups, dict.fromkeys(groups.categories, 1.0))
    return TrainingSet(train, weights / np.mean(weights))


def _fairgen(train: Split, _: Split, reference: Reference) -> TrainingSet:
    return TrainingSet(train, reference.sample_weight())


def _relabelled(train: Split, holdout: Split, reference: Reference) -> TrainingSet:
    return LabelledData(train, holdout).training_set(reference.values, reference.details)


WEIGHTINGS = {
    "uniform": Weighting(_uniform, reads_holdout=False),
    "pooled": Weighting(_pooled),
    "balanced": Weighting(_balanced, reads_holdout=False),
    "fairgen": Weighting(_fairgen, reference_kind="weight"),
    "relabel": Weighting(_relabelled, reference_kind="soft_label"),
    "best": Weighting(_relabelled, reference_kind="chosen_label"),
    "rho-loss": Weighting(None, reference_kind="irreducible_loss"),
}
