"""From the data that a user names to a job."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.audit.agreement import contradiction
from holdfair.audit.result import Finding
from holdfair.core.attributes import warn_of_other_spellings
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.core.settings import OF_EVERY_RUN, Settings
from holdfair.core.split import Split
from holdfair.guided.guides import SHIPPED
from holdfair.guided.job import Job, guide_of, require_trainable
from holdfair.io.matching import input_hashes, originals
from holdfair.io.sets import Sets
from holdfair.io.targets import stated_target
from holdfair.metrics.framing import is_set
from holdfair.model.encoding import Encoding
from holdfair.runs.deciding import OPTIONS
from holdfair.runs.reference import KINDS_OF_SOFT_LABEL

# Real tables repeat a few rows by chance; more than this share is a leak.
_SHARED_BY_CHANCE = 0.2
_ENCODER_SIZE = 128  # the default encoder gains much up to this side, and little beyond


def job_of(
    sets: Sets,
    given: Mapping[str, Any],
    implied: Mapping[str, Any] | None = None,
    *,
    trains: bool = False,
) -> Job:
    """`given` holds the user's settings, and `implied` the command's own defaults.

    Without groups, classes are groups.
    """
    deciding = {k: v for k, v in given.items() if trains and k in OPTIONS and is_set(v)}
    given = {k: v for k, v in given.items() if not (trains and k in OPTIONS)}
    train = sets.rows["train"]
    settings = Settings.resolve({**(implied or {}), **given}, images=train.pictures is not None)
    if trains and not settings.declared.in_steps and "guide" not in {**(implied or {}), **given}:
        settings = replace(settings, guide="uniform")
    if trains:
        require_trainable(settings)
    if deciding and settings.generates:
        raise HoldfairError(f"A generator has no use for {listing(deciding)}. Leave them out.")
    warn_of_unused(given, [settings])
    label = sets.label and train.find(sets.label)
    groups = train.attribute_names(sets.groups, label)
    encoding = Encoding.fit(train, label, groups, settings)
    splits = {
        str(role): encoding.apply(rows, groups, settings=settings)
        for role, rows in sets.rows.items()
    }
    for role, split in list(splits.items())[1:]:
        warn_of_other_spellings(splits["train"].groups, split.groups)
        is_fresh = originals(splits["train"], split) < 0 if role == "holdout" else slice(None)
        trained, later = input_hashes(splits["train"], split)
        shared = _repeated(later[is_fresh], trained)
        if shared > _SHARED_BY_CHANCE * len(split):
            log.warning(
                f"{shared} of the {len(split)} {role} rows have the same inputs as a training row. "
                "Unless such repeats are natural in this data, remove them from one side."
                + (" If they were checked again, name their --id." if role == "holdout" else "")
            )
    held = splits["holdout"].groups if "holdout" in splits else None
    return Job(
        settings,
        encoding,
        positive=None if sets.positive is None else str(sets.positive),
        target=stated_target(sets.target, splits["train"].groups, held),
        split_table=sets.split_table,
        sources=sets.sources,
        deciding=deciding,
        contradiction=_contradiction(sets, splits, encoding, settings) if trains else None,
        **splits,  # type: ignore[arg-type]
    )


def fitting_job(sets: Sets, given: Mapping[str, Any], guide: str) -> Job:
    """With the learner that suits the data, unless one is given: trees, for a plain table."""
    is_table = not (sets.layout.text or sets.rows["train"].pictures or given.get("encoder"))
    if given.get("guide", guide) != guide:
        raise HoldfairError("The guide is chosen for you here. To name one, use `train`.")
    model = given.get("model", "trees" if is_table else "linear")
    implied: dict[str, Any] = {"model": model, "guide": guide}
    if sets.rows["train"].pictures and not (given.get("model") or given.get("encoder")):
        implied["encoder_size"] = _ENCODER_SIZE
    return job_of(sets, given, implied, trains=True)


def warn_of_unused(given: Iterable[str], runs: Iterable[Settings]) -> None:
    """A guide from another package is taken to read every setting that a shipped one does."""
    used, names = set(OF_EVERY_RUN), set()
    for run in runs:
        used.update(run.declared.reads, SHIPPED.get(run.guide) or chain(*SHIPPED.values()))
        used.update(run.of_reference.declared.reads if "reference_model" in used else ())
        names.add(f"--model {run.model} with --guide {run.guide}")
    if unused := [f"--{name.replace('_', '-')}" for name in given if name not in used]:
        log.warning("%s has no use for %s.", " or ".join(sorted(names)), ", ".join(unused))


def _contradiction(
    sets: Sets, splits: Mapping[str, Split], encoding: Encoding, settings: Settings
) -> Finding | None:
    """With a warning, while there is time to stop. Relabelling makes a better check of its own."""
    relabels = guide_of(settings).reference_kind in KINDS_OF_SOFT_LABEL
    if relabels or settings.generates or not (encoding.label and "holdout" in splits):
        return None
    fresh = np.flatnonzero(originals(splits["train"], splits["holdout"]) < 0)
    inputs = [column.name for column in encoding.columns]
    rows = sets.rows["train"], sets.rows["holdout"].take(fresh)
    if found := contradiction(*rows, encoding.label, inputs):
        log.warning("%s %s", found.message, found.remedy)
    return found


def _repeated(digests: NDArray[np.uint64], trained: NDArray[np.uint64]) -> int:
    """Without a hash table of the training rows, which may be very many."""
    return int(np.isin(digests, trained[pd.Series(trained, copy=False).isin(digests)]).sum())
