"""When the guard warns, under sound and skewed holdouts.

Usage: python -m benchmarks.audit.guard_alarms CIFAR100
"""

import logging
import sys
from collections import defaultdict
from pathlib import Path

from holdfair.jobs.classification import Classification
from holdfair.study.plan import plan
from holdfair.study.recipes import load_recipe
from holdfair.study.sources import read_source
from holdfair.training import loop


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
    for arm, steps in warned.items():
        print(*arm, steps)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
