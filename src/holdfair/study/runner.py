"""Running the trials that a study's folder does not hold yet, with an estimate of the time."""

import shlex
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
import pandas as pd
import torch

from holdfair.commands.train import trainer_type
from holdfair.core.devices import best_device, describe
from holdfair.core.errors import HoldfairError, counted
from holdfair.core.options import Location
from holdfair.core.progress import log, progress
from holdfair.core.settings import Settings
from holdfair.core.structure import plain
from holdfair.guided import loop
from holdfair.guided.job import Job
from holdfair.report.page import typed_command
from holdfair.runs.folder import claimed, require_same, require_unused
from holdfair.runs.run import STUDY_RECORD
from holdfair.study.engines import Engine, LocalEngine, WorkItem, audit, gpu_seats, train
from holdfair.study.grid import Study, StudyRecord, Trial
from holdfair.study.plan import plan, read_source
from holdfair.study.ray_engine import ray_engine
from holdfair.study.recipe import Recipe, load_recipe

ATTEMPTS = 3
# On a CPU, long runs go in turn, with every core and progress of their own. Others go side by
# side, which also fills a GPU that one run's small batches would leave idle.
_LONG_RUN_SECONDS = 900
_MOST_WORKERS = 8
_FEWEST_STEPS, _MOST_STEPS = 5, 50
_ENOUGH_SECONDS = 1.0


class FailedRunsError(HoldfairError):
    """Some of a study's runs could not be finished."""


def run_study(
    recipe: Location,
    *,
    out: Location,
    data: Location | None = None,
    overrides: Sequence[str] = (),
    engine: Literal["local", "ray"] = "local",
    workers: int | None = None,
    ray_address: str | None = None,
    runs_per_gpu: int | None = None,
) -> pd.DataFrame:
    """Train a recipe's grid, as `holdfair study` does. Failures are raised once the rest is done.

    Args:
        recipe: A recipe's name, or its TOML file.
        out: The study's folder, of which `write_report` makes a page.
        data: Where the recipe's data is.
        overrides: Lines of TOML that change the recipe.
        engine: `"local"` or `"ray"`.
        workers: The number of runs at a time.
        ray_address: The Ray cluster to join.
        runs_per_gpu: How many runs share a GPU on Ray. The default is 4.

    Returns:
        A table of the runs, with their folders.

    Examples:
        >>> brief = ["seeds=[0]", "settings={steps=1, reference_steps=1}"]
        >>> brief += ["experiments.digits={audited_seeds=0, guides=['uniform']}"]
        >>> runs = hf.run_study("demo", out="study", overrides=brief, workers=1)
    """
    if engine != "ray" and (ray_address or runs_per_gpu):
        raise HoldfairError("--ray-address and --runs-per-gpu are for Ray. Add --engine ray.")
    flags = [*([f"--data={data}"] if data else []), *(f"--set={each}" for each in overrides)]
    command = shlex.join(["holdfair", "study", str(recipe), *flags, f"--out={out}"])
    cluster = ray_engine(ray_address, workers, runs_per_gpu or 4) if engine == "ray" else None
    loaded, place = load_recipe(str(recipe), overrides), Path(data) if data else None
    study = run_recipe(loaded, place, Path(out), typed_command.get() or command, workers, cluster)
    trials = study.record.trials
    return pd.DataFrame(
        vars(t.arm) | {"seed": t.seed, "folder": study.folder_of(t)} for t in trials
    )


def run_recipe(
    recipe: Recipe,
    place: Path | None,
    folder: Path,
    command: str,
    workers: int | None = None,
    cluster: AbstractContextManager[Engine] | None = None,
) -> Study:
    with claimed(folder):
        study, jobs = _planned(recipe, place, folder, command)
        distinct = {trial.run: trial for trial in jobs}.values()
        waiting = [trial for trial in distinct if not study.is_finished(trial)]
        done = len(distinct) - len(waiting)
        log.info("%s: %d runs, %d of them finished.", recipe.name, len(distinct), done)
        items = _work_items(replace(study, folder=folder.absolute()), jobs, waiting)
        if not (cluster and items):
            cluster = nullcontext(_local_engine(workers, [jobs[trial] for trial in waiting]))
        with cluster as running:
            study.save()
            failures = _with_retries(running, items)
    if failures:
        listed = "".join(f"\n  {name}: {why}" for name, why in failures.items())
        raise FailedRunsError(
            f"{counted(len(failures), 'run')} failed {ATTEMPTS} times. The others are kept, and "
            f"the same command tries these again:{listed}"
        )
    return study


