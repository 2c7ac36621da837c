"""The commands `train`, `score` and `repair`, for Python."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from holdfair.commands.inputs import job_of
from holdfair.commands.runner import run_job, score_job
from holdfair.core import process_group
from holdfair.core.files import write_json
from holdfair.core.options import (
    Location,
    Names,
    ReferenceOptions,
    TrainOptions,
)
from holdfair.io.sets import Sets
from holdfair.io.tables import write_table
from holdfair.report.html import write_page
from holdfair.report.page import typed_command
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
    """Train under a holdout's guidance, as `holdfair train` does.

    Under `torchrun`, every process must make this call, and they train one model together.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        test: Rows to measure on.
        out: The new folder for the run.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        reference: A stored reference to reuse, or a new file in which to store it.
        tensorboard: A folder for TensorBoard's events.
        **options: The other flags, such as `split=(0.1, 0.2)` or `guide="uniform"`.

    Returns:
        The finished run.

    Examples:
        >>> run = hf.train_model(people[120:], checks, out="run", steps=5, **columns)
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
    """Say what the holdout makes of each training row, as `holdfair score` does.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        repair: How to make up for what the holdout lacks, such as `"auto"` or `"none"`.
        **options: The command's other flags, by their names.

    Returns:
        Each row's irreducible loss, its weight for `guide="fairgen"`, or its soft label for
            `guide="relabel"`.

    Examples:
        >>> len(hf.score_rows(people[120:], checks, model="linear", **columns).to_frame())
        280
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
    """Fit a repaired reference, with a report, as `holdfair repair` does.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Rows with trusted labels, in any of the same forms.
        out: The new folder for both.
        label: The column of classes.
        group: The column of groups, or several. By default, the classes are the groups.
        repair: How to make up for what the holdout lacks, such as `"auto"` or `"none"`.
        **options: The command's other flags, by their names.

    Returns:
        The reference, whose `repair` says what was done.

    Examples:
        >>> hf.repair_reference(people[120:], checks, out="new", steps=5, **columns).kind
        'irreducible_loss'
    """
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
