"""The classes' true shares, even from a holdout that was drawn by class.

Whatever the draw, a class's holdout rows look like its training rows. So the classes' mean
statistics, mixed in their true shares, give the training rows' mean. That is the evidence here.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import softmax

from holdfair.metrics.estimates import Floats, Integers

# A mixture of priors on the true shares. Each pair gives how far the prior's centre moves from the
# given labels' shares toward equal ones, and the standard deviation of the log shares around it.
_PRIORS = (0.0, 0.15), (0.3, 0.3), (0.6, 0.5), (1.0, 0.5), (1.0, 0.1)
_USUAL_SCALE_WORTH, _LEAST_SCALE = 12, 0.1  # the weight of a class scale's prior, and its floor
# Tempers the likelihood, which assumes Gaussian classes with one covariance and is overconfident.
_TEMPERATURE = 2.5


@dataclass(frozen=True)
class ClassShares:
    shares: Floats
    covariance: Floats  # of the log shares

    @classmethod
    def of(
        cls, trained: Floats, held: Floats, labels: Integers, given: Floats, counts: Floats
    ) -> Self:
        """From centred statistics of both sets, the holdout's labels, and the `given` shares.

        `counts` are the classes' rows in a random sample, and so zeros for a draw by class.
        """
        means = _Means.of(trained, held, labels, len(given))
        misfit = _TEMPERATURE * means.misfit(means.posterior(given, *_PRIORS[2], 0 * counts, 1)[0])
        fits = [means.posterior(given, *prior, counts, misfit) for prior in _PRIORS]
        shares, covariances, evidence = map(np.array, zip(*fits, strict=True))
        weights = softmax(evidence)
        between = np.cov(np.log(shares).T, aweights=weights, ddof=0)
        return cls(weights @ shares, np.tensordot(weights, covariances, 1) + between)

    def tilts(self, draws: int, seed: int) -> Floats:
        """Posterior draws of the factor by which each class's true share differs from `shares`."""
        normal = np.random.default_rng(seed).multivariate_normal
        return np.exp(normal(np.zeros(len(self.shares)), self.covariance, draws, method="eigh"))


@dataclass(frozen=True)
class _Means:
    """What the holdout says of each class's mean, along directions of unit variance."""

    means: Floats  # by class and direction, shrunk toward 0
    variances: Floats  # posterior variances of the means
    between: Floats  # prior variances of the means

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
        usual = ((weights @ means**2 - noise) / weights.sum()).clip(0.01)
        # Some classes stand out less than others, and each needs a scale of its own. Otherwise, one
        # whose mean lies near the overall mean would be taken for a common one.
        errors = within / counts.clip(1)[:, None]
        precisions = (counts > 0)[:, None] * usual / (usual + errors) ** 2
        found, expected = np.sum(precisions * (means**2 - errors), axis=1), precisions @ usual
        scales = (found + _USUAL_SCALE_WORTH) / (expected + _USUAL_SCALE_WORTH)
        between = np.outer(scales.clip(_LEAST_SCALE), usual)
        variances = 1 / (1 / between + counts[:, None] / within)
        return cls(sums / within * variances, variances, between)

    def misfit(self, shares: Floats) -> float:
        """The overdispersion, at least 1. It tempers the fit where more than classes shifted."""
        squares = (shares @ self.means) ** 2 / (shares**2 @ self.variances)
        return max(1.0, float(squares.sum() / max(1, len(squares))))

    def posterior(
        self, given: Floats, evened: float, spread: float, counts: Floats, misfit: float
    ) -> tuple[Floats, Floats, float]:
        """The likeliest shares, their logs' covariance, and the log evidence by Laplace's rule."""
        centre = (1 - evened) * np.log(given)

        def loss(step: Floats) -> tuple[float, Floats]:
            shares = softmax(centre + step)
            off, variance = shares @ self.means, shares**2 @ self.variances
            before = shares**2 @ self.between
            value = np.sum(off**2 / variance + np.log(variance / before)) / 2
            slope = self.means @ (off / variance) - shares * (self.between @ (1 / before))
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