def _planned(
    recipe: Recipe, place: Path | None, folder: Path, command: str
) -> tuple[Study, dict[Trial, Job]]:
    stored = Study.open(folder).record if (folder / STUDY_RECORD).exists() else None
    if stored:
        require_same(folder, "study", _without_seeds(stored.recipe), _without_seeds(recipe))
    else:
        require_unused(folder)
    begun_with = (stored.encoder_recipes or {}) if stored else None
    jobs, fingerprints = plan(recipe, partial(read_source, place=place), begun_with)
    if stored:
        was, now = ({"fingerprints": each} for each in (stored.fingerprints, fingerprints))
        require_same(folder, "study", was, now)
        kept = {(trial.arm, trial.seed): trial for trial in stored.trials}  # to reuse their folders
        jobs = {kept.get((trial.arm, trial.seed), trial): job for trial, job in jobs.items()}
    used = {t.arm.experiment: job.encoder_recipe for t, job in jobs.items() if job.encoder_recipe}
    record = StudyRecord(recipe, fingerprints, tuple(jobs), command, encoder_recipes=used or None)
    return Study(folder, record), jobs


def _without_seeds(recipe: Recipe) -> dict[str, Any]:
    """Seeds may be added to a study. Any other change makes it another one."""
    return plain(recipe) | {"seeds": None}


def _work_items(
    study: Study, jobs: Mapping[Trial, Job], waiting: Sequence[Trial]
) -> list[WorkItem]:
    audits = [
        WorkItem(f"the audit of {trial}", audit, jobs[trial], study.audit_of(trial), study.folder)
        for trial in study.audited
        if not study.audit_of(trial).exists()
    ]
    runs = [
        WorkItem(str(trial), train, jobs[trial], study.folder_of(trial), study.folder)
        for trial in waiting
    ]
    return runs + audits  # audits are quick, and at the start would make the time left too short


def _local_engine(workers: int | None, jobs: Sequence[Job]) -> Engine:
    if seconds := estimate_seconds(jobs):
        device = describe(best_device())
        log.info("Estimated time: roughly %s on %s.", _in_words(sum(seconds)), device)
    if not (seconds and best_device().type == "cuda"):
        return LocalEngine(workers or _workers_for(seconds, _MOST_WORKERS))
    seats = gpu_seats(torch.cuda.max_memory_allocated())  # the peak while timing the steps
    torch.cuda.empty_cache()
    workers = workers or _workers_for(seconds, len(seats))
    return LocalEngine(workers, tuple(islice(cycle(seats), workers)))


def _workers_for(seconds: list[float], most: int) -> int:
    if sum(seconds) < 15 or (best_device().type == "cpu" and max(seconds) > _LONG_RUN_SECONDS):
        return 1
    return min(joblib.cpu_count(only_physical_cores=True), len(seconds), most)


def _with_retries(engine: Engine, items: Sequence[WorkItem]) -> dict[str, str]:
    """Run the items, and return the failures that remain. A retry goes on from the checkpoint."""
    failures: dict[WorkItem, str] = {}
    with progress("Study", len(items), "run") as bar:
        for attempt in range(1, ATTEMPTS + 1):
            if failures:
                log.info("Trying %s again.", counted(len(failures), "failed run"))
                items, failures = list(failures), {}
            with closing(engine.run(items, apart=attempt == ATTEMPTS)) as outcomes:
                for item, failure in outcomes:
                    if failure:
                        failures[item] = failure
                    else:
                        bar.update()
            if not failures:
                break
    return {item.name: failure for item, failure in failures.items()}


def estimate_seconds(jobs: Iterable[Job]) -> list[float]:
    """Each network's training time, if it has the whole machine. Measuring it is not counted."""
    step_seconds: dict[Settings, float] = {}
    estimates = []
    for job in jobs:
        if not job.settings.declared.in_steps:
            continue
        alike = replace(job.settings, guide="uniform", seed=0, steps=_MOST_STEPS)
        if alike not in step_seconds:
            step_seconds[alike] = _time_step(replace(job, settings=alike))
        estimates.append(step_seconds[alike] * job.guide.cost(job.settings))
    return estimates


def _in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def _time_step(job: Job) -> float:
    trainer = trainer_type(job.settings)(job)
    guide, model = trainer.guide_and_model()
    feed = trainer.feed(trainer.job.train, training=True)
    steps = range(_MOST_STEPS)
    ends = [time.perf_counter()]
    for _ in loop.train(model, guide, feed, job.settings, pause_at=steps, title="Timing"):
        ends.append(time.perf_counter())
        if len(ends) > _FEWEST_STEPS and ends[-1] - ends[1] > _ENOUGH_SECONDS:
            break
    return float(np.median(np.diff(ends)))  # the first steps also warm up
