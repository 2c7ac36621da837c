"""Whether a holdout was drawn by class, and if so, the classes' true shares.

Whatever the draw, a class's holdout rows look like its training rows. So the classes' mean
statistics, mixed in their true shares, give the training rows' mean. That is the evidence here.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp, softmax

from holdfair.metrics.estimates import Floats, Integers

# How far the true shares may lie from the given labels': the part of the way to even shares, and
# the spread of their logs around that.
_PRIORS = (0.0, 0.15), (0.3, 0.3), (0.6, 0.5), (1.0, 0.5), (1.0, 0.1)
_EVENNESS = 1.0, 10.0, 1000.0  # Dirichlet priors on the shares that a draw by class aimed at
_ODDS_AT_RANDOM = 4.0


@dataclass(frozen=True)
class ClassShift:
    is_by_class: bool
    shares: Floats  # the true ones
    doubt: Floats  # the covariance of their logs

    @classmethod
    def of(cls, trained: Floats, held: Floats, labels: Integers, given: Floats) -> Self:
        """From centred statistics of both sets, the holdout's labels, and the `given` shares."""
        counts, means = (
            np.bincount(labels, minlength=len(given)),
            _Means.of(trained, held, labels, len(given)),
        )
        misfit = means.misfit(means.posterior(given, *_PRIORS[2], 0 * counts, 1)[0])
        fits = [
            means.posterior(given, evened, spread, counted, misfit)
            for counted, (evened, spread) in product([counts, 0 * counts], _PRIORS)
        ]
        at_random, by_class = np.split(np.array([evidence for *_, evidence in fits]), 2)
        aimed = logsumexp([_dirichlet_multinomial(counts, each) for each in _EVENNESS], b=1 / 3)
        is_by_class = logsumexp(by_class) + aimed > logsumexp(at_random) + np.log(_ODDS_AT_RANDOM)
        weights = softmax(by_class if is_by_class else at_random)
        shares, doubts, _ = zip(
            *fits[len(_PRIORS) * int(is_by_class) :][: len(_PRIORS)], strict=True
        )
        between = np.cov(np.log(shares).T, aweights=weights, ddof=0)
        doubt = np.tensordot(weights, doubts, 1) + between
        return cls(bool(is_by_class), weights @ np.array(shares), doubt)


@dataclass(frozen=True)
class _Means:
    """What the holdout says of each class's mean, along directions of unit variance."""

    means: Floats  # by class and direction, shrunk toward 0
    variances: Floats  # of those
    between: Floats  # the variance among the classes' true means, by direction

    @classmethod
    def of(cls, trained: Floats, held: Floats, labels: Integers, classes: int) -> Self:
        squares, axes = np.linalg.eigh(trained.T @ trained / len(trained))
        kept = squares > 1e-4 * squares.max()
        held = held @ (axes[:, kept] / np.sqrt(squares[kept]))
        counts, sums = np.bincount(labels, minlength=classes), np.eye(classes)[labels].T @ held
        means = sums / counts.clip(1)[:, None]
        within = np.square(held - means[labels]).sum(axis=0) + 10
        within /= len(labels) - np.count_nonzero(counts) + 10
        weights = counts / (counts + 10)
        noise = np.sum(weights / counts.clip(1)) * within
        between = ((weights @ means**2 - noise) / weights.sum()).clip(0.01)
        variances = 1 / (1 / between + counts[:, None] / within)
        return cls(sums / within * variances, variances, between)

    def misfit(self, shares: Floats) -> float:
        """1, unless the holdout differs in more than its classes. It divides the evidence."""
        squares = (shares @ self.means) ** 2 / (shares**2 @ self.variances)
        return max(1.0, float(squares.sum() / max(1, len(squares))))

    def posterior(
        self, given: Floats, evened: float, spread: float, counts: Integers, misfit: float
    ) -> tuple[Floats, Floats, float]:
        """The likeliest shares, their logs' covariance, and the log evidence by Laplace's rule."""
        centre = (1 - evened) * np.log(given)

        def loss(step: Floats) -> tuple[float, Floats]:
            shares = softmax(centre + step)
            off, variance, square = shares @ self.means, shares**2 @ self.variances, shares @ shares
            value = np.sum(off**2 / variance + np.log(variance / self.between / square)) / 2
            slope = self.means @ (off / variance) - len(off) * shares / square
            slope += shares * (self.variances @ (1 / variance - (off / variance) ** 2))
            slope = shares * (slope - slope @ shares) / misfit + counts.sum() * shares - counts
            prior = step @ step / (2 * spread**2)
            return value / misfit - counts @ np.log(shares) + prior, slope + step / spread**2

        bounds = [(-10, 10)] * len(given)
        found = minimize(loss, np.zeros(len(given)), jac=True, method="L-BFGS-B", bounds=bounds)
        shares = softmax(centre + found.x)
        by_step, eye = np.diag(shares) - np.outer(shares, shares), np.eye(len(given))
        slopes = by_step @ self.means / np.sqrt(misfit * shares**2 @ self.variances)
        precision = eye + spread**2 * (slopes @ slopes.T + counts.sum() * by_step)
        evidence = -found.fun - np.linalg.slogdet(precision)[1] / 2
        return shares, spread**2 * np.linalg.inv(precision), evidence


def _dirichlet_multinomial(counts: Integers, evenness: float) -> float:
    total = evenness * len(counts)
    each = gammaln(counts + evenness) - gammaln(evenness)
    return each.sum() + gammaln(total) - gammaln(total + counts.sum())
