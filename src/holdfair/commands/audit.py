"""The audits that learn from the rows: the forecast of each group's harm, and the bare regions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from holdfair.audit import Audit, audit_counts
from holdfair.audit.holdout import audit_sets
from holdfair.audit.result import Finding
from holdfair.commands.estimator_data import as_pairs, estimator_data
from holdfair.commands.inputs import job_of
from holdfair.commands.train import trainer_type
from holdfair.core.attributes import groups_of, joined
from holdfair.core.draws import shuffled
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.options import ColumnOptions, Names, ReferenceOptions
from holdfair.core.progress import log
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import DEFAULT_ENCODER, Settings
from holdfair.core.split import Split
from holdfair.guided.job import Job, require_trainable
from holdfair.guided.references.fitting import problem_of
from holdfair.guided.references.problem import Problem
from holdfair.guided.references.proxy_runs import TURNS, Guided, proxy_changes, selected_in_rounds
from holdfair.io.sets import Sets
from holdfair.metrics.classes import positive_class
from holdfair.metrics.estimates import Estimate, Integers
from holdfair.metrics.outcomes import Outcomes, Skill
from holdfair.model.encoding import Encoding
from holdfair.model.estimator import is_estimator
from holdfair.model.model import as_encoded

_FEWEST_ROWS, _MOST_ROWS = 200, 30_000
_MOST_STEPS = 400
_FEWEST_COUNTED = 15
_LEVEL = 0.9
# A proxy run's error grows with the group's own change, and with the typical change of all groups.
_MISMATCH_OWN, _MISMATCH_SHARED = 0.2, 0.22


def with_forecast(audit: Audit, job: Job) -> Audit:
    job.require_labels()
    if job.settings.generates:
        raise HoldfairError(
            "Forecasts are for classifiers. For a generator, `holdfair score --guide fairgen` "
            "gives the shares that the holdout would bring about."
        )
    if not job.guide.reads_holdout:
        raise HoldfairError(
            f"The guide {job.settings.guide!r} reads no holdout, so has no forecast."
        )
    in_rounds = not job.settings.declared.in_steps and job.settings.guide == "rho-loss"
    if not in_rounds:
        require_trainable(job.settings)
    proxy = _proxy_of(job)

    def guided(problem: Problem, test: Split) -> NDArray[np.int64]:
        sets = {"train": problem.train, "holdout": problem.holdout, "test": test}
        small = replace(proxy, settings=problem.settings, **sets)  # type: ignore[arg-type]
        return trainer_type(small.settings)(small).guesses()

    method = selected_in_rounds if in_rounds else guided
    return forecast_of(audit, problem_of(proxy), method, job.positive_id)


def forecast_of(audit: Audit, problem: Problem, guided: Guided, positive: int | None) -> Audit:
    if len(problem.train) < _FEWEST_ROWS:
        return audit.with_forecast({}, f"No forecast: it needs {_FEWEST_ROWS} training rows.")
    changes, guesses = proxy_changes(problem, guided)
    audit = _with_skill(audit, problem.train, guesses, positive)
    if positive is not None:
        changes[:, problem.train.labels != positive] = np.nan

    attributes = problem.train.groups
    levels = {name: [name] for name in attributes} | {joined(attributes): list(attributes)}
    forecasts = {
        level.attribute: _by_group(changes, groups_of(attributes[levels[level.attribute]]))
        for level in audit.coverage
    }
    note = (
        f"The forecast is each group's change in recall (TPR) under unrepaired "
        f"{problem.settings.guide}, against a holdout of the same size with the target's "
        "composition. Its intervals are 90%."
    )
    if guided is selected_in_rounds:
        note += " This model has no steps, so rows were selected for it in a few large rounds."
    given = forecasts[audit.coverage[-1].attribute]
    if few := [count.group for count in audit.groups if count.group not in given]:
        note += f" There is none for {listing(few)}: too few training rows to measure a TPR on."
    return audit.with_forecast(forecasts, note)


def _with_skill(audit: Audit, train: Split, guesses: Integers, positive: int | None) -> Audit:
    """Check that the proxy models beat guessing, as useless ones never show any harm."""
    labels, guessed = (
        pd.Categorical.from_codes(np.asarray(each)[guesses >= 0], train.classes)
        for each in (train.labels, guesses)
    )
    name = None if positive is None else train.classes[positive]
    skill = Skill.of(Outcomes(labels, guessed), name)
    audit = replace(audit, forecast_beats_guessing=skill.beats_guessing)
    if skill.beats_guessing:
        return audit
    if not skill.is_ruled_out:
        note = "There were too few rows to show that the trial models beat guessing."
        return replace(audit, notes=(note, *audit.notes))
    rates = skill.recalls.rates
    told = f"Their mean recall over the classes is {rates.mean():.1%}."
    if skill.has_positive:
        told = f"They flag {rates[0]:.1%} of the true cases, and {1 - rates[1]:.1%} of other rows."
    finding = Finding(
        "useless_model",
        f"The trial models do no better than guessing. {told}",
        "Check that both sets' labels mean the same, and that the inputs bear on them. If a class "
        "is rare, `holdfair fit` chooses a threshold that finds it.",
        measured="informedness",
        support=len(labels),
        **vars(skill.informedness),
    )
    return replace(audit, findings=(finding, *audit.findings))


def capped(train: Split, seed: int) -> Split:
    if len(train) <= _MOST_ROWS:
        return train
    return train.take(np.sort(shuffled(len(train), seed, train.group)[:_MOST_ROWS]))


def _proxy_of(job: Job) -> Job:
    """A cheaper version of the job. For a network, images become patch features read by a head."""
    real, seed = job.settings, derive(job.settings.seed, Stream.FORECAST)
    job = replace(job, train=capped(job.train, real.seed), test=None).as_model_reads()
    if not real.declared.in_steps:
        return replace(job, settings=replace(real, repair="none", reference_model=None, seed=seed))
    train, holdout, model = job.train, job.splits["holdout"], real.model
    if train.holds_images:
        from holdfair.guided.descriptors import as_patches

        (train, holdout), model = as_patches(train, holdout, atoms=32), "head"
    kept_settings = "guide", "strength", "keep", "scoring", "reference_criterion"
    settings = Settings(
        **{name: getattr(real, name) for name in kept_settings},
        repair="none",
        model=model,
        steps=min(real.steps, _MOST_STEPS),
        reference_steps=min(real.of_reference.steps, _MOST_STEPS),
        learning_rate=2e-3,
        seed=seed,
    )
    return replace(job, settings=settings, train=train, holdout=holdout)


def _by_group(changes: NDArray[np.float64], groups: pd.Categorical) -> dict[str, Estimate]:
    """Each group's mean change in recall, with an interval, from the matrix of `proxy_changes`."""
    by_turn = pd.DataFrame(changes.T).groupby(np.asarray(groups))
    rows = by_turn.count().sum(axis=1)
    means = by_turn.mean()[rows >= _FEWEST_COUNTED]
    value = means.mean(axis=1)
    # Three proxy runs say little about one group's spread, so it is pooled with the others'.
    spread = means.var(axis=1)
    noise = (spread.fillna(spread.mean()) + spread.mean()) / 2
    mismatch = (_MISMATCH_OWN * value) ** 2 + _MISMATCH_SHARED**2 * (value**2).mean()
    freedom = 4 * (TURNS - 1) / (1 + 1 / max(len(means), 1))  # Satterthwaite's approximation
    reach = stdtrit(freedom, (1 + _LEVEL) / 2)
    margin = reach * np.sqrt(noise * (1 + 1 / TURNS) + mismatch)
    ends = (value - margin).clip(-1), (value + margin).clip(upper=1)
    figures = zip(value.index, value, *ends, strict=True)
    return {name: Estimate(*map(float, row)) for name, *row in figures}


