"""What several sources say together, before any row is checked."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.special import log_softmax

from holdfair.core.draws import Positions
from holdfair.core.seeds import probe_rows
from holdfair.io.votes import Votes
from holdfair.metrics.estimates import Floats, Floats32, Integers

_ROUNDS, _MOST_FITTED_VOTES = 10, 1_000_000
_PRIOR_ROWS, _PRIOR_ACCURACY = 4.0, 0.7  # the prior on each source's confusion matrix
_COPY, _FEWEST_SHARED, _MOST_COMPARED = 0.99, 50, 200  # agreement, rows and sources
_COPY_OF_RARE = 0.05  # a copy differs on at most this share of the rarer classes' rows
_MOST_TERMS, _MOST_WEIGHED, _BANDS = 128, 32, 4


@dataclass(frozen=True, eq=False)
class Consensus:
    """The vote's shares, and the posterior of Dawid and Skene (1979), as log probabilities."""

    votes: Votes

    @cached_property
    def shares(self) -> Floats32:
        classes = len(self.votes.classes)
        counts = self.indicators @ np.kron(self.weights[:, None], np.eye(classes, dtype=np.float32))
        return log_softmax(np.log(counts + 0.5 / classes), axis=1).astype(np.float32)

    @cached_property
    def posterior(self) -> Floats32:
        prior, confusions = self._fitted
        weighted = confusions * np.repeat(self._parts, len(prior))[:, None]
        found = log_softmax(prior + self.indicators @ weighted.astype(np.float32), axis=1)
        return np.logaddexp(found, np.log(0.02 / len(prior))).astype(np.float32)

    @property
    def labels(self) -> Integers:
        return (self.shares + self.posterior).argmax(axis=1)

    @property
    def has_vote(self) -> NDArray[np.bool_]:
        return self.indicators @ np.repeat(self.weights, len(self.votes.classes)) > 0

    @cached_property
    def indicators(self) -> Any:
        """The votes as a sparse matrix, with a column for each source and label."""
        votes, classes = self.votes, len(self.votes.classes)
        starts = votes.rows.searchsorted(np.arange(votes.size + 1, dtype=votes.rows.dtype))
        ones, columns = np.ones(len(votes.rows), np.float32), votes.sources * classes + votes.labels
        return sparse.csr_array((ones, columns, starts), (votes.size, len(votes.names) * classes))

    @cached_property
    def weights(self) -> Floats32:
        """Each source's voting weight: 0 if it is constant or no better than chance."""
        prior, confusions = self._fitted
        classes, said = len(prior), self._said
        recalls = np.exp(confusions).reshape(-1, classes, classes).diagonal(axis1=1, axis2=2)
        is_useless = (recalls.mean(axis=1) < 1 / classes) & (np.count_nonzero(said, axis=1) > 1)
        return (self._parts * ~(is_useless & ~is_useless.all())).astype(np.float32)

    @cached_property
    def repeats(self) -> Integers:
        """For each source, the first source that it nearly duplicates, or else itself."""
        classes, found = len(self.votes.classes), np.arange(len(self.votes.names))
        busiest = np.sort(np.argsort(-self._said.sum(axis=1))[:_MOST_COMPARED])
        some = self.indicators[probe_rows(self.votes.size, 0, 20_000)]
        sides = [some[:, busiest * classes + label] for label in range(classes)]
        alike = np.sum([(each.T @ each).toarray() for each in sides], axis=0)
        either = np.maximum.outer(alike.diagonal(), alike.diagonal())
        is_copy = (alike >= self._agreement * either) & (alike >= _FEWEST_SHARED)
        np.fill_diagonal(is_copy, True)
        found[busiest] = busiest[is_copy.argmax(axis=0)]
        return found

    @cached_property
    def bands(self) -> Integers:
        """Each vote's confidence quartile within its source, or -1 if it has none."""
        votes, found = self.votes, np.full(len(self.votes.rows), -1)
        sure = np.full(len(found), np.nan) if votes.confidence is None else votes.confidence
        for source in np.unique(votes.sources[~np.isnan(sure)])[:_MOST_WEIGHED]:
            ours = (votes.sources == source) & ~np.isnan(sure)
            edges = np.quantile(sure[ours], np.arange(1, _BANDS) / _BANDS)
            found[ours] = np.searchsorted(edges, sure[ours])
        return found

    def terms(self, rows: Positions) -> tuple[Floats32, Floats32]:
        """The votes as regression features: `tied` by source, `common` by source and label."""
        votes, classes, said = self.votes, len(self.votes.classes), self.indicators[rows]
        busiest = np.argsort(-self._said.sum(axis=1), kind="stable")[:_MOST_WEIGHED]
        columns = (np.arange(classes)[:, None] + busiest * classes).ravel()
        tied = said[:, columns].toarray().reshape(len(rows), classes, -1)
        count = min(_MOST_TERMS, np.count_nonzero(self._said))
        common = said[:, np.argsort(-self._said.ravel(), kind="stable")[:count]].toarray()
        if votes.confidence is None:
            return tied, common
        entries, places = votes.entries(rows)
        is_known = self.bands[entries] >= 0
        by_band = np.zeros((len(rows), classes, _BANDS), np.float32)
        np.add.at(by_band, (places, votes.labels[entries], self.bands[entries].clip(0)), is_known)
        return np.dstack([tied, 2 * by_band]), np.hstack([common, by_band.reshape(len(rows), -1)])

    @cached_property
    def _said(self) -> Floats:
        """The number of votes, by source and label."""
        return np.asarray(self.indicators.sum(axis=0), float).reshape(len(self.votes.names), -1)

    @property
    def _agreement(self) -> float:
        """The agreement rate that marks a copy or a constant. Class imbalance raises it."""
        by_class = self._said.sum(axis=0)
        return max(_COPY, 1 - _COPY_OF_RARE * (1 - by_class.max() / by_class.sum()))

    @cached_property
    def _parts(self) -> Floats:
        """Each source's base weight: duplicates share a weight of 1, and a constant gets 0."""
        is_constant = self._said.max(axis=1) > self._agreement * self.votes.size
        return ~(is_constant & ~is_constant.all()) / np.bincount(self.repeats)[self.repeats]

    @cached_property
    def _fitted(self) -> tuple[Floats, Floats]:
        """The logs of the classes' shares, and of each source's labels given each class, by EM."""
        votes, classes = self.votes, len(self.votes.classes)
        most = votes.size * _MOST_FITTED_VOTES // len(votes.rows)
        some = self.indicators[probe_rows(votes.size, 0, most)]
        once, eye = np.repeat(self._parts, classes)[:, None], np.eye(classes)
        some = some[np.flatnonzero(some @ once)]
        usual = _PRIOR_ACCURACY * eye + (1 - _PRIOR_ACCURACY) * (1 - eye) / (classes - 1)
        found = some @ (once * np.tile(eye, (len(votes.names), 1)))
        found /= found.sum(axis=1, keepdims=True)
        # A rule gives one label whatever the class, so its labels show nothing of its accuracy.
        is_learnt = np.count_nonzero(self._said, axis=1)[:, None, None] > 1
        for _ in range(_ROUNDS):
            seen = (some.T @ found).reshape(-1, classes, classes)  # by source, label and class
            counts = is_learnt * seen + _PRIOR_ROWS * usual
            confusions = np.log(counts / counts.sum(axis=1, keepdims=True)).reshape(-1, classes)
            prior = np.log((found.sum(axis=0) + 1) / (len(found) + classes))
            found = np.exp(log_softmax(prior + some @ (once * confusions), axis=1))
        return prior, confusions
