"""Folds for cross-validation, which keep copies of a row, and one entity's rows, together."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from holdfair.core.draws import Positions, shuffled
from holdfair.core.split import Split

# Identical inputs in more rows than both limits are a common value in a narrow table, not copies.
_MOST_COPIES, _MOST_SHARE_OF_COPIES = 10, 0.01


def families(rows: Split) -> Positions:
    """Each row's cross-validation group, which it shares with its copies and its entity's rows."""
    family, _ = pd.factorize(rows.digests)
    is_common = np.bincount(family) > max(_MOST_COPIES, _MOST_SHARE_OF_COPIES * len(rows))
    is_alone = is_common[family] | (rows.digests == 0)  # a user's data set has no digests
    family, _ = pd.factorize(np.where(is_alone, -1 - np.arange(len(rows)), family))
    # Two files may each number their rows from 1, so an id counts only with the same inputs.
    marks = None if rows.keys is None else np.where(rows.keys, rows.keys + rows.digests, 0)
    for hashes in rows.entities, marks:
        if hashes is not None and (known := hashes != 0).any():
            owners, nodes = len(rows) + pd.factorize(hashes[known])[0], 2 * len(rows)
            edges = np.ones(len(owners)), (family[known], owners)
            links = sparse.coo_array(edges, (nodes, nodes))
            family, _ = pd.factorize(connected_components(links, directed=False)[1][family])
    return family


def fold_of_each(rows: Split, folds: int, seed: int) -> Positions:
    return dealt(families(rows), folds, seed, rows.labels)


def dealt(family: Positions, folds: int, seed: int, strata: Positions | None) -> Positions:
    """Each row's fold, by stratified group k-fold: families go to the folds in turn."""
    _, first, family = np.unique(family, return_index=True, return_inverse=True)
    order = shuffled(len(first), seed)
    if strata is not None:
        order = order[np.argsort(strata[first[order]], kind="stable")]
    fold = np.empty(len(first), np.int64)
    fold[order] = np.arange(len(first)) % folds
    return fold[family]
