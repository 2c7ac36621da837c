"""FairGen's weights for a problem's rows. They need no learner: a ratio is fitted on features."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core import process_group
from holdfair.core.devices import best_device, seeded
from holdfair.core.values import as_categories
from holdfair.generation.density import density_ratios
from holdfair.guided.descriptors import describe_rows
from holdfair.guided.feeds import Feeds
from holdfair.guided.references.problem import Problem
from holdfair.model.dense import dense_features


def row_weights(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    train, holdout, settings = problem.train, problem.holdout, problem.settings
    classes, feeds = None, Feeds(best_device())
    if settings.generates and train.labels is not None:
        classes = as_categories(train.labels), as_categories(holdout.labels)

    def fit() -> tuple[NDArray[np.float32], dict[str, Any]]:
        if hasattr(train.source, "iloc") or hasattr(train.source, "tocsr"):  # in a proxy run
            rows = dense_features(problem.both.inputs())
        else:
            with seeded(settings.seed, feeds.device):
                rows = describe_rows(feeds(train), feeds(holdout))
        return density_ratios(rows, train.groups, holdout.groups, settings, problem.target, classes)

    weights, details = process_group.from_first(fit)
    for kind in details.get("kinds", ()):  # as the user's file numbers them
        kind["examples"] = train.names["row"].iloc[kind["examples"]].tolist()
    return weights, details
