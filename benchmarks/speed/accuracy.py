"""Time to accuracy on CIFAR-100's coarse classes, from pixels.

A run's time is its steps at the cost that `steps` measured, plus its reference, which is timed
here. Between two lengths of run, accuracy is taken as linear in the logarithm of time.
"""

import json
from statistics import median

import numpy as np
import pandas as pd

from benchmarks.speed import ladder
from benchmarks.speed.timing import interleaved
from holdfair.jobs.runner import score_job
from holdfair.metrics.seeds import Mean
from holdfair.metrics.wording import number, with_error
from holdfair.results.grid import Grid
from holdfair.study.plan import plan
from holdfair.study.sources import read_source


def reference_seconds(data):
    recipe = ladder.RECIPES["race"]
    job = next(iter(plan(recipe, lambda rows: read_source(rows, data))[0].values()))
    return median(interleaved({"": lambda: score_job(job)}, 2)[""])


def runs_of(grid, step_seconds, reference):
    """The published reference is charged for its steps alone, and not for scoring any row."""
    kinds = {"uniform": "plain uniform"}
    before = {"uniform": 0, "published": ladder.STEPS * step_seconds["published reference"]}
    for arm, runs in grid.runs.items():
        if arm.variant:
            kind, steps = arm.variant.split()[0], next(iter(runs.values())).record.settings.steps
            yield {
                "arm": kind,
                "steps": steps,
                "seconds": before.get(kind, reference)
                + steps * step_seconds[kinds.get(kind, kind)],
                "accuracy": grid.mean(arm, "accuracy"),
                "maxFNR": grid.mean(arm, "max_fnr"),
            }


def seconds_to(accuracy, runs):
    """If the shortest run already gets there, its time stands."""
    reached = np.maximum.accumulate([mean.value for mean in runs["accuracy"]])
    return np.exp(np.interp(accuracy, reached, np.log(runs["seconds"]), right=np.nan))


def races(runs):
    for name in "published", "uniform":
        goal = max(runs[runs["arm"] == name].itertuples(), key=lambda run: run.accuracy.value)
        ours = seconds_to(goal.accuracy.value, runs[runs["arm"] == "lazy"])
        yield {
            "the best accuracy of": name,
            "accuracy": number(goal.accuracy.value),
            "its seconds": round(goal.seconds),
            "lazy's seconds": round(ours, 1),
            "times sooner": round(goal.seconds / ours, 1),
        }


def lazy_against_exact(grids):
    for labels, grid in grids.items():
        lazy, exact = (next(a for a in grid.runs if a.variant == name) for name in ("", "exact"))
        for metric in "accuracy", "max_fnr":
            means = grid.mean(exact, metric), grid.mean(lazy, metric)
            figures = map(with_error, (*means, grid.change(exact, lazy, metric)))
            yield {
                "labels": labels,
                "metric": metric,
                **dict(zip(("exact", "lazy", "change"), figures, strict=True)),
            }


def draw(runs, path):
    from matplotlib.figure import Figure

    from holdfair.report.charts import COLOURS, GREY

    looks = {
        "lazy": ("holdfair: lazy scoring", COLOURS[0], "o-"),
        "uniform": ("a tuned uniform loop", GREY, "x--"),
        "published": ("RHO-Loss as published", COLOURS[2], "D"),
    }
    figure = Figure((7, 3.6), layout="constrained")
    axes = figure.subplots()
    for arm, (label, colour, style) in looks.items():
        shown = runs[runs["arm"] == arm]
        values, errors = 100 * np.array([(m.value, m.error) for m in shown["accuracy"]]).T
        axes.errorbar(shown["seconds"], values, errors, fmt=style, color=colour, label=label)
    axes.set(xscale="log", xlabel="Seconds, references included", ylabel="Test accuracy (%)")
    ticks = [t for t in (1, 3, 10, 20, 50, 100, 200, 500, 1000) if t > runs["seconds"].min() / 1.5]
    ticks = [t for t in ticks if t < runs["seconds"].max() * 1.5]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e9ee")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def measure(options):
    timed = json.loads((options.out / "steps.json").read_text())["cnn"]
    studies = ladder.run_ladder(options.data, options.out / "ladder")
    grids = {name: Grid.of(study, "speed") for name, study in studies.items()}
    reference = reference_seconds(options.data)
    step_seconds = {row["arm"]: row["ms"] / 1000 for row in timed}
    runs = pd.DataFrame(runs_of(grids.pop("race"), step_seconds, reference))
    draw(runs, options.out / "time-to-accuracy.png")
    shown = runs.round().map(lambda cell: with_error(cell) if isinstance(cell, Mean) else cell)
    return {
        "seconds for the repaired reference": round(reference, 1),
        "runs": shown.to_dict("records"),
        "races": list(races(runs)),
        "lazy against exact": list(lazy_against_exact(grids)),
    }
