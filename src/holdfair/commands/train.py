"""The commands `train`, `score` and `repair`, for Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from holdfair.commands.inputs import job_of
from holdfair.commands.runner import run_job, score_job
from holdfair.core import process_group
from holdfair.core.files import write_json
from holdfair.core.launch import typed_command
from holdfair.core.options import (
    Location,
    Names,
    ReferenceOptions,
    TrainOptions,
)
from holdfair.io.sets import Sets
from holdfair.io.tables import write_table
from holdfair.report.html import write_page
from holdfair.runs.folder import WORK, require_unused, staged
from holdfair.runs.pages import reported
from holdfair.runs.pages.reference import repair_page
from holdfair.runs.reference import Reference
from holdfair.runs.run import REFERENCE, REPORT, SPLIT, Run


def train_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    reference: Location | None = None,
    tensorboard: Location | None = None,
    **options: Unpack[TrainOptions],
) -> Run:
    """Train under a holdout's guidance, into the folder `out`, as `holdfair train` does.

    Each set is a path, a data frame or a Hugging Face data set. `options` are named as the flags
    are: `split=(0.1, 0.2)`, `positive="yes"`, `ignore=["notes"]`, `guide="uniform"` and so on.
    Under `torchrun`, every process must make this call, and they train one model together.
    """
    sets, given = Sets.of(train, holdout, test=test, label=label, group=group, **options)
    saved, events = (Path(each) if each else None for each in (reference, tensorboard))
    with process_group.joined():
        implied = {"repair": process_group.from_first(lambda: _repair_of(saved))}
        job = job_of(sets, given, implied, trains=True)
        if saved:
            job = replace(job, sources=job.sources | {"reference": str(saved)})
        return reported(run_job(job, Path(out), saved, events))


def score_rows(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = (),
    repair: str | None = "none",
    **options: Unpack[ReferenceOptions],
) -> Reference:
    """What the holdout says about each training row, as `holdfair score` gives it.

    That is its irreducible loss, with `guide="fairgen"` its weight, and with `guide="relabel"` its
    soft label.
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    return score_job(job_of(sets, given, {"repair": repair or "none"}))


def repair_reference(
    train: Any,
    holdout: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    repair: str | None = "auto",
    **options: Unpack[ReferenceOptions],
) -> Reference:
    """Fit a repaired reference into the new folder `out`, with a report, as `holdfair repair`."""
    folder = Path(out)
    process_group.from_first(lambda: require_unused(folder))
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    job = job_of(sets, given, {"repair": repair})
    with process_group.folder_of_first(staged(folder, REFERENCE, job.identity.stored())) as stage:
        reference = score_job(job, stage / WORK)
        reference.save(stage / REFERENCE)
        write_json(stage / "repair.json", reference.to_dict())
        write_page(repair_page(reference.details, typed_command.get()), stage / REPORT)
        if sets.split:
            write_table(sets.split_table, stage / SPLIT)
    return reference


def _repair_of(saved: Path | None) -> str | None:
    return Reference.load(saved).repair.get("asked", "none") if saved and saved.exists() else None
