"""Expanding a recipe into jobs. Within a seed, arms differ only in what the arm names."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.attributes import groups_of, joined
from holdfair.core.composition import Composition
from holdfair.core.fingerprint import fingerprint
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.data.draws import draw_holdout, halves, largest_draw, shuffled, with_label_noise
from holdfair.data.encoding import Encoding
from holdfair.data.targets import stated_target
from holdfair.guides import guide_named
from holdfair.jobs.inputs import warn_of_unused
from holdfair.jobs.job import Job
from holdfair.results.recipe import REPAIRED, Data, Experiment, Proportions, Recipe, Variant
from holdfair.results.study import Arm, Trial
from holdfair.study.sources import Source


def plan(recipe: Recipe, read: Callable[[Data], Source]) -> tuple[dict[Trial, Job], dict[str, str]]:
    """The jobs, and the fingerprints of the data that they are drawn from.

    Jobs come seed by seed, so that a study that is stopped early has whole seeds to compare.
    """
    jobs, fingerprints = {}, {}
    shared = cache(lambda: read(recipe.data))
    for name, experiment in recipe.experiments.items():
        data = experiment.data or recipe.data
        source = read(experiment.data) if experiment.data else shared()
        whole = _whole_data(recipe, experiment, source)
        fingerprints[name] = fingerprint(whole.identity.fingerprints)
        entities = source.pool.column(data.entity) if data.entity else None
        for seed in recipe.seeds:
            for arm, job in _arms(recipe, name, whole, entities, seed):
                jobs[Trial(arm, seed, fingerprint(plain(job.identity)))] = job
    warn_of_unused(recipe.settings, (job.settings for job in jobs.values()))
    in_order = sorted(jobs, key=lambda trial: recipe.seeds.index(trial.seed))
    return {trial: jobs[trial] for trial in in_order}, fingerprints


def _whole_data(recipe: Recipe, experiment: Experiment, source: Source) -> Job:
    """A job on the whole pool, for each arm to take its rows from."""
    data, pool = experiment.data or recipe.data, source.pool
    given = recipe.settings | experiment.settings | {"guide": "uniform"}
    settings = Settings.resolve(given, images=pool.pictures is not None)
    encoding = Encoding.fit(pool, experiment.label, data.groups, settings)
    whole, tested = encoding.apply(pool, data.groups), encoding.apply(source.test, data.groups)
    held = encoding.apply(source.holdout_pool, data.groups) if source.holdout_pool else None
    if data.test_rows:
        tested = tested.take(np.sort(shuffled(len(tested), 0, _strata(tested))[: data.test_rows]))
    target = stated_target(experiment.target, whole.groups[[experiment.skew]])
    job = Job(settings, encoding, whole, held, tested, experiment.positive, target)
    return replace(job, pool=whole) if settings.generates else job.as_model_reads()


def _arms(
    recipe: Recipe, name: str, whole: Job, entities: Any, seed: int
) -> Iterator[tuple[Arm, Job]]:
    experiment, pool = recipe.experiments[name], whole.train
    data = experiment.data or recipe.data
    train_pool, holdout_pool = pool, whole.holdout
    if holdout_pool is None:
        train_pool, holdout_pool = map(pool.take, halves(len(pool), seed, _strata(pool), entities))
    skew = _Skew(experiment, _ranking(experiment, pool, seed), seed)
    size = data.holdout_rows, experiment.even_classes
    holdouts = {k: skew.draw(holdout_pool, each, *size) for k, each in experiment.holdout.items()}
    holdouts = {key: _as_guides_see(split, experiment) for key, split in holdouts.items()}
    variants = [("", Variant(guide)) for guide in experiment.guides]
    if experiment.repaired:
        readers = (guide for guide in experiment.guides if guide_named(guide).reads_holdout)
        variants += [(REPAIRED, Variant(guide, {"repair": "auto"})) for guide in readers]
    for train_name, composition in experiment.train.items():
        rows = min(skew.most(train_pool, composition), data.train_rows or len(train_pool))
        train = with_label_noise(skew.draw(train_pool, composition, rows), data.label_noise, seed)
        train = _as_guides_see(train, experiment)
        for variant_name, variant in [*variants, *experiment.variants.items()]:
            own = experiment.tuned.get(variant.guide, {}) | variant.settings
            given = plain(whole.settings) | own | {"guide": variant.guide, "seed": seed}
            settings = Settings.resolve(given, images=False)
            reads_holdout = guide_named(variant.guide).reads_holdout
            for key in variant.holdouts or holdouts if reads_holdout else [None]:
                holdout = None if key is None else holdouts[key]
                arm = Arm(name, train_name, key, variant.guide, variant_name)
                yield arm, replace(whole, settings=settings, train=train, holdout=holdout)


def _as_guides_see(split: Split, experiment: Experiment) -> Split:
    """With the skewed attribute alone. If that is the label, it is as noisy as the label is."""
    groups = split.groups[[experiment.skew]]
    if experiment.skew == experiment.label:
        groups[experiment.skew] = pd.Categorical.from_codes(split.labels, split.classes)
    return replace(split, groups=groups)


@dataclass(frozen=True)
class _Skew:
    experiment: Experiment
    ranking: list[list[str]]
    seed: int

    def composition(self, pool: Split, composition: Proportions) -> Composition:
        if composition == "pool":
            return Composition(pool.groups[self.experiment.skew].value_counts(sort=False).to_dict())
        if isinstance(composition, dict):
            return Composition(composition)
        families = (Composition.geometric(groups, composition).shares for groups in self.ranking)
        return Composition({group: share for family in families for group, share in family.items()})

    def most(self, pool: Split, composition: Proportions) -> int:
        groups, wanted = pool.groups[self.experiment.skew], self.composition(pool, composition)
        return max(1, largest_draw(groups, wanted))  # so that the draw names a missing group

    def draw(
        self, pool: Split, composition: Proportions, rows: int, even_classes: bool = False
    ) -> Split:
        groups = pool.groups[self.experiment.skew]
        shares = self.composition(pool, composition).amounts
        if even_classes:
            groups = pd.DataFrame({"group": groups, "class": np.array(pool.classes)[pool.labels]})
            shares = {joined([g, name]): shares[g] for g in shares for name in pool.classes}
        return pool.take(draw_holdout(groups, shares, rows, seed=self.seed, stratify=_strata(pool)))


def _ranking(experiment: Experiment, pool: Split, seed: int) -> list[list[str]]:
    """Groups from common to rare, in one list for each value of `within`. It varies by seed."""
    groups = pool.groups[experiment.skew]
    families = pool.groups[experiment.within] if experiment.within else np.zeros(len(pool))
    rng = np.random.default_rng([seed, 1])
    return [rng.permutation(sorted(set(family))).tolist() for _, family in groups.groupby(families)]


def _strata(split: Split) -> pd.Categorical:
    labels = {} if split.labels is None else {"": split.labels}
    return groups_of(split.groups.assign(**labels))
