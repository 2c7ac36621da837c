"""The `tuned` settings of the `methods` recipe: `python -m benchmarks.methods.tune DATA`.

Every guide gets three tries on each task, under the balanced holdout and a seed that the recipe
does not use. Of the tries within a point of the best accuracy, the one with the highest worst-group
TPR wins. Both are measured on pool rows that are neither trained on nor in the holdout.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import joblib
import numpy as np

from holdfair import group_metrics
from holdfair.guided import loop
from holdfair.guided.feeds import class_probabilities
from holdfair.guided.trainer import Classification
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe

RATES = [{"learning_rate": rate} for rate in (7e-4, 2e-3, 6e-3)]
TRIES = {
    "group-dro": [{"strength": strength} for strength in (0.1, 1, 10)],
    "reducr": [{"strength": strength} for strength in (0.1, 1, 10)],
    "reweight": [{"strength": strength} for strength in (1, 2, 4)],
    "forml": [{"strength": strength} for strength in (0.3, 1, 3)],
    "divdis": [{"strength": strength} for strength in (0.1, 1, 10)],
}


def scores(job):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    fitted, results = {}, []
    for changes in TRIES.get(job.settings.guide, RATES):
        bench = Classification(replace(job, settings=replace(job.settings, **changes)))
        if reference := fitted.get(bench.settings.of_reference):
            bench.reference = lambda kind, reference=reference: reference
        guide, model = bench.guide_and_model()
        fitted.setdefault(bench.settings.of_reference, bench.used)
        list(loop.train(model, guide, bench.feed(job.train), bench.settings))
        guesses = class_probabilities(guide.finished(model), bench.feed(job.test)).argmax(axis=1)
        metrics = group_metrics(job.test.labels, guesses, job.test.groups, positive=job.positive_id)
        results.append((changes, metrics.accuracy.value, 1 - metrics.max_fnr.value))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--guides", nargs="+")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    recipe = load_recipe("methods", ["seeds=[11]"])
    for name in options.only or [name for name, each in recipe.experiments.items() if each.tuned]:
        experiment = replace(recipe.experiments[name], tuned={}, repaired=False)
        experiment = replace(experiment, guides=tuple(options.guides or experiment.guides))
        source = read_source(experiment.data or recipe.data, options.data)
        source = replace(source, test=source.pool)
        planned = plan(replace(recipe, experiments={name: experiment}), lambda _, s=source: s)[0]
        jobs = [job for trial, job in planned.items() if trial.arm.holdout in (None, "balanced")]
        unused = unused_rows(jobs[-1], source, experiment.data or recipe.data)
        jobs = [replace(job, test=job.test.take(unused)) for job in jobs]
        every = joblib.Parallel(options.workers)(map(joblib.delayed(scores), jobs))
        print(f"\n[experiments.{name}.tuned]")
        for job, results in zip(jobs, every, strict=True):
            least = max(accuracy for _, accuracy, _ in results) - 0.01
            close = (result for result in results if result[1] >= least)
            ((key, value),) = max(close, key=lambda result: result[2])[0].items()
            tried = ", ".join(
                f"{100 * accuracy:.1f}/{100 * tpr:.1f}" for _, accuracy, tpr in results
            )
            print(f"{job.settings.guide}.{key} = {value}  # {tried}", flush=True)


def unused_rows(job, source, data):
    """Of the pool, and of no entity that is trained on."""
    is_used = np.isin(job.test.ids, np.concatenate([job.train.ids, job.holdout.ids]))
    if data.entity:
        entities = source.pool.column(data.entity)
        is_used |= entities.isin(entities.iloc[job.train.ids]).to_numpy()
    return np.random.default_rng(0).permutation(np.flatnonzero(~is_used))[:8000]


if __name__ == "__main__":
    main()
