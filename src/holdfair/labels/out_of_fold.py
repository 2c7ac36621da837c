"""What the table says before any check: out-of-fold predictions, and principal components."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive, probe_rows
from holdfair.labels.data import LabelledData
from holdfair.metrics.estimates import Floats32, Integers
from holdfair.model.calibration import calibrated
from holdfair.model.columns import TERMS
from holdfair.model.dense import dense_encoder
from holdfair.model.folds import dealt
from holdfair.model.learner import Learner
from holdfair.model.linear import columns_at

_FOLDS, _MOST_ROWS_FOR_ALL_FOLDS = 4, 100_000  # larger tables use 2 folds, which do about as well
_COMPONENTS, _ROWS_FOR_COMPONENTS = 256, 3000
_MOST_GROUPS, _FEWEST_IN_GROUP = 32, 20


@dataclass(frozen=True)
class OutOfFold:
    """Out-of-fold predictions of the given labels, for the training rows and then the holdout."""

    scores: Floats32  # log probabilities, calibrated to each group's given labels
    groups: Integers  # numbered from 0; each has training rows
    components: Callable[[Positions], Floats32]  # maps rows to their principal components
    seed: int

    @classmethod
    def of(cls, data: LabelledData, learner: Learner, seed: int) -> Self:
        return cls.from_scores(data, out_of_fold(data, learner, seed), seed)

    @classmethod
    def from_scores(cls, data: LabelledData, scores: Floats32, seed: int) -> Self:
        groups = _groups(data)
        for group in range(groups.max() + 1):
            rows = np.flatnonzero(groups == group)
            known = np.flatnonzero(np.isin(rows, np.flatnonzero(data.has_vote), kind="table"))
            labels = data.labels[rows[known]]
            scores[rows] = calibrated(scores[rows], known, labels, np.ones(len(known)))
        # Floor the probabilities, so that the checks can overrule even a confident prediction.
        scores = np.logaddexp(scores, np.float32(np.log(1e-3 / scores.shape[1])))
        return cls(scores, groups, _components(data, seed), seed)

    @classmethod
    def from_probabilities(cls, data: LabelledData, found: NDArray[Any], seed: int) -> Self:
        """From a user's own out-of-fold probabilities for the training rows."""
        shape = len(data.train), len(data.train.classes)
        found = np.column_stack([1 - found, found]) if found.ndim == 1 else found
        if found.shape != shape or not ((found >= 0) & (found <= 1)).all():
            raise HoldfairError(
                f"`probabilities` needs a row for each of the {shape[0]:,} training rows, and a "
                f"number from 0 to 1 for each of the classes {listing(data.train.classes)}, in "
                "that order."
            )
        if (data.originals < 0).any():
            raise HoldfairError(
                "With `probabilities`, the holdout must be training rows, matched by `id`."
            )
        rows = np.append(data.train_rows, data.originals)
        return cls.from_scores(data, np.log(found[rows].astype(np.float32).clip(1e-6)), seed)

    @classmethod
    def uninformed(cls, data: LabelledData, seed: int) -> Self:
        """For a table that is too small to cross-fit."""
        shape = len(data.both), len(data.train.classes)
        return cls.from_scores(data, np.full(shape, -np.log(shape[1]), np.float32), seed)

    def take(self, rows: Positions) -> Self:
        def components(some: Positions) -> Floats32:
            return self.components(rows[some])

        return type(self)(self.scores[rows], self.groups[rows], components, self.seed)

    def doubt(self, rows: Positions, labels: Integers) -> Floats32:
        """The probability that a row like each would have been given another label."""
        return 1 - np.exp(self.scores[rows, labels])


def out_of_fold(data: LabelledData, learner: Learner, seed: int) -> Floats32:
    """A holdout row is scored as a training row is: by one model, which saw none of its family."""
    rows, family = len(data.train), data.families
    count = min(_FOLDS if rows <= _MOST_ROWS_FOR_ALL_FOLDS else 2, family[:rows].max() + 1)
    seed = derive(seed, Stream.FOLDS)
    fold_of_family = np.arange(family.max() + 1) % count
    fold_of_family[family[:rows]] = dealt(family[:rows], count, seed, data.labels[:rows])
    folds, choices = fold_of_family[family], None
    scores = np.empty((len(folds), len(data.train.classes)), np.float32)
    with progress("Cross-fitting", count, "fold") as bar:
        for fold in range(count):
            sides = data.has_vote & (folds[:rows] != fold), data.has_vote & (folds[:rows] == fold)
            fitted, checked = (data[np.flatnonzero(side)] for side in sides)
            model = learner.fit(fitted, check_on=checked, choices=choices)
            scores[folds == fold] = model.log_probabilities(data[np.flatnonzero(folds == fold)])
            choices = model.details
            bar.update()
    return scores


