"""The rows that a run keeps, so that its threshold can be chosen later, and never on test rows."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import groups_of
from holdfair.core.reference import Reference
from holdfair.core.split import Split
from holdfair.data.draws import Positions
from holdfair.data.targets import target_shares
from holdfair.jobs.job import Job
from holdfair.metrics.recalibration import Scored, true_probabilities
from holdfair.metrics.weights import matching_weights

_ROWS, _FEWEST_OF_A_GROUP = 40_000, 200
_PICTURES = 5_000  # each takes a pass through the network

# By role: some positions, and their probabilities by class.
ScoredRows = Mapping[str, tuple[Positions, NDArray[np.float32]]]


def sampled(split: Split, attributes: tuple[str, ...], seed: int) -> Positions:
    """As many of each group as of any other, where it has them."""
    groups, rng = _groups(split, attributes), np.random.default_rng(seed)
    sizes = np.bincount(groups.codes)
    most = max(_FEWEST_OF_A_GROUP, (_PICTURES if split.holds_images else _ROWS) // len(sizes))
    return np.flatnonzero(rng.random(len(split), np.float32) < (most / sizes.clip(1))[groups.codes])


def tuning_rows(
    job: Job, scored: ScoredRows, reference: Reference | None, saw_holdout: bool
) -> pd.DataFrame:
    """Training rows, as `choose` reads them, and whether the positive class is their likeliest."""
    positive = job.train.classes.index(str(job.flagged_class))
    groups = {role: _groups(job.splits[role], job.deciding_attributes) for role in scored}
    names = pd.Index(np.concatenate([each.categories for each in groups.values()])).unique()
    sets = {}
    for role, (rows, probabilities) in scored.items():
        labels = np.asarray(job.splits[role].labels)[rows] == positive
        if role == "train" and reference and "relabelling" in reference.details:
            labels = reference.values[rows, positive]
        codes = names.get_indexer(groups[role].categories)[groups[role].codes[rows]]
        sets[role] = Scored(probabilities[:, positive].astype(float), labels.astype(float), codes)
    train, rows = sets["train"], scored["train"][0]
    codes = groups["train"].codes[rows]
    weights = np.bincount(groups["train"].codes)[codes] / np.bincount(codes)[codes]
    if job.target != "auto":
        shares, every = target_shares(job.target, job.train.groups), groups_of(job.train.groups)
        weights *= 1e-9 + matching_weights(every, shares)[rows]
    truth = true_probabilities(train, sets.get("holdout"), saw_holdout)
    numbers = {"score": train.scores, "probability": truth, "weight": weights}
    return pd.DataFrame(numbers, dtype=np.float32).assign(
        group=pd.Categorical.from_codes(train.groups, names),
        likeliest=scored["train"][1].argmax(axis=1) == positive,
    )


def _groups(split: Split, attributes: tuple[str, ...]) -> pd.Categorical:
    if not attributes:
        return pd.Categorical.from_codes(np.zeros(len(split), np.int8), ["all"])
    return groups_of(split.groups[list(attributes)])
