"""From a job to a finished run folder."""

import platform
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import file_digest, fingerprint
from holdfair.core.progress import log
from holdfair.core.reference import Reference
from holdfair.core.structure import plain
from holdfair.data.tables import write_table
from holdfair.guides import guide_named, shipped_guides
from holdfair.jobs.bench import Bench
from holdfair.jobs.classification import Classification
from holdfair.jobs.diffusion import Diffusion
from holdfair.jobs.events import Write, event_writer
from holdfair.jobs.job import Job
from holdfair.jobs.task import Task
from holdfair.metrics.classification import scalars_of
from holdfair.parallel import process_group
from holdfair.results.folder import WORK, require_same, staged
from holdfair.results.run import HISTORY, METRICS, PICKS, RECORD, REFERENCE, SPLIT, Run, RunRecord
from holdfair.training import loop
from holdfair.training.averaging import Average
from holdfair.training.device import describe
from holdfair.training.resuming import Checkpoint


def task_for(job: Job) -> Task:
    return Diffusion(job) if job.settings.generates else Classification(job)


def run_job(
    job: Job, folder: Path, saved_reference: Path | None = None, events: Path | None = None
) -> Run:
    """Train, or go on training, unless the folder already holds this very run."""
    identity = plain(job.identity)
    if process_group.from_first(lambda: _holds(folder, identity, saved_reference)):
        log.info("%s already holds this run.", folder)
    else:
        with (
            process_group.folder_of_first(staged(folder, RECORD, identity)) as stage,
            event_writer(None if process_group.rank() else events) as write,
        ):
            _train(task_for(job), stage, saved_reference or stage / WORK / REFERENCE, write)
    return process_group.from_first(lambda: Run.open(folder))


def score_job(job: Job, work: Path | None = None) -> Reference:
    """With `work`, unfinished fits keep their checkpoints there."""
    kind = guide_named(job.settings.guide).reference_kind
    if kind is None:
        scoring = " or ".join(
            name for name, guide in shipped_guides().items() if guide.reference_kind
        )
        raise HoldfairError(f"The guide {job.settings.guide!r} gives rows no score. Use {scoring}.")
    return Bench(task_for(job), work=work).reference(kind)


def _holds(folder: Path, identity: dict[str, Any], reference: Path | None) -> bool:
    """Whether the folder holds this run, finished. Any other finished run is refused."""
    if not (folder / RECORD).exists():
        return False
    stored = plain(Run.open(folder).record)
    require_same(folder, "run", {key: stored[key] for key in identity}, identity)
    if reference and reference.exists() and (folder / REFERENCE).exists():
        was, now = (fingerprint(Reference.load(each).values) for each in (folder, reference))
        require_same(folder, "run", {"reference": was}, {"reference": now})
    return True


def _train(task: Task, folder: Path, saved_reference: Path, write: Write) -> None:
    job, settings = task.job, task.settings
    task.check_measurable()
    bench = Bench(task, saved_reference, folder / WORK)
    guide, model = bench.guide_and_model()

    checkpoint = Checkpoint(folder / WORK / "checkpoint.safetensors")
    notes, feed = checkpoint.notes, task.feed(job.train, training=True)
    notes |= {"curve": [], "seconds": {"reference": bench.seconds, "train": 0.0}}
    average = Average(model) if task.keeps_average else None
    steps = loop.train(
        model,
        guide,
        feed,
        settings,
        pause_at=task.curve_steps,
        average=average,
        checkpoint=checkpoint,
    )
    started = time.perf_counter()
    with closing(steps):  # which hands the signals back, whatever happens here
        for step, loss in steps:
            notes["seconds"]["train"] += time.perf_counter() - started
            point = {"loss": loss, **task.probe(guide.finished(model))}
            notes["curve"].append({"step": step, **point})
            write(step, point | guide.tally.scalars())
            started = time.perf_counter()
    curve, seconds = notes["curve"], notes["seconds"]
    if average:
        average.apply()

    picks = guide.tally.by_row()
    write_json(folder / METRICS, metrics := task.finish(guide.finished(model), picks, folder))
    write(settings.steps, {f"test/{name}": value for name, value in scalars_of(metrics).items()})
    history = {"curve": pd.DataFrame(curve), "picks": guide.tally.over_time().round(5)}
    write_json(folder / HISTORY, {name: frame.to_dict("list") for name, frame in history.items()})
    job.train.names.assign(picks=picks).to_parquet(folder / PICKS, index=False)
    if job.split_table is not None:
        write_table(job.split_table, folder / SPLIT)
    if bench.used:
        bench.used.save(folder / REFERENCE)
    RunRecord(
        **vars(job.identity),
        encoding=job.encoding,
        sources=job.sources,
        evaluated_on="test" if job.test else "holdout",
        counts=job.counts,
        reference=bench.used.details if bench.used else {},
        seconds=seconds,
        device=describe(task.device)
        + (f", {process_group.size()} processes" if process_group.size() > 1 else ""),
        versions={"python": platform.python_version()}
        | {package: version(package) for package in ("holdfair", "torch", "numpy")},
        checksums={path.name: file_digest(path) for path in _results_in(folder)},
    ).save(folder)


def _results_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.name != RECORD)
