"""The commands `train`, `score` and `repair`, for Python, and the running of their jobs."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from holdfair.commands.inputs import job_of
from holdfair.core import process_group
from holdfair.core.errors import HoldfairError, optional
from holdfair.core.files import write_json
from holdfair.core.formats import read_json
from holdfair.core.options import Location, Names, ReferenceOptions, TrainOptions
from holdfair.core.settings import Settings
from holdfair.guided.guides import shipped_guides
from holdfair.guided.job import Job
from holdfair.guided.references.fitting import reference_for
from holdfair.guided.weighted import Weighted
from holdfair.io.sets import Sets
from holdfair.io.tables import write_table
from holdfair.metrics.classification import scalars_of
from holdfair.report.html import write_page
from holdfair.report.page import typed_command
from holdfair.runs.folder import WORK, require_unused, staged
from holdfair.runs.pages import reported
from holdfair.runs.pages.reference import repair_page
from holdfair.runs.reference import Reference
from holdfair.runs.run import METRICS, REFERENCE, REPORT, SPLIT, Run
from holdfair.runs.saving import Write, trained_once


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


def trainer_type(settings: Settings) -> Any:
    """What trains this model. Only a network's trainer needs torch."""
    if not settings.declared.in_steps:
        return Weighted
    if settings.generates:
        from holdfair.generation.diffusion import Diffusion

        return Diffusion
    from holdfair.guided.trainer import Classification

    return Classification


def run_job(
    job: Job, folder: Path, saved_reference: Path | None = None, events: Path | None = None
) -> Run:
    """Train, or go on training, unless the folder already holds this very run."""
    if not (job.test or job.holdout):
        raise HoldfairError("There are no rows to evaluate the model on. Give --test.")
    is_first = process_group.rank() == 0

    def train(stage: Path) -> None:
        ready = job.with_recipe(stage / WORK)
        saved = saved_reference or stage / WORK / REFERENCE
        with event_writer(events if is_first else None) as write:
            outcome = trainer_type(job.settings)(ready, saved, stage / WORK).train(stage, write)
            if is_first:
                outcome.save(ready, stage)
            if write:
                final = scalars_of(read_json(stage / METRICS))
                write(job.settings.steps, {f"test/{name}": value for name, value in final.items()})

    return trained_once(job, folder, train, saved_reference)


def score_job(job: Job, work: Path | None = None) -> Reference:
    if job.guide.reference_kind is None:
        able = " or ".join(name for name, guide in shipped_guides().items() if guide.reference_kind)
        raise HoldfairError(f"The guide {job.settings.guide!r} gives rows no score. Use {able}.")
    return reference_for(job, job.guide.reference_kind, work=work)


@contextmanager
def event_writer(folder: Path | None) -> Iterator[Write | None]:
    """Yield `write(step, scalars)`, if there is a folder."""
    if folder is None:
        yield None
        return
    tensorboard = optional("torch.utils.tensorboard", "tensorboard", "--tensorboard")
    with tensorboard.SummaryWriter(folder) as writer:
        yield lambda step, scalars: [writer.add_scalar(*each, step) for each in scalars.items()]
