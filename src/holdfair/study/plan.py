"""Reading a recipe's data, and expanding it into jobs.

Within a seed, arms differ only in what the recipe varies.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from holdfair.commands.inputs import warn_of_unused
from holdfair.core.attributes import groups_of, joined
from holdfair.core.draws import (
    Composition,
    draw_holdout,
    halves,
    largest_draw,
    shuffled,
    with_label_noise,
)
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.fingerprint import fingerprint
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.core.values import as_categories, as_text
from holdfair.guided.guides import guide_named
from holdfair.guided.job import Job, guide_of, require_trainable
from holdfair.io.datasets import download_cifar, read_digits, stamped
from holdfair.io.layout import Layout
from holdfair.io.reading import read_rows
from holdfair.io.rows import Role, Rows
from holdfair.io.sets import split_rows
from holdfair.io.targets import stated_target
from holdfair.metrics.estimates import Integers
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.study.grid import Arm, Trial
from holdfair.study.recipe import (
    REPAIRED,
    Data,
    Experiment,
    GivenLabels,
    Proportions,
    Recipe,
    Variant,
)


@dataclass(frozen=True)
class Source:
    pool: Rows
    test: Rows
    holdout_pool: Rows | None = None
    place: Path | None = None


def read_source(data: Data, place: Path | None) -> Source:
    if data.source == "stamped-digits":
        pool, test = map(stamped, read_digits())
        return Source(pool, test)
    if data.source == "digits":
        return Source(*read_digits())
    if place is None and data.source == "cifar100":
        place = download_cifar()
    if place is None:
        raise HoldfairError(
            "The recipe reads your own copy of its data. "
            f"Name the folder with --data. {data.credit}".strip()
        )

    # A recipe's other columns are often sources of labels, so its text is the only input.
    inputs = data.inputs or ((data.text,) if data.text else ())
    layout = Layout(data.columns, inputs, (), bool(data.group_inputs), data.text)
    layout = replace(layout, entity=data.entity)

    def read(name: str, role: Role) -> Rows:
        rows = read_rows(place / name, role, layout=layout).in_memory()
        for column, names in data.rename.items():
            renamed = replace(rows, layout=Layout(rename=names)).grouping(column)
            rows = replace(rows, table=rows.table.assign(**{rows.find(column): renamed}))
        return _only(rows, data.only) if data.only else rows

    pool = read(data.train, "train")
    if data.test_share:
        pool, test = split_rows(pool, [data.test_share], data.groups, seed=0).values()
    else:
        test = read(data.test, "test")
    if data.pool_rows:
        pool = pool.take(np.arange(min(len(pool), data.pool_rows)))
    if pool.table.equals(test.table):
        raise HoldfairError(
            f"{place} gives the same rows for training and for testing. "
            "Give --data a folder that holds both splits."
        )
    held = None if data.holdout is None else read(data.holdout, "holdout")
    return Source(pool, test, held, place)


def _only(rows: Rows, wanted: Mapping[str, Sequence[str]]) -> Rows:
    is_kept = np.ones(len(rows), bool)
    for column, values in wanted.items():
        found = as_categories(rows.grouping(column))
        for value in set(values).difference(found.categories):
            raise HoldfairError(
                f"data.only names {value!r}, which {column!r} of {rows.origin} lacks. "
                f"{suggestion(value, found.categories)}"
            )
        is_kept &= found.isin(values)
    return rows.take(np.flatnonzero(is_kept))


def plan(
    recipe: Recipe,
    read: Callable[[Data], Source],
    begun_with: Mapping[str, EncoderRecipe] | None = None,
) -> tuple[dict[Trial, Job], dict[str, str]]:
    """The jobs, and the fingerprints of the data that they are drawn from.

    Jobs come seed by seed, so that a study that is stopped early has whole seeds to compare.
    `begun_with` has a resumed study's encoder recipes, by experiment, which are reused.
    """
    jobs, fingerprints = {}, {}
    shared = cache(lambda: read(recipe.data))
    for name, experiment in recipe.experiments.items():
        data = experiment.data or recipe.data
        source = read(experiment.data) if experiment.data else shared()
        whole = _whole_data(recipe, experiment, source)
        if whole.encoder:
            kept = None if begun_with is None else begun_with.get(name, EncoderRecipe())
            whole = replace(whole, encoder_recipe=kept or whole.own_recipe()).as_model_reads()
        fingerprints[name] = fingerprint(whole.identity.fingerprints)
        entities = source.pool.column(data.entity) if data.entity else None
        labels = {
            key: given_labels(each, source, whole.train, experiment.skew)
            for key, each in (experiment.labels or {}).items()
        }
        for seed in recipe.seeds:
            for arm, job in _arms(recipe, name, whole, entities, labels, seed):
                jobs[Trial(arm, seed, fingerprint(job.identity.stored()))] = job
    warn_of_unused(recipe.settings, (job.settings for job in jobs.values()))
    in_order = sorted(jobs, key=lambda trial: recipe.seeds.index(trial.seed))
    return {trial: jobs[trial] for trial in in_order}, fingerprints


def _whole_data(recipe: Recipe, experiment: Experiment, source: Source) -> Job:
    """A job on the whole pool, for each arm to take its rows from."""
    data, pool = experiment.data or recipe.data, source.pool
    given = recipe.settings | experiment.settings | {"guide": "uniform"}
    settings = Settings.resolve(given, images=pool.pictures is not None)
    encoding = Encoding.fit(pool, experiment.label, data.groups, settings)
    encoded = partial(encoding.apply, groups=data.groups, form=settings.input_form)
    whole, tested = encoded(pool), encoded(source.test)
    held = encoded(source.holdout_pool) if source.holdout_pool else None
    if data.test_rows:
        tested = tested.take(np.sort(shuffled(len(tested), 0, strata_of(tested))[: data.test_rows]))
    target = stated_target(experiment.target, whole.groups[[experiment.skew]])
    job = Job(settings, encoding, whole, held, tested, experiment.positive, target)
    return replace(job, pool=whole) if settings.generates else job


def _arms(
    recipe: Recipe, name: str, whole: Job, entities: Any, labels: dict[str, Any], seed: int
) -> Iterator[tuple[Arm, Job]]:
    experiment, pool = recipe.experiments[name], whole.train
    data = experiment.data or recipe.data
    train_pool, holdout_pool = pool, whole.holdout
    if holdout_pool is None:
        sides = halves(len(pool), seed, strata_of(pool), entities)
        train_pool, holdout_pool = map(pool.take, sides)
    skew = Skew.of(experiment, pool, seed)
    sizes = dict.fromkeys(experiment.holdout, data.holdout_rows) | (experiment.holdout_rows or {})
    draw = skew.by_odds if experiment.odds else partial(skew.draw, even=experiment.even_classes)
    holdouts = {k: draw(holdout_pool, each, sizes[k]) for k, each in experiment.holdout.items()}
    holdouts = {key: _as_guides_see(split, experiment) for key, split in holdouts.items()}
    variants = [("", Variant(guide)) for guide in experiment.guides]
    if experiment.repaired:
        readers = (guide for guide in experiment.guides if guide_named(guide).reads_holdout)
        variants += [(REPAIRED, Variant(guide, {"repair": "auto"})) for guide in readers]
    for train_name, composition in experiment.train.items():
        rows = min(skew.most(train_pool, composition), data.train_rows or len(train_pool))
        train = skew.draw(train_pool, composition, rows)
        if train_name in labels:
            train = replace(train, labels=labels[train_name][train.ids])
        train = _as_guides_see(with_label_noise(train, data.label_noise, seed), experiment)
        for variant_name, variant in [*variants, *experiment.variants.items()]:
            own = experiment.tuned.get(variant.guide, {}) | variant.settings
            own |= {"guide": variant.guide, "seed": seed}
            settings = Settings.resolve(plain(whole.settings) | own, images=False)
            if settings.declared.library != whole.settings.declared.library:
                # One learner's defaults, such as its learning rate, do not suit another.
                given = recipe.settings | experiment.settings | {"encoder": whole.settings.encoder}
                settings = Settings.resolve(given | own, images=pool.holds_images)
            require_trainable(settings)
            if whole.encoder and settings.encoder_size != whole.settings.encoder_size:
                raise HoldfairError(
                    f"The variant {variant_name!r} sets encoder_size, but all the arms of an "
                    "experiment share its features. Make it another experiment."
                )
            reads_holdout = guide_of(settings).reads_holdout
            for key in variant.holdouts or holdouts if reads_holdout else [None]:
                holdout = None if key is None else holdouts[key]
                arm = Arm(name, train_name, key, variant.guide, variant_name)
                yield arm, replace(whole, settings=settings, train=train, holdout=holdout)


def _as_guides_see(split: Split, experiment: Experiment) -> Split:
    """Keep only the skewed attribute. If it is the label, it must not reveal the true labels."""
    groups = split.groups[[experiment.skew]].copy()
    if experiment.skew == experiment.label:
        groups[experiment.skew] = pd.Categorical.from_codes(split.labels, split.classes)
    return replace(split, groups=groups)


@dataclass(frozen=True)
class Skew:
    attribute: str
    ranking: list[list[str]]  # groups from common to rare, for each value of `within`
    seed: int

    @classmethod
    def of(cls, experiment: Experiment, pool: Split, seed: int) -> Self:
        """Rank the groups at random, so that each seed makes different ones rare."""
        families = pool.groups[experiment.within] if experiment.within else np.zeros(len(pool))
        grouped = pool.groups[experiment.skew].groupby(families, observed=True)
        rng = np.random.default_rng([seed, 1])
        ranking = [rng.permutation(sorted(set(family))).tolist() for _, family in grouped]
        return cls(experiment.skew, ranking, seed)

    def composition(self, pool: Split, composition: Proportions) -> Composition:
        if composition == "pool":
            return Composition(pool.groups[self.attribute].value_counts(sort=False).to_dict())
        if isinstance(composition, dict):
            return Composition(composition)
        families = (Composition.geometric(groups, composition).shares for groups in self.ranking)
        return Composition({group: share for family in families for group, share in family.items()})

    def most(self, pool: Split, composition: Proportions) -> int:
        groups, wanted = pool.groups[self.attribute], self.composition(pool, composition)
        return max(1, largest_draw(groups, wanted))  # at least 1, so a missing group raises

    def draw(self, pool: Split, composition: Proportions, rows: int, even: bool = False) -> Split:
        """If `even`, each group has equal numbers of each class."""
        groups = pool.groups[self.attribute]
        shares = self.composition(pool, composition).amounts
        if even:
            groups = pd.DataFrame({"group": groups, "class": np.array(pool.classes)[pool.labels]})
            shares = {joined([g, name]): shares[g] for g in shares for name in pool.classes}
        return pool.take(
            draw_holdout(groups, shares, rows, seed=self.seed, stratify=strata_of(pool))
        )

    def by_odds(self, pool: Split, odds: Proportions, rows: int) -> Split:
        """At random, each row with its group's odds. Even odds give a simple random sample."""
        by_group = self.composition(pool, 1.0 if odds == "pool" else odds).amounts
        each = np.array([by_group.get(group, 0.0) for group in pool.groups[self.attribute]])
        if not 0 < rows <= np.count_nonzero(each):
            raise HoldfairError(
                f"A holdout of {rows:,} rows cannot be drawn from {np.count_nonzero(each):,}."
            )
        chances = np.random.default_rng([self.seed, 3]).exponential(size=len(pool))
        return pool.take(np.sort(np.argsort(-each / chances)[:rows]))


