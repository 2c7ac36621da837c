"""A rough estimate of how long jobs will take, from a few timed steps."""

import time
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from holdfair.commands.runner import bench_type
from holdfair.core.settings import Settings
from holdfair.guided import loop
from holdfair.guided.job import Job

_FEWEST_STEPS, _MOST_STEPS = 5, 50
_ENOUGH_SECONDS = 1.0


def estimate_seconds(jobs: Iterable[Job]) -> list[float]:
    """For each network, with the whole machine to itself. Evaluation is not counted."""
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


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"


def _time_step(job: Job) -> float:
    bench = bench_type(job.settings)(job)
    guide, model = bench.guide_and_model()
    feed = bench.feed(bench.job.train, training=True)
    steps = range(_MOST_STEPS)
    ends = [time.perf_counter()]
    for _ in loop.train(model, guide, feed, job.settings, pause_at=steps, title="Timing"):
        ends.append(time.perf_counter())
        if len(ends) > _FEWEST_STEPS and ends[-1] - ends[1] > _ENOUGH_SECONDS:
            break
    return float(np.median(np.diff(ends)))  # the first steps also warm up
