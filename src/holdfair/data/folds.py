"""Folds for cross-validation, which keep copies of a row, and one entity's rows, together."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from holdfair.core.split import Split
from holdfair.data.draws import Positions, shuffled

# Inputs that more rows than this share are a common case in a narrow table, and not copies.
_MOST_COPIES, _MOST_SHARE_OF_COPIES = 10, 0.01


def families(rows: Split) -> Positions:
    """A number for each row, which it shares with the rows that would give its label away."""
    family, _ = pd.factorize(rows.digests)
    is_common = np.bincount(family) > max(_MOST_COPIES, _MOST_SHARE_OF_COPIES * len(rows))
    is_alone = is_common[family] | (rows.digests == 0)  # a user's data set has no digests
    family, _ = pd.factorize(np.where(is_alone, -1 - np.arange(len(rows)), family))
    for hashes in rows.entities, rows.keys:
        if hashes is not None and (known := hashes != 0).any():
            owners, nodes = len(rows) + pd.factorize(hashes[known])[0], 2 * len(rows)
            links = sparse.coo_array(
                (np.ones(len(owners)), (family[known], owners)), (nodes, nodes)
            )
            family, _ = pd.factorize(connected_components(links, directed=False)[1][family])
    return family


def originals(train: Split, holdout: Split) -> Positions:
    """For each holdout row, the training row that has its id and its inputs, or else -1."""
    if train.keys is None or holdout.keys is None:
        return np.full(len(holdout), -1)
    near = np.flatnonzero(pd.Series(train.keys).isin(holdout.keys) & (train.keys != 0))
    marks, first = np.unique(train.keys[near] + train.digests[near], return_index=True)
    return np.append(near[first], -1)[pd.Index(marks).get_indexer(holdout.keys + holdout.digests)]


def fold_of_each(rows: Split, folds: int, seed: int, strata: Positions | None = None) -> Positions:
    """Families are dealt out in turn, stratum by stratum. The strata default to the classes."""
    family = families(rows)
    _, first = np.unique(family, return_index=True)
    order, strata = shuffled(len(first), seed), rows.labels if strata is None else strata
    if strata is not None:
        order = order[np.argsort(strata[first[order]], kind="stable")]
    dealt = np.empty(len(first), np.int64)
    dealt[order] = np.arange(len(first)) % folds
    return dealt[family]
