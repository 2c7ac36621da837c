"""Choosing the training rows to check, each with a known probability."""

import numpy as np
from scipy.optimize import brentq

from holdfair.core.draws import Positions
from holdfair.io.targets import target_shares
from holdfair.labels.label_model import LabelModel
from holdfair.metrics.estimates import Floats

_EVEN = 0.3  # the part of each round that is spread evenly, so that no probability is near zero
_SUPPOSED_NOISE = 0.2  # the rate of label noise that is assumed before any check


def planned(found: LabelModel, budget: int, seed: int) -> tuple[Positions, Floats]:
    """The sampled rows and their probabilities, shuffled so that any prefix is a sample too."""
    data, probabilities = found.data, inclusion_probabilities(found, budget)
    rng = np.random.default_rng([seed, len(data.holdout)])
    # Systematic sampling along this order spreads the checks over groups, people and labels.
    families = data.families[data.train_rows]
    people = rng.permutation(families.max() + 1)[families]
    labels = data.labels[data.train_rows] * (data.train.entities is None)
    order = np.lexsort((people, labels, data.groups_beside_classes.codes[data.train_rows]))
    passed = np.floor(np.cumsum(np.append(rng.random(), probabilities[order])))
    rows = rng.permutation(order[np.diff(passed) > 0])
    return rows, probabilities[rows]


def inclusion_probabilities(found: LabelModel, budget: int) -> Floats:
    """Each training row's chance of selection. They sum to the budget; checked rows get 0."""
    data, unsure = found.data, _unsureness(found)
    codes, is_left = data.groups_beside_classes.codes, ~data.is_rechecked
    if budget >= is_left.sum():
        return is_left.astype(float)
    groups, shares = codes[data.train_rows], group_shares(found)
    held = np.bincount(codes[found.design.rows], minlength=len(shares))
    # The round goes to the groups that are furthest below their share of all checks.
    most = 2 * (held.sum() + budget)
    level = brentq(lambda total: (total * shares - held).clip(0).sum() - budget, 0, most)
    quotas = (level * shares - held).clip(0)
    means = np.bincount(groups, unsure)[groups] / np.bincount(groups)[groups]
    aimed = is_left * (1 + 2 * unsure / means)
    if data.train.entities is not None:  # a person's second row says less than a new person's first
        aimed /= np.sqrt(np.bincount(data.families)[data.families[data.train_rows]])
    aimed *= quotas[groups] / np.bincount(groups, aimed)[groups].clip(1e-12)
    odds = _EVEN * budget * is_left / is_left.sum() + (1 - _EVEN) * aimed
    most = 1 / odds[is_left].min()
    scale = brentq(lambda each: np.minimum(each * odds, 1).sum() - budget, 0, most)
    return np.minimum(scale * odds, 1)


def group_shares(found: LabelModel) -> Floats:
    """The share of all checks that each group is due: the target's, if one was stated.

    Otherwise it grows with the labels' uncertainty (Neyman, 1934) and the square root of the
    group's size, a compromise between proportional and equal allocation.
    """
    data, names = found.data, found.data.groups_beside_classes
    if found.target != "auto" and not data.groups_are_labels:
        stated = target_shares(found.target, data.attributes_beside_classes.iloc[data.train_rows])
        shares = np.array([stated.get(name, 0.0) for name in names.categories])
    else:
        groups, unsure = names.codes[data.train_rows], _unsureness(found)
        sizes = np.bincount(groups, minlength=len(names.categories))
        totals = np.bincount(groups, unsure, len(sizes)) + 0.5 * sizes * unsure.mean()
        shares = totals / np.sqrt(sizes.clip(1))
    return shares / shares.sum()


def _unsureness(found: LabelModel) -> Floats:
    """The standard deviation of what a check would find. Sampling by it minimises the variance."""
    given = found.data.given_labels
    if found.correction:
        chances = found.probabilities.astype(float)
    else:
        likelihoods = given * (1 - _SUPPOSED_NOISE) + _SUPPOSED_NOISE / given.shape[1]
        chances = np.exp(found.given.scores[: len(given)]) * likelihoods
        chances /= chances.sum(axis=1, keepdims=True)
    wrong = 1 - np.sum(chances * given, axis=1)
    return np.sqrt((1 - np.square(chances).sum(axis=1) + wrong).clip(1e-4))
