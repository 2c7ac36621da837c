"""Which texts look like junk, judged in a way that needs no trusted text in their language."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from holdfair.corpus import clusters, duplicates
from holdfair.corpus.characters import Characters, gathered
from holdfair.corpus.layouts import LAYOUTS, PROSE, TABLE, layouts_of
from holdfair.corpus.quality_signals import Limits, Norm, SignalModel, pooled
from holdfair.corpus.scorers.ngram import NgramModel
from holdfair.corpus.texts import Arrays, Floats, Ints, Texts, prompt_digests

SIGNALS = "letter_order", "symbols", "boilerplate", "repeats", "spelling", "word_order"
REASONS = *SIGNALS, "copy", "overlap"
DUPLICATE, OVERLAP = REASONS.index("copy"), REASONS.index("overlap")
_FEWEST_ROWS = 12  # for a cell to have a norm of its own


@dataclass(frozen=True)
class QualityFilter:
    """Limits and norms for each cell, which is the rows of one named group in one cluster."""

    signals: SignalModel
    centres: Floats
    model: NgramModel
    usual: dict[tuple[int, int], tuple[Limits, Norm]]  # by group and cluster, where -1 is any

    @classmethod
    def fit(
        cls,
        sample: Texts,
        groups: Ints,
        holdout: Texts,
        trusted_groups: Ints,
        rng: np.random.Generator,
    ) -> tuple[Self, Ints, Ints]:
        """The holdout sets the limits, and the sampled rows within them set each cell's norm.

        Returns the filter, the sampled rows that pass it, and their clusters.
        """
        signals = SignalModel.fit(sample)
        trusted = gathered(holdout, lambda fold, _, characters: signals.of(characters, fold))
        limits = Limits.fit(trusted, trusted_groups)
        found = gathered(sample, lambda fold, _, characters: signals.of(characters, fold))
        rows, centres = _rows_to_fit(sample, found, limits, rng)
        fitted, groups = sample.take(rows), groups[rows]
        model = NgramModel.fit(fitted, cross_fit=True)
        found = _taken(found, rows)
        found |= gathered(
            fitted, lambda fold, _, each: _cluster_and_loss(each, fold, centres, model)
        )
        cells = {
            cell: _taken(found, held) for cell, held in _cells(groups, found["cluster"]).items()
        }
        usual = {cell: (limits.widened(held), Norm.fit(held)) for cell, held in cells.items()}
        made = cls(signals, centres, model, usual)
        is_passing = made._judged(found, groups, np.full(len(rows), PROSE, np.int8))["doubt"] < 1
        return made, rows[is_passing], found["cluster"][is_passing]

    @property
    def cluster_names(self) -> list[str]:
        """Each layout is a cluster too, after those that were found."""
        return [*(f"cluster {number + 1}" for number in range(len(self.centres))), *LAYOUTS]

    def clusters_of(self, texts: Texts) -> Ints:
        return self._clusters(clusters.nearest_to(texts, self.centres), layouts_of(texts))

    def of(self, texts: Texts, groups: Ints) -> Arrays:
        """Each row's `cluster`, `doubt`, `reason` and `score`, and the keys of its duplicates."""
        if not len(texts):  # a block of blank lines
            return {
                name: one[:0] for name, one in self.of(Texts.of([""]), np.zeros(1, int)).items()
            }
        prompts, layouts = prompt_digests(texts.chats), layouts_of(texts)

        def judged(fold: int, rows: Ints, characters: Characters) -> Arrays:
            signals = self.signals.of(characters, fold)
            signals |= _cluster_and_loss(characters, fold, self.centres, self.model)
            keys = duplicates.keys(characters, texts.digests[rows], prompts[rows])
            return self._judged(signals, groups[rows], layouts[rows]) | keys

        return gathered(texts, judged)

    def _judged(self, signals: Arrays, groups: Ints, layouts: NDArray[np.int8]) -> Arrays:
        known, cells = self.usual, zip(groups.tolist(), signals["cluster"].tolist(), strict=True)
        by_row = [known.get(cell) or known.get((-1, cell[1])) or known[-1, -1] for cell in cells]
        limits, norms = (np.array(each).T for each in zip(*by_row, strict=True))
        by_name = Limits(*limits).doubts(signals) | Norm(*norms).doubts(signals)
        doubts = np.array([by_name[name] for name in SIGNALS], np.float32)
        is_prose = layouts == PROSE
        # Of these signals, only letter order suits a layout, and a table's cells need not be words.
        doubts[0] *= layouts != TABLE
        doubts[1:] *= is_prose
        return {
            "cluster": self._clusters(signals["cluster"], layouts),
            "score": Norm(*norms).log_weights(signals).astype(np.float32) * is_prose,
            "doubt": doubts.max(axis=0),
            # Report the first failing signal, since junk of any kind also fails on spelling.
            "reason": (doubts >= 1).argmax(axis=0).astype(np.int8),
        }

    def _clusters(self, nearest: NDArray[Any], layouts: NDArray[np.int8]) -> NDArray[Any]:
        return np.where(layouts == PROSE, nearest, len(self.centres) + layouts)


def cells_of(groups: NDArray[Any], members: NDArray[Any]) -> NDArray[Any]:
    """One number for each pair of a group and a cluster."""
    return groups.astype(np.int32) << 7 | members


def _rows_to_fit(
    sample: Texts, signals: Arrays, limits: Limits, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """The rows to learn from, and their clusters' centres.

    Junk that is too short to fail alone forms clusters, which fail when their rows are pooled.
    """
    is_within = limits.allow(signals) & (layouts_of(sample) == PROSE)
    rows = np.flatnonzero(is_within | ~is_within.any())
    centres = clusters.find_centres(sample.take(rows), rng)
    members = clusters.nearest_to(sample.take(rows), centres)
    is_real = limits.allow(pooled(_taken(signals, rows), members, len(centres)))
    return (rows[is_real[members]], centres[is_real]) if is_real[members].any() else (rows, centres)


def _taken(arrays: Arrays, rows: Ints) -> Arrays:
    return {name: values[rows] for name, values in arrays.items()}


def _cluster_and_loss(
    characters: Characters, fold: int, centres: Floats, model: NgramModel
) -> Arrays:
    return {
        "cluster": clusters.nearest(clusters.profiles(characters), centres).astype(np.int8),
        "loss": model.losses(characters, fold).clip(min=0.01),
        "length": characters.lengths,
    }


def _cells(groups: Ints, members: Ints) -> dict[tuple[int, int], Ints]:
    rows: dict[tuple[int, int], list[int]] = {}
    for row, (group, cluster) in enumerate(zip(groups.tolist(), members.tolist(), strict=True)):
        for cell in (group, cluster), (-1, cluster), (-1, -1):
            rows.setdefault(cell, []).append(row)
    fewest = {True: clusters.FEWEST_ROWS, False: _FEWEST_ROWS}
    return {
        cell: np.array(held)
        for cell, held in rows.items()
        if len(held) >= fewest[cell[0] < 0] or cell == (-1, -1)
    }
