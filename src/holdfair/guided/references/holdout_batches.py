"""A problem's holdout as a source of batches, for the guides that read it as they train."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from holdfair.core.errors import HoldfairError
from holdfair.core.seeds import Stream, derive
from holdfair.guided.feeds import Feeds
from holdfair.guided.holdout import Holdout
from holdfair.guided.references.problem import Problem
from holdfair.metrics.weights import matching_weights


def holdout_with(
    problem: Problem, feeds: Feeds, repair: Mapping[str, Any], is_lent: Any = ()
) -> Holdout:
    """The holdout and the training rows that are lent to it, drawn to the repair's target."""
    rows = np.concatenate([np.flatnonzero(is_lent), problem.holdout_rows])
    groups = problem.groups[rows].remove_unused_categories()
    weights = matching_weights(groups, repair["target"]) if repair else np.ones(len(rows))
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    load, seed = feeds(problem[rows], training=True).batch, problem.settings.seed
    named = None if problem.train.groups.empty else groups
    return Holdout(load, weights, named, repair, derive(seed, Stream.HOLDOUT))
