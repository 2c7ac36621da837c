"""When the guard warns, under sound and skewed holdouts.

Usage: python -m benchmarks.audit.guard_alarms CIFAR100
"""

import logging
import sys
from collections import defaultdict
from pathlib import Path

import pandas as pd

from benchmarks.tables import publish
from holdfair.guided import loop
from holdfair.guided.trainer import Classification
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe


def step_of_warning(job):
    bench = Classification(job)
    guide, model = bench.guide_and_model()
    feed = bench.feed(job.train)
    steps = loop.train(model, guide, feed, job.settings, pause_at=range(0, 1200, 64))
    return next((step for step, _ in steps if guide.guard.starved), None)


def main(cifar):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    recipe = load_recipe("cifar-repair")
    warned = defaultdict(list)
    for trial, job in plan(recipe, lambda data: read_source(data, cifar))[0].items():
        if trial.arm.guide == "rho-loss" and not trial.arm.variant:
            warned[trial.arm.experiment, trial.arm.holdout].append(step_of_warning(job))
    counts = pd.Series({arm: sum(step is not None for step in s) for arm, s in warned.items()})
    publish("guard", counts.unstack(sort=False).add_suffix(" holdout").reset_index(names="skew"))
    print("The steps of the warnings:", dict(warned))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
