"""From the data and the options that a user names to the inputs of a run."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.audit.agreement import contradiction
from holdfair.audit.result import Finding
from holdfair.core.attributes import warn_of_other_spellings
from holdfair.core.errors import HoldfairError, counted, listing
from holdfair.core.progress import log
from holdfair.core.seeds import probe_rows
from holdfair.core.settings import BLEND, ESTIMATOR, FIT_ENCODER_SIZE, OF_INPUTS, Settings
from holdfair.core.split import Split
from holdfair.guided.job import Job, learner_for, require_trainable, settings_read
from holdfair.io.checks import input_hashes, originals
from holdfair.io.sets import Sets
from holdfair.io.targets import stated_target
from holdfair.labels.data import LabelledData
from holdfair.metrics.framing import is_set
from holdfair.model.blend import encoder_for, members_for
from holdfair.model.encoding import Encoding
from holdfair.model.estimator import Estimator, is_estimator
from holdfair.model.folds import families
from holdfair.model.learner import Learner
from holdfair.model.thresholds import callers_classes
from holdfair.model.trees import usual_rate
from holdfair.runs.deciding import OPTIONS
from holdfair.runs.inputs import RunInputs, settings_of_model
from holdfair.runs.reference import KINDS_OF_SOFT_LABEL

Inputs = TypeVar("Inputs", bound=RunInputs)
# Real tables repeat a few rows by chance; more than this share is a leak.
_SHARED_BY_CHANCE = 0.2
# At 126 pixels it is 10 points less accurate on CIFAR-100. At 182 it gains only 2 more.
_BEST_FOR_IMAGES = {"encoder": "facebook/dinov2-small", "encoder_size": 154}


def job_of(
    sets: Sets,
    given: Mapping[str, Any],
    implied: Mapping[str, Any] | None = None,
    *,
    trains: bool = False,
) -> Job:
    """`given` holds the user's settings, and `implied` the command's own defaults."""
    deciding, given = _apart(given) if trains else ({}, given)
    asked = {**(implied or {}), **given}
    settings = Settings.resolve(asked, images=sets.rows["train"].pictures is not None)
    if trains and not settings.declared.in_steps and "guide" not in asked:
        settings = replace(settings, guide="uniform")
    if trains:
        require_trainable(settings)
    if deciding and settings.generates:
        raise HoldfairError(f"A generator has no use for {listing(deciding)}. Leave them out.")
    warn_of_unused(given, [settings])
    job = _encoded(Job, sets, settings, deciding)
    return replace(job, contradiction=_contradiction(sets, job)) if trains else job


def fitting_inputs(sets: Sets, given: Mapping[str, Any]) -> RunInputs:
    """A run's inputs for `fit`. The default learner is trees for a table, and otherwise linear."""
    deciding, given = _apart(given)
    if given.get("guide", "best") != "best":
        raise HoldfairError("The guide is chosen for you here. To name one, use `train`.")
    own = {"model": given["model"]} if is_estimator(given.get("model")) else {}
    given |= {"model": ESTIMATOR} if own else {}
    has_images = sets.rows["train"].pictures is not None
    is_table = not (sets.layout.text or has_images or given.get("encoder"))
    implied: dict[str, Any] = {"model": "trees" if is_table else "linear", "guide": "best"}
    if has_images and not (given.get("model") or given.get("encoder")):
        implied["encoder_size"] = FIT_ENCODER_SIZE
    if (quality := given.pop("quality", "fast")) != "fast":
        implied |= _best(sets, given, quality)
    if (implied | given)["model"] == "trees":
        implied["learning_rate"] = usual_rate(len(sets.rows["train"]))
    settings = Settings.resolve({**implied, **given}, images=has_images)
    if settings.generates:
        raise HoldfairError(f"{settings.model!r} is no classifier. To train it, use `train`.")
    _warn_of(set(given) - {*settings_of_model(settings)}, f"--model {settings.model}")
    return replace(_encoded(RunInputs, sets, settings, deciding), own=own)


