"""From a job to a finished run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError, optional
from holdfair.core.formats import read_json
from holdfair.core.settings import Settings
from holdfair.guided.guides import shipped_guides
from holdfair.guided.job import Job
from holdfair.guided.references.fitting import reference_for
from holdfair.guided.weighted import Weighted
from holdfair.metrics.classification import scalars_of
from holdfair.runs.folder import WORK
from holdfair.runs.reference import Reference
from holdfair.runs.run import METRICS, REFERENCE, Run
from holdfair.runs.saving import Write, trained_once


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
