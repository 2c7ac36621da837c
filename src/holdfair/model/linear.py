"""Logistic regression with a ridge penalty: on a table, an encoder's features, or TF-IDF."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from safetensors.numpy import load_file, save
from scipy import sparse
from scipy.special import entr, log_softmax

from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats, Floats32, Integers
from holdfair.model.columns import TERMS, Categories, Expanding, Text, batches_of_rows
from holdfair.model.learner import Check, Examples, WholeSet
from holdfair.model.ridge import RidgeSolver

_FILE = "model.safetensors"
# L2 penalties on the summed loss, like scikit-learn's 1 / C. Stronger ones give near-chance models.
_PENALTIES = np.logspace(1, -3, 9)
_UNCHECKED_PENALTY = 0.1
# Soft labels come from a model, so ever weaker penalties gain a little by copying its errors.
# A weaker penalty must therefore cut the loss by this share of the labels' mean entropy (0 for
# hard labels), or of the most that any model could gain over the class shares, if that is less.
_LEAST_GAIN_ON_SOFT_LABELS = 0.05
# Above this many rows x features x classes, the penalty is chosen on a sample. As a prior, it
# does not depend on the number of rows.
_MOST_SEARCHED, _FEWEST_SEARCHED_ROWS = 1e9, 10_000


@dataclass(frozen=True)
class Scaling:
    """Rows are brought to a length of about 1, so that one range of penalties suits any data.

    A sparse matrix ends in counts of words and of runs of letters. Each kind becomes TF-IDF.
    """

    centre: Floats32
    scale: Floats32
    terms: Integers  # the columns of counts that training had
    idf: Floats32

    @classmethod
    def fit(cls, inputs: Any) -> Self:
        is_sparse = sparse.issparse(inputs)
        features = inputs[:, :-TERMS] if is_sparse else inputs
        centre = np.zeros(features.shape[1]) if is_sparse else features.mean(axis=0)
        squares = features.power(2).sum() if is_sparse else np.square(features - centre).sum()
        scale = np.sqrt([squares / inputs.shape[0] or 1])
        # Counted by hashing, since sorting would copy every stored value.
        columns = pd.Series(inputs.indices if is_sparse else [], copy=False).value_counts()
        columns = columns[columns.index >= features.shape[1]].sort_index()
        terms, rows = columns.index.to_numpy() - features.shape[1], columns.to_numpy()
        idf = np.log((1 + inputs.shape[0]) / (1 + rows)) + 1
        return cls(centre.astype("f4"), scale.astype("f4"), terms.astype("i8"), idf.astype("f4"))

    def __call__(self, inputs: Any) -> Any:
        if not sparse.issparse(inputs):
            return (inputs - self.centre) / self.scale
        parts = []
        for rows in batches_of_rows(inputs.shape[0]):
            part = inputs[rows]
            both = part[:, :-TERMS] / self.scale[0], self.tf_idf(part[:, -TERMS:])
            parts.append(sparse.hstack(both, format="csr", dtype=np.float32))
        return sparse.vstack(parts, format="csr")

    def tf_idf(self, counts: Any) -> Any:
        found = columns_at(counts, self.terms)
        values = (1 + np.log(found.data)) * self.idf[found.indices]
        blocks = np.arange(0, 2 * found.shape[0], 2).repeat(np.diff(found.indptr))
        blocks += found.indices >= self.terms.searchsorted(TERMS // 2)
        values /= np.sqrt(2 * np.bincount(blocks, values**2)).astype(values.dtype)[blocks]
        return sparse.csr_array((values, found.indices, found.indptr), found.shape)


@dataclass(frozen=True)
class Coefficients:
    scaling: Scaling
    weights: Floats32  # by feature and class; the last row is the bias
    penalty: float

    @property
    def details(self) -> dict[str, Any]:
        return {"penalty": self.penalty}

    def logits(self, inputs: Any) -> Floats:
        return _logits(self.scaling(inputs), self.weights)

    @staticmethod
    def inputs_of(columns: Expanding) -> Any:
        return columns.matrix

    def contributions(self, columns: Expanding) -> Floats:
        """The terms of the logits, by row, column and class. A last column is the bias."""
        features, start, parts = self.scaling(columns.matrix), 0, []
        for column, values in zip(columns.columns, columns.values, strict=True):
            if isinstance(column, Text):
                own = slice(features.shape[1] - len(self.scaling.terms), features.shape[1])
            else:
                is_counted = isinstance(column, Categories) and sparse.issparse(features)
                width = len(column.categories) if is_counted else column.features(values[:1]).size  # type: ignore[union-attr]
                own = slice(start, start := start + width)
            parts.append(features[:, own] @ self.weights[own])
        return np.stack([*parts, np.tile(self.weights[-1], (len(columns), 1))], 1).astype(float)

    def shares_of_first(self, counts: Any) -> Floats:
        """Each row's part of the first row's logits, by its share of that row's term counts."""
        counts = sparse.csr_array(counts)
        whole = self.scaling.tf_idf(counts[:1])
        held = columns_at(counts, self.scaling.terms[whole.indices]).astype(float)
        weights = self.weights[:-1][len(self.weights) - 1 - whole.shape[1] + whole.indices]
        return held @ (weights * (whole.data / held[:1].toarray()[0])[:, None])

    def save(self, folder: Path) -> None:
        own = {"weights": self.weights, "penalty": np.array([self.penalty])}
        (folder / _FILE).write_bytes(save(vars(self.scaling) | own))