def _best(sets: Sets, given: Mapping[str, Any], quality: str) -> dict[str, Any]:
    """The settings that `--quality best` stands for."""
    if quality != "best":
        raise HoldfairError(f"quality is {quality!r}. Give 'fast' or 'best'.")
    if "model" in given:
        raise HoldfairError("--quality best chooses the models. Leave it out, or --model.")
    train = sets.rows["train"]
    if train.pictures is not None:
        return _BEST_FOR_IMAGES
    if not sets.layout.text or "encoder" in given:
        return {"model": BLEND}
    texts = train.typed(sets.layout.text).values.dropna()
    encoder = encoder_for(texts.iloc[probe_rows(len(texts), 0)])
    log.info("The encoder is %s. To use another, name it with --encoder.", encoder)
    return {"model": BLEND, "encoder": encoder}


def _apart(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Separate the threshold and report options, which need no retraining, from the rest."""
    deciding = {name: value for name, value in given.items() if name in OPTIONS and is_set(value)}
    return deciding, {name: value for name, value in given.items() if name not in OPTIONS}


def _encoded(kind: type[Inputs], sets: Sets, settings: Settings, deciding: Any) -> Inputs:
    """Encode every set as the training rows are. Without groups, the classes are the groups."""
    train = sets.rows["train"]
    label, votes = sets.label, sets.votes
    groups = train.attribute_names(sets.groups, label)
    if votes and (kind is Job or sets.split):
        lacking = np.setdiff1d(np.arange(votes.size), votes.rows)
        fault = (
            f"Row {lacking[0] + 1} of {train.origin} has no value for the label {label!r}"
            if len(lacking)
            else "There are several label sources"
        )
        raise HoldfairError(
            f"{fault}. That is for `fit`, `labels` and `plan`, without --split. Here, give every "
            "row one label."
        )
    encoding = Encoding.fit(train, label, groups, settings, votes.classes if votes else ())
    splits = {
        str(role): replace(
            encoding.apply(rows, groups, form=settings.input_form),
            sampling=None if role == "train" else sampling,
        )
        for role, (rows, sampling) in sets.checks.items()
    }
    splits["train"] = replace(splits["train"], votes=votes)
    splits |= _without_tested(splits)
    if "test" in splits and not settings.generates:
        _require_unseen(splits["test"], splits["train"], splits.get("holdout"))
    for role, split in list(splits.items())[1:]:
        warn_of_other_spellings(splits["train"].groups, split.groups)
        is_fresh = originals(splits["train"], split) < 0
        trained, later = input_hashes(splits["train"], split)
        shared = _repeated(later[is_fresh], trained)
        if shared > _SHARED_BY_CHANCE * len(split):
            log.warning(
                f"{shared} of the {len(split)} {role} rows have the same inputs as a training row. "
                "Unless such repeats are natural in this data, remove them from one side."
                + (" If they were checked again, name their --id." if role == "holdout" else "")
            )
    held = splits["holdout"].groups if "holdout" in splits else None
    return kind(
        settings,
        encoding,
        positive=None if sets.positive is None else str(sets.positive),
        target=stated_target(sets.target, splits["train"].groups, held),
        split_table=sets.split_table,
        sources=sets.sources,
        deciding=deciding,
        **splits,  # type: ignore[arg-type]
    )


def _without_tested(splits: dict[str, Split]) -> dict[str, Split]:
    """Drop test rows, their copies and their entities' rows from training, and their rechecks."""
    train, test = splits["train"], splits.get("test")
    if test is None or not len(tested := (first := originals(train, test))[first >= 0]):
        return {}
    family = families(train)
    is_kept = ~np.isin(family, family[tested])
    if is_kept.mean() < 0.5:
        raise HoldfairError(
            f"{1 - is_kept.mean():.0%} of the training rows are test rows too, and a model cannot "
            "be measured on what it learned from. Give other test rows, or none."
        )
    log.info(
        "%s are test rows or share an entity with one, and are not trained on.",
        counted((~is_kept).sum(), "training row"),
    )
    found = {"train": train.take(np.flatnonzero(is_kept))}
    if holdout := splits.get("holdout"):
        first = originals(train, holdout)
        found["holdout"] = holdout.take(np.flatnonzero((first < 0) | is_kept[first]))
    return found


def _require_unseen(test: Split, train: Split, holdout: Split | None) -> None:
    """Refuse test rows that the holdout has too, and warn of entities that training has."""
    if train.entities is not None and test.entities is not None:
        known = test.entities[test.entities != 0]
        if shared := _repeated(known, train.entities):
            log.warning(
                f"{shared:,} of the {len(test):,} test rows have the entity of a training row, so "
                "the figures may not hold for new entities."
            )
    if not holdout:
        return
    shared, repeats = (_repeated(*input_hashes(holdout, other)) for other in (test, train))
    # Inputs that repeat by chance would be among the training rows too.
    by_chance = 2 * repeats * max(1, len(test) / len(train))
    if shared > by_chance + _SHARED_BY_CHANCE * min(len(test), len(holdout)):
        raise HoldfairError(
            f"{shared:,} of the {len(holdout):,} holdout rows are test rows too, and a model "
            "cannot be measured on rows that steered it. Give other test rows. `fit` needs none."
        )


def warn_of_unused(given: Iterable[str], runs: Iterable[Settings]) -> None:
    used, names = set(OF_INPUTS), set()
    for run in runs:
        used.update(settings_read(run))
        names.add(f"--model {run.model} with --guide {run.guide}")
    _warn_of([name for name in given if name not in used], " or ".join(sorted(names)))


def _warn_of(unused: Iterable[str], user: str) -> None:
    if flags := [f"--{name.replace('_', '-')}" for name in unused]:
        log.warning("%s has no use for %s.", user, ", ".join(flags))


def _contradiction(sets: Sets, job: Job) -> Finding | None:
    """Warn before training if the two sets' labels contradict. Relabelling has its own check."""
    relabels, label = job.guide.reference_kind in KINDS_OF_SOFT_LABEL, job.encoding.label
    if relabels or job.settings.generates or not (label and job.holdout):
        return None
    fresh = np.flatnonzero(originals(job.train, job.holdout) < 0)
    inputs = [column.name for column in job.encoding.columns]
    if found := contradiction(sets.rows["train"], sets.rows["holdout"].take(fresh), label, inputs):
        log.warning("%s %s", found.message, found.remedy)
    return found


def _repeated(digests: NDArray[np.uint64], trained: NDArray[np.uint64]) -> int:
    """Count the `digests` that occur in `trained`, without building a hash table of `trained`."""
    return int(np.isin(digests, trained[pd.Series(trained, copy=False).isin(digests)]).sum())


def labelled_data(run: RunInputs, work: Path | None = None) -> tuple[LabelledData, Learner]:
    """A run's rows as its learner reads them, and that learner. The holdout may be empty."""
    run.require_labels()
    run = run.as_model_reads()
    learner: Learner
    if "model" in run.own:
        classes = callers_classes(run.encoding.classes, run.encoding.text_classes).to_numpy()
        learner = Estimator(run.own["model"], classes, run.settings.seed)
    elif run.settings.model == BLEND:
        recipe = run.encoder_recipe or (run.own_recipe() if run.encoder else None)
        learner, *_ = members_for(run.settings.seed, run.encoder, recipe).values()
    else:
        learner = learner_for(run.settings, run.train, work)
    train = learner.prepared(run.train)
    if run.holdout:
        return LabelledData.of(train, learner.prepared(run.holdout)), learner
    return LabelledData.of(train, replace(train.take(np.arange(0)), votes=None)), learner