def _groups(data: LabelledData) -> Integers:
    """Group codes. Small groups are pooled, and a pool that is still small joins the largest."""
    codes = data.groups_beside_classes.codes
    sizes = np.bincount(codes[data.train_rows], minlength=codes.max() + 1)
    largest = np.argsort(-sizes, kind="stable")[:_MOST_GROUPS]
    largest = largest[sizes[largest] >= _FEWEST_IN_GROUP]
    has_rest = sizes.sum() - sizes[largest].sum() >= _FEWEST_IN_GROUP
    numbers = np.full(len(sizes), len(largest) * has_rest)
    numbers[largest] = range(len(largest))
    return numbers[codes]


def _components(data: LabelledData, seed: int) -> Callable[[Positions], Floats32]:
    """PCA on both sets' distinct rows. Fitted on one set, it would make the other look shifted."""
    if not (read := data.read_inputs):
        return lambda rows: np.zeros((len(rows), 0), np.float32)
    distinct = np.append(data.train_rows, data.holdout_rows[data.originals < 0])
    project = components_of(read(distinct[probe_rows(len(distinct), seed, _ROWS_FOR_COMPONENTS)]))
    if len(data.both) > _MOST_ROWS_FOR_ALL_FOLDS:
        return lambda rows: project(read(rows))
    parts = np.array_split(np.arange(len(data.both)), len(data.both) // 10_000 + 1)
    return np.concatenate([project(read(rows)) for rows in parts]).__getitem__


def components_of(sample: Any) -> Callable[[Any], Floats32]:
    """A function from inputs like these to rows of length about 1, the widest direction first."""
    encode = _tf_idf(sample) if sparse.issparse(sample) else _tamed(sample)
    spreads, axes = _principal(features := encode(sample))
    # Up-weight the high-variance directions, the only ones that a few checks can learn from.
    axes = axes * np.sqrt(spreads**2 + np.sum(spreads**2) / _COMPONENTS)
    centre = (projected := features @ axes).mean(axis=0)
    length = np.sqrt(np.square(projected - centre).sum(axis=1).mean()) or 1
    return lambda inputs: ((encode(inputs) @ axes - centre) / length).astype(np.float32)


def _tamed(sample: Any) -> Callable[[Any], Floats32]:
    """An encoder that centres columns, and scales down any whose spread would dominate the PCA."""
    encode = dense_encoder(sample)
    centre, spreads = (features := encode(sample)).mean(axis=0), features.std(axis=0)
    scale = np.maximum(spreads, 3 * np.median(spreads[spreads > 0]) if spreads.any() else 1)
    return lambda inputs: (encode(inputs) - centre) / scale


def _tf_idf(sample: Any) -> Callable[[Any], Any]:
    terms, rows = np.unique(sparse.csr_array(sample).indices, return_counts=True)
    terms, idf = terms[rows > 1], np.log(sample.shape[0] / rows[rows > 1]) + 1

    def encode(inputs: Any) -> Any:
        found = columns_at(sparse.csr_array(inputs), terms).tocoo()
        rows, columns, counts = found.row, found.col, found.data
        values = np.sign(counts) * np.log1p(np.abs(counts)) * idf[columns]
        # Normalise the text's terms and the other features separately, so that neither dominates.
        blocks = 2 * rows + (terms[columns] < inputs.shape[1] - TERMS)
        values /= np.sqrt(np.bincount(blocks, values**2) + 1e-12)[blocks]
        return sparse.csr_array((values, (rows, columns)), (found.shape[0], len(terms)), np.float32)

    return encode


def _principal(features: Any) -> tuple[Floats32, Floats32]:
    """Singular values, largest first, and an axis in each column."""
    if features.shape[1] > 1024:
        from sklearn.utils.extmath import randomized_svd

        _, spreads, axes = randomized_svd(features, _COMPONENTS, n_iter=2, random_state=0)
        return spreads, axes.T
    gram = features.T @ features
    squares, axes = np.linalg.eigh(gram.toarray() if sparse.issparse(gram) else gram)
    return np.sqrt(squares[::-1][:_COMPONENTS].clip(0)), axes[:, ::-1][:, :_COMPONENTS]
