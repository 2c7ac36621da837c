"""`fit` against plain training, for each way of coming by a holdout. It goes on where it stopped.

python -m benchmarks.designs.harm DATA RESULTS [DRAWS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.designs.draws import DESIGNS, drawn, trained
from benchmarks.designs.sets import EVERY_SET, SETTLED_ON, TABLES, kinds_of_labels, load
from benchmarks.tables import publish
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic
from holdfair.labels.rates import LabelRates
from holdfair.labels.trial import is_won

FIRST_SEED = 300  # the design was settled on lower ones


def results(known, labels, seed):
    plain = known.figures(known.plain)
    best = known.figures(known.on_true_labels) if labels in ("missed", "invented") else {}
    is_unbiased = known.name in TABLES and labels in ("clean", "even")
    for design, again in DESIGNS:
        if design == "by group" and known.rows.groups["group"].nunique() == 1:
            continue
        found = drawn(known, design, again, seed)
        cell = {"set": known.name, "labels": labels, "design": design, "again": again, "seed": seed}
        try:
            found.require_same_coding()
        except HoldfairError:
            yield cell | {"refused": True}
            continue
        scores, is_corrected = trained(known, found)
        figures = known.figures(scores)
        yield cell | {
            "corrected": is_corrected,
            "won": is_corrected and is_won(found.trial.to_dict()),
            "gain": 100 * (figures["accuracy"] - plain["accuracy"]),
            "bias": is_unbiased and any(LabelRates.of(found).biases()),
            **{rate: 100 * (figures[rate] - best[rate]) for rate in ("tpr", "fpr") if rate in best},
        }


def by_design(draws):
    cells = draws.groupby(["name", "set", "labels"])["gain"].mean().groupby("name")
    each, won = draws.groupby("name"), draws[draws["won"]].groupby("name")
    unbiased = draws[draws["set"].isin(TABLES) & draws["labels"].isin(["clean", "even"])]
    table = {
        "mean gain": draws[draws["labels"] != "clean"].groupby("name")["gain"].mean().round(1),
        "worst cell": cells.min().round(1),
        "worst draw": each["gain"].min().round(1),
        "corrected (%)": (100 * each["corrected"].mean()).round().astype(int),
        "won (%)": (100 * each["won"].mean()).round().astype(int),
        "then no less accurate (%)": won["gain"].agg(
            lambda gains: f"{100 * np.mean(gains >= 0):.0f}"
        ),
        "false bias (%)": (100 * unbiased.groupby("name")["bias"].mean()).round(1),
    }
    return (
        pd.DataFrame(table)
        .loc[draws["name"].unique()]
        .rename_axis("how the rows were checked")
        .reset_index()
    )


def overall(draws):
    def summary(part):
        cells, won = part.groupby(["set", "labels", "name"])["gain"].mean(), part[part["won"]]
        return {
            "draws": f"{len(part):,}",
            "cells over 0.3 behind": f"{np.sum(cells < -0.3)} of {len(cells)}",
            "draws over 3 behind (%)": round(100 * np.mean(part["gain"] < -3), 2),
            "worst draw": round(part["gain"].min(), 1),
            "wins that were no less accurate (%)": round(100 * np.mean(won["gain"] >= 0)),
            "all corrections (%)": round(100 * np.mean(part["gain"][part["corrected"]] >= 0)),
        }

    is_settled = draws["set"].isin(SETTLED_ON)
    parts = {"those that holdfair was tuned on": is_settled, "the others": ~is_settled}
    return pd.DataFrame([{"sets": name, **summary(draws[rows])} for name, rows in parts.items()])


def biased_tables(draws):
    planned = draws[(draws["design"] == "planned") & draws["labels"].isin(["missed", "invented"])]
    rates = planned.groupby(["set", "labels"], sort=False)[["tpr", "fpr"]]
    worst = rates.agg(lambda gaps: gaps.iloc[gaps.abs().argmax()])
    table = pd.concat([rates.mean().add_prefix("mean "), worst.add_prefix("worst ")], axis=1)
    return table.map("{:+.1f}".format).reset_index()


def main(folder, out, draws=20):
    out.mkdir(parents=True, exist_ok=True)
    seeds = range(FIRST_SEED, FIRST_SEED + int(draws))
    cells = [
        (seed, name, labels)
        for seed in seeds
        for name in EVERY_SET
        for labels in kinds_of_labels(name)
        if name not in TABLES or seed % 4 < 2  # trees take far longer, and get half the draws
    ]
    paths = [out / "harm-{1}-{2}-{0}.csv".format(*cell) for cell in cells]
    for (seed, name, labels), path in zip(cells, paths, strict=True):
        if not path.exists():
            known = load(name, labels, folder, out, seed)
            with atomic(path) as scratch:
                pd.DataFrame(results(known, labels, seed)).to_csv(scratch, index=False)
    found = pd.concat(map(pd.read_csv, paths), ignore_index=True)
    print(found["gain"].isna().sum(), "draws were refused.")
    found = found.dropna(subset="gain").astype({"corrected": bool, "won": bool, "bias": bool})
    found["name"] = found["design"] + np.where(found["again"], "", ", separate rows")
    publish("designs-overall", overall(found))
    publish("designs-harm", by_design(found))
    publish("designs-biased-tables", biased_tables(found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