def forecast_harm(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = None,
    groups: Any = None,
    holdout_groups: Any = None,
    **options: Unpack[ReferenceOptions],
) -> Audit:
    """Forecast each group's change in recall under guidance, as `holdfair audit --forecast` does.

    `model` may be a scikit-learn classifier, which gets its inputs untouched, and has a use for
    `positive`, `target` and `seed`. Each set is then a data frame, or a pair `(X, y)`.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        groups: For a pair `(X, y)`, each training row's group.
        holdout_groups: The same for the holdout.
        **options: Those of `train_model`, which describe the run to forecast.

    Returns:
        An audit, in which each group has a `forecast`.

    Examples:
        >>> audit = hf.forecast_harm(people[120:], checks, model="linear", **columns)
        >>> change = audit.groups[0].forecast
    """
    if is_estimator(options.get("model")):
        pairs = as_pairs(train, holdout, label, group, (groups, holdout_groups))
        return _forecast_with(*pairs, **options)
    if groups is not None or holdout_groups is not None:
        raise HoldfairError("`groups` is for an estimator. Name the groups' columns with `group`.")
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    return full_audit(sets, given, forecast=True)[0]


def find_regions(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = None,
    encoder: str | None = None,
    **columns: Unpack[ColumnOptions],
) -> Audit:
    """Find the kinds of rows that the holdout lacks, as `holdfair audit --regions` does.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        encoder: A frozen image or text encoder, by whose features rows are compared.
        **columns: The flags on columns and files, such as `id="person"` or `ignore=["notes"]`.

    Returns:
        An audit, with the `regions` that the holdout leaves bare.

    Examples:
        >>> audit = hf.find_regions(people, checks[checks["score"] < 0], **columns)
        >>> len(audit.regions) > 0
        True
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, encoder=encoder, **columns)
    return full_audit(sets, given, regions=True)[0]


def full_audit(
    sets: Sets, given: Mapping[str, Any], *, forecast: bool = False, regions: bool = False
) -> tuple[Audit, Any]:
    """The audit, and with `regions`, the table or images that the regions' examples index."""
    audit = audit_sets(sets)
    if forecast:
        audit = with_forecast(audit, job_of(sets, given))
    return _with_regions(audit, sets, given.get("encoder")) if regions else (audit, None)


