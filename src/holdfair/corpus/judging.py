"""What is learnt from the holdout and a sample, and the second look that judges every text."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from holdfair.corpus import clusters
from holdfair.corpus.census import Census
from holdfair.corpus.preference import Preference
from holdfair.corpus.quality_filter import Screen, cells_of
from holdfair.corpus.records import Block
from holdfair.corpus.records.fields import Fields, Group
from holdfair.corpus.scorers import Learner, Scorer
from holdfair.corpus.scorers.dsir import FEWEST_WORDS, Dsir
from holdfair.corpus.texts import Arrays, Floats, Ints, Texts

_MOST_PROFILES = 10_000


@dataclass(frozen=True)
class Scoring:
    """A score comes from the `published` method, or else is the repair's log weight.

    A `tilt` is what the holdout's preference adds to that weight.
    """

    fields: Fields
    codes: dict[Group, int]
    screen: Screen
    published: Scorer | None
    preference: Preference | None

    def __call__(self, block: Block) -> Arrays:
        texts, names, _ = self.fields.read(block)
        groups = np.array([self.codes.get(name, 0) for name in names], np.int64)
        found, is_scored = self.screen.of(texts, groups), texts.lengths > 0
        found["tilt"] = np.zeros_like(found["score"])
        if self.published:
            found["score"][is_scored] = _as_published(self.published, texts.take(is_scored))
        elif self.preference:
            is_scored &= found["doubt"] < 1
            cells = cells_of(groups, found["cluster"])[is_scored]
            found["tilt"][is_scored] = self.preference.log_weights(texts.take(is_scored), cells)
        return found


def _as_published(scorer: Scorer, texts: Texts) -> Floats:
    if not isinstance(scorer, Dsir):
        return scorer.scores(texts)
    weights, words = scorer.weights_and_words(texts)
    return np.where(words >= FEWEST_WORDS, weights, -np.inf)


def fit_scoring(
    train: Census, holdout: Census, learner: Learner | None, repairs: bool, seed: int
) -> tuple[Scoring, Floats]:
    """Also the holdout's rows in each of the corpus's named groups, or else in each cluster."""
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
    with ThreadPoolExecutor(1) as beside:  # a published scorer owes the screen nothing
        screening = beside.submit(Screen.fit, sample, groups, trusted, own_groups, rng)
        if learner and not repairs:
            published = learner(trusted, train.sample(scorers_rng)[1])
    screen, sound, members = screening.result()
    trusted_clusters = clusters.nearest_to(trusted, screen.centres)
    if learner and repairs:
        _, firsts = np.unique(sample.digests[sound], return_index=True)
        new = np.sort(firsts[~np.isin(sample.digests[sound[firsts]], trusted.digests)])
        cells = cells_of(groups[sound], members)[new]
        trusted_cells = cells_of(trusted_groups, trusted_clusters)
        preference = Preference.fit(learner, trusted, trusted_cells, sample.take(sound[new]), cells)

    if train.fields.groups:
        counts = np.bincount(trusted_groups[trusted_groups >= 0], minlength=len(train.attributes))
    else:
        counts = np.bincount(trusted_clusters, minlength=len(screen.centres))
    scoring = Scoring(train.fields, train.codes, screen, published, preference)
    return scoring, counts * holdout.has_text.sum() / len(trusted)


def _nearest_groups(trusted: Texts, sample: Texts, groups: Ints) -> Ints:
    """For a holdout without the group field."""
    some = np.arange(min(len(sample), _MOST_PROFILES))
    sampled, members = np.unique(groups[some], return_inverse=True)
    centres = clusters.centres_of(clusters.profiles_of(sample.take(some)), members, len(sampled))
    return sampled[clusters.nearest_to(trusted, centres)]