def strata_of(split: Split) -> pd.Categorical:
    labels = {} if split.labels is None else {"": split.labels}
    return groups_of(split.groups.assign(**labels))


def given_labels(wanted: GivenLabels, source: Source, pool: Split, skew: str) -> Integers:
    """A class id for each row of the pool. A group is one of the attribute `skew`."""
    if wanted.column:
        return _read(wanted.column, wanted.file, source, pool)
    groups, labels = pool.groups[skew], np.array(pool.labels)
    named = [wanted.group, wanted.true, wanted.given]
    for name, known in zip(named, [groups.cat.categories, *[pool.classes] * 2], strict=True):
        if name not in known:
            raise HoldfairError(f"The data has no {name!r}. {suggestion(str(name), known)}")
    true, given = map(pool.classes.index, named[1:])
    is_drawn = np.random.default_rng(0).random(len(pool)) < wanted.share
    return np.where(is_drawn & (groups == wanted.group) & (labels == true), given, labels)


def _read(column: str, file: str | None, source: Source, pool: Split) -> Integers:
    rows = source.pool
    if file and source.place:
        beside, places = read_rows(source.place / file, "train"), rows.table.index.to_numpy()
        if places.max() >= len(beside):
            raise HoldfairError(f"{beside.origin} has fewer rows than {rows.origin}.")
        rows = beside.take(places)
    if as_text(rows.column(column)).str.isdecimal().all() and not pool.classes[0].isdecimal():
        numbered = {str(number): name for number, name in enumerate(pool.classes)}
        rows = replace(rows, layout=replace(rows.layout, rename=numbered))
    labels = rows.class_ids(column, pool.classes)
    shuffled = np.random.default_rng(0).permutation(np.asarray(pool.labels))
    agreeing, chance = (np.mean(labels == true) for true in (pool.labels, shuffled))
    if file and agreeing < chance + 0.1 * (1 - chance):
        raise HoldfairError(
            f"Only {agreeing:.0%} of the labels in {rows.origin} match the true ones, as if by "
            f"chance. Put its rows in the order of {source.pool.origin}."
        )
    return labels