def _forecast_with(sets: Any, groups: Any, model: Any = None, **options: Any) -> Audit:
    positive, target = options.pop("positive", None), options.pop("target", "auto")
    settings = Settings(repair="none", seed=options.pop("seed", 0))
    if options:
        log.warning("An estimator has no use for %s.", listing(options))
    problem = Problem(*estimator_data(model, sets, groups, settings.seed), settings, target)
    train, holdout = problem.train, problem.holdout
    trained, held = (np.array(train.classes)[each.labels] for each in (train, holdout))
    audit = audit_counts(train.groups, holdout.groups, trained, held, target)
    name = positive_class(train.classes, positive, all(each is None for each in groups))
    small = replace(problem, train=capped(train, settings.seed))
    positive = train.classes.index(name) if name else None
    return forecast_of(audit, small, selected_in_rounds, positive)


def _with_regions(audit: Audit, sets: Sets, encoder: str | None) -> tuple[Audit, Any]:
    from holdfair.audit.regions import uncovered_regions

    train, label = sets.rows["train"], sets.label
    encoder = encoder or (DEFAULT_ENCODER if train.pictures else None)
    encoding = Encoding.fit(train, label, sets.groups, Settings(encoder=encoder))
    ours, theirs = encoding.apply(train), encoding.apply(sets.rows["holdout"])
    examples = ours.source if ours.holds_images else train.in_memory().table
    features = [as_encoded(split, encoder).source[:] for split in (ours, theirs)]
    labels = [np.array(s.classes)[s.labels] if label else None for s in (ours, theirs)]
    regions = uncovered_regions(*features, *labels, angular=bool(encoder))
    return audit.with_regions(regions), examples
