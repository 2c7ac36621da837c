"""Three planned rounds against as many random checks, where a tenth of the rows is wronged.

python -m benchmarks.designs.plans DATA RESULTS [DRAWS] [FIRST_SEED]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.designs.draws import drawn, in_rounds, label_model
from benchmarks.designs.sets import load
from benchmarks.tables import publish
from holdfair.labels.rates import LabelRates

BUDGETS = {"random": (75, 150, 300, 600), "planned": (75, 150, 600)}


def figures(known, found):
    rates, truth = LabelRates.of(found), known.rows.labels[: known.size]
    group = rates.groups.categories.get_loc(known.wronged)
    missed, share = rates.wrong(1)[group], rates.shares()[group][known.table.classes[1]]
    ours = rates.grouping.codes == group
    true_missed = np.mean(known.given[ours & (truth == 1)] == 0)
    return {
        "bias found (%)": any(each == group for each, *_ in rates.biases()),
        "width, its missed positives": missed.high - missed.low,
        "width, its true share": share.high - share.low,
        "coverage (%)": np.mean(
            [
                missed.low <= true_missed <= missed.high,
                share.low <= truth[ours].mean() <= share.high,
            ]
        ),
    }


def results(known, seed):
    for design, budgets in BUDGETS.items():
        for checks in budgets:
            found = (
                in_rounds(known, checks, seed)
                if design == "planned"
                else drawn(known, design, True, seed, checks)
            )
            yield {"design": design, "checks": checks, **figures(known, found)}
    kept = 400 + np.random.default_rng(seed).integers(1, 200)  # part of the last plan's third round
    stopped = label_model(known, found.data.originals[:kept], found.data.sampling[:kept])
    yield {
        "design": "planned, and stopped early",
        "checks": "401 to 599",
        **figures(known, stopped),
    }


def main(folder, out, draws=30, first=100):
    known, seeds = (
        load("adult-minority", "missed", folder, out),
        range(int(first), int(first) + int(draws)),
    )
    found = pd.DataFrame([row for seed in seeds for row in results(known, seed)])
    publish(
        "designs-plans",
        (100 * found.groupby(["design", "checks"], sort=False).mean()).round(1).reset_index(),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
