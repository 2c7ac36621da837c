"""How far the holdout prefers some sound texts to others, in the cells that it can speak for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from holdfair.corpus.scorers import Learner, Scorer
from holdfair.corpus.texts import Floats, Ints, Texts

FEWEST_ROWS = 30  # of a cell, in the holdout and in the sample
_CHECKED = 1 / 3
_STEEPEST = 5


@dataclass(frozen=True)
class Preference:
    """Scores are standardised in each cell, and weighed by how far trusted rows outscore the rest.

    A raw score is far too sure of itself, and taking the top ones leaves one topic. With these
    weights the kept rows' scores are spread like the holdout's.
    """

    scorer: Scorer
    scales: dict[int, tuple[float, float]]  # by cell: the mean and the deviation of sound rows
    shift: float  # of trusted rows, in those deviations
    slope: float

    @classmethod
    def fit(
        cls, learner: Learner, holdout: Texts, trusted_cells: Ints, sound: Texts, cells: Ints
    ) -> Self | None:
        """None if the holdout is no likelier to hold one sound text than another."""
        covered = [
            cell
            for cell, count in zip(*np.unique(trusted_cells, return_counts=True), strict=True)
            if min(count, np.sum(cells == cell)) >= FEWEST_ROWS
        ]
        if not covered:
            return None
        # Neighbouring rows often share a document, so the checked ones are a stretch.
        taught, checked = _split(trusted_cells, covered, 1 - _CHECKED, most=len(holdout))
        contrasted, usual = _split(cells, covered, 1 / 2, most=500)
        scorer = learner(holdout.take(taught), sound.take(np.sort(contrasted)))
        scores = _per_character(scorer, sound.take(usual))
        by_cell = {int(cell): scores[cells[usual] == cell] for cell in covered}
        scales = {cell: (float(s.mean()), float(s.std()) + 1e-6) for cell, s in by_cell.items()}
        trusted = cls(scorer, scales, 0, 0)._standard(holdout.take(checked), trusted_cells[checked])
        error = np.sqrt(trusted.var() / len(checked) + 1 / len(usual))
        shift = float(trusted.mean())
        if shift <= 3 * error:
            return None
        slope = (shift - 2 * error) / min(trusted.var(), 1)
        return cls(scorer, scales, shift, min(float(slope), _STEEPEST))

    def log_weights(self, texts: Texts, cells: Ints) -> Floats:
        """To outscore the typical trusted row earns nothing more, so oddities cannot win."""
        weights, is_covered = np.zeros(len(texts), np.float32), np.isin(cells, list(self.scales))
        if is_covered.any():
            scores = self._standard(texts.take(is_covered), cells[is_covered])
            weights[is_covered] = self.slope * scores.clip(max=self.shift + 1)
        return weights

    def _standard(self, texts: Texts, cells: Ints) -> Floats:
        mean, deviation = np.array([self.scales[cell] for cell in cells.tolist()]).T
        return (_per_character(self.scorer, texts) - mean) / deviation


def _per_character(scorer: Scorer, texts: Texts) -> Floats:
    scores = scorer.scores(texts)
    return scores / [len(text) for text in texts.whole()] if scorer.is_log_weight else scores


def _split(cells: Ints, covered: list[int], share: float, most: int) -> tuple[Ints, Ints]:
    """Each cell's first rows, and at most so many of the rest."""
    rows = [np.flatnonzero(cells == cell) for cell in covered]
    cuts = [np.split(each, [int(share * len(each))]) for each in rows]
    return np.concatenate([a for a, _ in cuts]), np.concatenate([b[:most] for _, b in cuts])