@dataclass(frozen=True)
class Linear(WholeSet):
    """Numbers are encoded as for a network, so in a large table each gets a curve of its own."""

    penalty: float | None = None  # by default, it is chosen on a check

    @staticmethod
    def prepared(rows: Split) -> Split:
        columns = rows.columns
        return rows if columns is None else replace(rows, source=columns.matrix)

    @staticmethod
    def load(file: Callable[[str], Path]) -> Coefficients:
        arrays: dict[str, Any] = load_file(file(_FILE))
        weights, penalty = arrays.pop("weights"), arrays.pop("penalty").item()
        return Coefficients(Scaling(**arrays), weights, penalty)

    def chosen(self, examples: Examples, check: Check) -> Coefficients:
        scaling, rows = Scaling.fit(examples.inputs), len(examples.rows)
        values = examples.inputs.size / rows * examples.classes  # if sparse, only stored values
        most = max(_FEWEST_SEARCHED_ROWS, int(_MOST_SEARCHED / max(values, 1)))
        if rows <= most:
            return self._searched(examples, scaling, check)
        sample = examples.take(probe_rows(rows, self.seed, most))
        found = self._searched(sample, scaling, check)
        solver = RidgeSolver.of(scaling(examples.inputs))
        return replace(found, weights=_solved(solver, examples, found.penalty, found.weights))

    def _searched(self, examples: Examples, scaling: Scaling, check: Check) -> Coefficients:
        """Try ever weaker penalties, with warm starts, until the check's loss stops improving."""
        solver, checked = RidgeSolver.of(scaling(examples.inputs)), scaling(check.examples.inputs)
        labels = examples.soft_labels.clip(0)
        entropy, of_shares = entr(labels).sum(axis=1).mean(), entr(labels.mean(axis=0)).sum()
        least_gain = _LEAST_GAIN_ON_SOFT_LABELS * min(entropy, of_shares - entropy)
        best, lowest, gained, weights = None, np.inf, 0.0, None
        for penalty in [self.penalty] if self.penalty else _PENALTIES.tolist():
            weights = _solved(solver, examples, penalty, weights)
            loss = check.loss(_logits(checked, weights))
            # Under a strong penalty the gains are small, but growing. That is no reason to stop.
            if best and lowest - loss < np.clip(gained, 0, least_gain):
                break
            gained = lowest - loss if best else 0
            best, lowest = Coefficients(scaling, weights, penalty), loss
        assert best
        return best

    def fitted(self, examples: Examples, details: dict[str, Any]) -> Coefficients:
        scaling = Scaling.fit(examples.inputs)
        penalty = details.get("penalty") or self.penalty or _UNCHECKED_PENALTY
        solver = RidgeSolver.of(scaling(examples.inputs))
        return Coefficients(scaling, _solved(solver, examples, penalty), penalty)


def _solved(solver: RidgeSolver, examples: Examples, penalty: float, start: Any = None) -> Any:
    each = examples.weights[:, None].astype(np.float32)
    wanted = each * examples.soft_labels.astype(np.float32)

    def loss(logits: Any) -> tuple[float, Any]:
        fitted = log_softmax(logits, axis=1)
        return -np.sum(wanted * fitted, dtype=float), each * np.exp(fitted) - wanted

    width = len(solver.squares) if solver.axes is None else solver.axes.shape[0]
    zeros = np.zeros((width + 1, examples.classes), np.float32)
    return solver.solved(loss, penalty, zeros if start is None else start)


def _logits(features: Any, weights: Any) -> Floats:
    return (features @ weights[:-1].astype(np.float32, copy=False)).astype(float) + weights[-1]


def columns_at(counts: Any, terms: Integers) -> Any:
    """The columns of these sorted terms. Indexing would allocate a number for every hash."""
    codes, hashes = pd.factorize(counts.indices)
    columns = terms.searchsorted(hashes).astype(np.int32)
    is_known = (terms.searchsorted(hashes, "right") > columns)[codes]
    starts = np.append(0, is_known.cumsum())[counts.indptr]
    entries = counts.data[is_known], columns[codes[is_known]], starts.astype(np.int32)
    return sparse.csr_array(entries, (counts.shape[0], len(terms)))
