"""The guides for a model that fits all its rows at once. Each gives weights, and needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.io.matching import originals
from holdfair.metrics.estimates import Floats
from holdfair.metrics.weights import matching_weights
from holdfair.runs.reference import Reference


@dataclass(frozen=True)
class TrainingSet:
    """The training rows come first. `targets` are soft labels, by row and class."""

    rows: Split
    weights: Floats | None = None
    targets: Floats | None = None


@dataclass(frozen=True)
class Weighting:
    """Its attributes are those of a `Guide`. One that cannot `weigh` only scores and forecasts."""

    weigh: Callable[[Split, Any, Any], TrainingSet] | None  # of train, holdout and reference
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


def relabelled(train: Split, holdout: Split, reference: Reference) -> TrainingSet:
    record = reference.details["relabelling"]
    if record["applied"] == "plain":
        return TrainingSet(replace(train, labels=reference.values.argmax(axis=1)))
    fresh = holdout.take(np.flatnonzero(originals(train, holdout) < 0))
    weights = np.append(np.ones(len(train)), np.array(record["holdout_weights"])[fresh.labels])
    targets = np.vstack([reference.values, np.eye(len(train.classes))[fresh.labels]])
    return TrainingSet(train.joined(fresh), weights, targets)


WEIGHTINGS = {
    "uniform": Weighting(_uniform, reads_holdout=False),
    "pooled": Weighting(_pooled),
    "balanced": Weighting(_balanced, reads_holdout=False),
    "fairgen": Weighting(_fairgen, reference_kind="weight"),
    "relabel": Weighting(relabelled, reference_kind="soft_label"),
    "best": Weighting(relabelled, reference_kind="chosen_label"),
    "rho-loss": Weighting(None, reference_kind="irreducible_loss"),
}
