"""The ways in which the true classes' logits may differ from the given labels'."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.special import log_softmax

from holdfair.labels.consensus import Consensus
from holdfair.labels.regression import Design, Regression
from holdfair.metrics.counts import Mask
from holdfair.metrics.estimates import Floats, Floats32, Integers

# Each block's prior scale: small for per-class terms, which may be many, and larger per group.
_BY_CLASS, _BY_GROUP = (0.03, 0.05), (0.1, 0.7)  # each is (sharpening, floor removal)
_CLASS_BIAS, _CONFUSION, _GROUP_BIAS = 0.15, 0.4, 0.7
_SOURCE_SCALE = 0.5  # scales each source's feature down, which tightens its prior
_FLOOR_QUANTILE = 0.05


@dataclass(frozen=True)
class Terms:
    """Of a model of the given labels, with log probabilities `z`, a class's true logit may have:

    - more or less of `z`, since stray mistakes blur every probability;
    - less of its floor, the probability that it has even where it is least likely, since labels
      that are handed out regardless of the row raise that floor;
    - a bias, and a share of each other class's probability, since classes are confused;
    - a linear term in the inputs, since rules and people err in particular places.

    The first two, and the bias, may also differ by group.
    """

    floors: Floats32  # by group and class
    means: Floats32  # each class's mean probability
    centres: Floats32  # by class, the means of the sharpening and floor terms

    @classmethod
    def of(cls, scores: Floats32, groups: Integers) -> Self:
        """Fit the floors and centres on training rows, which must include every group."""
        probabilities = np.exp(scores)
        sides = (probabilities[groups == each] for each in range(groups.max() + 1))
        floors = np.array([np.quantile(each, _FLOOR_QUANTILE, axis=0) for each in sides], "f4")
        # Centre each term, so that it cannot shift the class priors. Otherwise, sharpening would
        # shrink the classes that are hard to predict.
        shapes = _shapes(scores, floors[groups])
        shapes -= np.einsum("rc,rct->rt", probabilities, shapes)[:, None]
        sums = np.einsum("rc,rct->ct", probabilities, shapes)
        return cls(floors, probabilities.mean(axis=0), sums / probabilities.sum(axis=0)[:, None])

    def design(self, scores: Floats32, groups: Integers, inputs: Floats32) -> Design:
        shapes = _shapes(scores, self.floors[groups])
        shapes -= np.einsum("rc,rct->rt", np.exp(scores), shapes)[:, None] + self.centres
        members = (groups[:, None] == range(self._groups)).astype(np.float32)
        by_group = [shapes * each[:, None, None] for each in members.T]
        own = np.concatenate([shapes, *by_group], axis=2)
        common = np.ones((len(scores), 1), np.float32), np.exp(scores) - self.means, members, inputs
        return Design(scores, shapes, own, np.hstack(common))

    def blank(self, design: Design) -> Regression:
        """A regression with zero weights. Each group has its own priors, to isolate its bias."""
        usual = [*_BY_CLASS, *_BY_GROUP * self._groups, _CLASS_BIAS, _CONFUSION]
        sizes = [1] * (len(usual) - 1) + [len(self.means)] + [1] * self._groups
        return _blank(design, [*usual, *[_GROUP_BIAS] * self._groups], sizes)

    @property
    def _groups(self) -> int:
        return len(self.floors) if len(self.floors) > 1 else 0


def with_given_label(posteriors: Floats, given: Integers, groups: Integers, count: int) -> Design:
    """Features of the given label, with separate trust weights for each of `count` groups."""
    scores = log_softmax(np.log(posteriors + 1e-3 / posteriors.shape[1]), axis=1).astype("f4")
    is_given = (given[:, None] == range(scores.shape[1])).astype(np.float32)
    members = (groups[:, None] == range(count))[:, None]  # groups share no weights
    own = is_given[:, :, None] * members
    tied = np.dstack([scores[:, :, None] * members / 2, 2 * own])
    return Design(scores, tied, own, is_given[:, : None if count == 1 else 0])


def with_sources(
    design: Design,
    consensus: Consensus,
    rows: Integers,
    has_vote: Mask,
    from_inputs: Floats32,
    components: Floats32,
) -> Design:
    """Add the sources' features. The offset averages the vote, Dawid-Skene and `design`'s own."""
    opinions = [design.offset]
    if len(consensus.votes.names) > 1:
        opinions += [consensus.shares[rows], consensus.posterior[rows]]
    voted, (tied, common) = has_vote[:, None], consensus.terms(rows)
    offset = np.where(voted, np.mean(opinions, axis=0), design.offset)
    blend = np.dstack([*opinions[1:], from_inputs]) * voted[:, :, None] / 2
    unvoted = (design.offset * ~voted)[:, :, None] / 2
    tied = np.dstack([design.tied * voted[:, :, None], blend, tied * _SOURCE_SCALE, unvoted])
    return Design(offset, tied, design.own * voted[:, :, None], np.hstack([common, components]))


def blank_with_given_label(design: Design, inputs: int = 0) -> Regression:
    groups, confusions = design.own.shape[2], design.common.shape[1] - inputs
    return _blank(design, [_GROUP_BIAS] * groups + [_CONFUSION], [1] * groups + [confusions])


def _blank(design: Design, usual: list[float], sizes: list[int]) -> Regression:
    """A zero regression with blocks of these `sizes`, and a last block for the input features."""
    sizes = [*sizes, design.own.shape[2] + design.common.shape[1] - sum(sizes)]
    blocks = np.repeat(np.arange(len(sizes)), sizes)
    return Regression.of_no_effect(design, blocks, np.array([*usual, 1.0]))


def _shapes(scores: Floats32, floors: Floats32) -> Any:
    ratio = np.exp(scores) / floors
    above = np.logaddexp(0, 2 * (ratio - 1)) / 2  # a smooth max(0, ratio - 1)
    return np.dstack([scores, np.log(above / ratio + 1e-3)])
