"""The second pass, which scores every row by what the holdout and a sample have taught."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Protocol, Self

import numpy as np

from holdfair.corpus import clusters
from holdfair.corpus.census import Census
from holdfair.corpus.fields import Fields, Group
from holdfair.corpus.overlap import EvaluationSet
from holdfair.corpus.quality_filter import OVERLAP, QualityFilter, cells_of
from holdfair.corpus.reading import Block
from holdfair.corpus.scorers.dsir import FEWEST_WORDS, Dsir, fit_dsir
from holdfair.corpus.scorers.ngram import fit_ngrams
from holdfair.corpus.texts import Arrays, Floats, Ints, Texts

FEWEST_ROWS = 30  # of a cell, in the holdout and in the sample
_CHECKED = 1 / 3
_STEEPEST = 5
_MOST_PROFILES = 10_000


class Scorer(Protocol):
    @property
    def is_log_weight(self) -> bool:
        """True for a sum over the text, used for sampling; false for a mean, used for ranking."""

    def scores(self, texts: Texts) -> Floats:
        """Higher for a text that is more like the holdout."""


Learner = Callable[[Texts, Texts], Scorer]  # from the holdout and a sample of the corpus
COUNTING: dict[str, Learner] = {"ngram": fit_ngrams, "dsir": fit_dsir}


def learner_named(name: str, seed: int) -> Learner:
    if name in COUNTING:
        return COUNTING[name]
    from holdfair.corpus.scorers.language_model import fit_language_model, load

    return partial(fit_language_model, *load(name), seed)


@dataclass(frozen=True)
class Preference:
    """Sampling weights under which the kept rows' scores are spread like the holdout's.

    Taking the top scores would leave one topic. So scores are standardised in each cell that the
    holdout covers, and scaled by how far trusted rows outscore the rest.
    """

    scorer: Scorer
    scales: dict[int, tuple[float, float]]  # by cell: the mean and the deviation of passing rows
    shift: float  # of trusted rows, in those deviations
    slope: float

    @classmethod
    def fit(
        cls, learner: Learner, holdout: Texts, trusted_cells: Ints, passing: Texts, cells: Ints
    ) -> Self | None:
        """None if no cell has enough rows, or the holdout does not clearly outscore the sample."""
        covered = [
            cell
            for cell, count in zip(*np.unique(trusted_cells, return_counts=True), strict=True)
            if min(count, np.sum(cells == cell)) >= FEWEST_ROWS
        ]
        if not covered:
            return None
        # Neighbouring rows often share a document, so the split is not at random.
        taught, checked = _split(trusted_cells, covered, 1 - _CHECKED, most=len(holdout))
        contrasted, usual = _split(cells, covered, 1 / 2, most=500)
        scorer = learner(holdout.take(taught), passing.take(np.sort(contrasted)))
        scores = _per_character(scorer, passing.take(usual))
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
        """Capped a little above the typical trusted row, so that outliers cannot win."""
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


@dataclass(frozen=True)
class Scoring:
    """The second pass's work on one block.

    A row's `score` is the `published` method's, or else the filter's log weight. Its `tilt` is
    what the holdout's preference adds to that weight.
    """

    fields: Fields
    codes: dict[Group, int]
    quality_filter: QualityFilter
    published: Scorer | None
    preference: Preference | None
    excluded: EvaluationSet | None = None

    def __call__(self, block: Block) -> Arrays:
        texts, names, _ = self.fields.read(block)
        groups = np.array([self.codes.get(name, 0) for name in names], np.int64)
        found, is_scored = self.quality_filter.of(texts, groups), texts.lengths > 0
        found["tilt"] = np.zeros_like(found["score"])
        if self.published:
            found["score"][is_scored] = _as_published(self.published, texts.take(is_scored))
        elif self.preference:
            is_scored &= found["doubt"] < 1
            cells = cells_of(groups, found["cluster"])[is_scored]
            found["tilt"][is_scored] = self.preference.log_weights(texts.take(is_scored), cells)
        if self.excluded:
            overlaps = self.excluded.overlaps(texts.whole())
            found["doubt"][overlaps], found["reason"][overlaps] = np.inf, OVERLAP
        return found


def _as_published(scorer: Scorer, texts: Texts) -> Floats:
    if not isinstance(scorer, Dsir):
        return scorer.scores(texts)
    weights, words = scorer.weights_and_words(texts)
    return np.where(words >= FEWEST_WORDS, weights, -np.inf)


def fit_scoring(
    train: Census, holdout: Census, learner: Learner | None, repairs: bool, seed: int
) -> tuple[Scoring, Floats]:
    """The scoring, and the number of holdout rows in each named group, or else each cluster."""
    rng, scorers_rng = np.random.default_rng(seed).spawn(2)
    trusted_rows, trusted = holdout.sample(rng)
    trusted, trusted_rows = trusted.take(np.argsort(trusted_rows)), np.sort(trusted_rows)
    rows, sample = train.wide_sample(rng)
    groups = train.groups[rows].astype(np.int64)
    if holdout.present.issuperset(train.fields.groups):
        own_groups = holdout.groups[trusted_rows].astype(np.int64)
        trusted_groups = train.attributes.index.get_indexer(holdout.attributes.index)[own_groups]
    else:
        own_groups = trusted_groups = _nearest_groups(trusted, sample, groups)

    published = preference = None
    with ThreadPoolExecutor(1) as beside:  # a published scorer does not need the filter
        fitting = beside.submit(QualityFilter.fit, sample, groups, trusted, own_groups, rng)
        if learner and not repairs:
            published = learner(trusted, train.sample(scorers_rng)[1])
    quality_filter, passing, members = fitting.result()
    trusted_clusters = quality_filter.clusters_of(trusted)
    if learner and repairs:
        _, firsts = np.unique(sample.digests[passing], return_index=True)
        new = np.sort(firsts[~np.isin(sample.digests[passing[firsts]], trusted.digests)])
        cells = cells_of(groups[passing], members)[new]
        trusted_cells = cells_of(trusted_groups, trusted_clusters)
        preference = Preference.fit(
            learner, trusted, trusted_cells, sample.take(passing[new]), cells
        )

    if train.fields.groups:
        counts = np.bincount(trusted_groups[trusted_groups >= 0], minlength=len(train.attributes))
    else:
        counts = np.bincount(trusted_clusters, minlength=len(quality_filter.cluster_names))
    scoring = Scoring(train.fields, train.codes, quality_filter, published, preference)
    return scoring, counts * holdout.has_text.sum() / len(trusted)


def _nearest_groups(trusted: Texts, sample: Texts, groups: Ints) -> Ints:
    """The group that each trusted text is most like, for a holdout without the group field."""
    some = np.arange(min(len(sample), _MOST_PROFILES))
    sampled, members = np.unique(groups[some], return_inverse=True)
    centres = clusters.centres_of(clusters.profiles_of(sample.take(some)), members, len(sampled))
    return sampled[clusters.nearest_to(trusted, centres)]
