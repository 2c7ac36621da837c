"""500 more labels for a 100:1 holdout, as planned or at random, under unrepaired RHO-Loss.

Usage: python -m benchmarks.audit.planned_labels CIFAR100
"""

import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from holdfair import plan_holdout
from holdfair.commands.train import run_job
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import moved
from holdfair.study.grid import Arm
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe

BUDGET = 500


def worst_tpr(job):
    with TemporaryDirectory() as folder:
        return 1 - run_job(job, Path(folder)).metrics_by("coarse_label")["max_fnr"]["value"]


def main(cifar):
    recipe = load_recipe("cifar-repair")
    source = read_source(recipe.data, cifar)
    results = {"before": {}, "random": {}, "planned": {}}
    for trial, job in plan(recipe, lambda _: source)[0].items():
        if trial.arm != Arm("coarse", "balanced", "100:1", "rho-loss"):
            continue
        every = job.encoding.apply(source.pool, ["coarse_label"])
        every = replace(every, source=job.train.source, encoder=job.train.encoder)
        spare = np.setdiff1d(every.ids, np.union1d(job.train.ids, job.holdout.ids))
        chosen = plan_holdout(
            every.take(spare).groups,
            holdout=job.holdout.groups,
            group="coarse_label",
            target="equal",
            budget=BUDGET,
            seed=trial.seed,
        )
        added = {
            "before": spare[:0],
            "random": np.random.default_rng(trial.seed).choice(spare, BUDGET, replace=False),
            "planned": spare[chosen.rows["row"]],
        }
        for name, rows in added.items():
            holdout = every.take(np.union1d(job.holdout.ids, rows))
            results[name][trial.seed] = worst_tpr(replace(job, holdout=holdout))
    for before, after in ("before", "random"), ("before", "planned"), ("random", "planned"):
        change = Mean.of_change(results[before], results[after])
        print(moved(f"From {before} to {after}, the worst class's TPR", change))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
