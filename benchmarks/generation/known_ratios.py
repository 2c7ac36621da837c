"""FairGen's label-free weights on tables whose true ratios are known."""

import logging

import numpy as np
import pandas as pd

import holdfair
from benchmarks.tables import publish

COLUMNS, TRAIN_ROWS, HOLDOUT_ROWS, SEEDS = 20, 5000, 1000, range(5)


def table(rows: int, share: float, shape: str, rng: np.random.Generator):
    in_group = np.arange(rows) < share * rows
    values = rng.normal(size=(rows, COLUMNS))
    if shape == "clusters":
        values[in_group, 0] += 6
    else:  # no single column shows the group
        side = rng.choice([-3, 3], rows)
        values[:, :2] += np.c_[side, np.where(in_group, side, -side)]
    return values, in_group


def main() -> None:
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    results = []
    for shape, ours, theirs in [
        ("clusters", 0.5, 0.9),
        ("clusters", 0.5, 0.65),
        ("clusters", 0.1, 0.5),
        ("xor", 0.5, 0.9),
    ]:
        ideal = 1 / (theirs**2 / ours + (1 - theirs) ** 2 / (1 - ours))
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            train, in_group = table(TRAIN_ROWS, ours, shape, rng)
            reference = holdfair.fit_weights(train, table(HOLDOUT_ROWS, theirs, shape, rng)[0])
            error = abs(np.average(in_group, weights=reference.values) - theirs)
            results.append(
                (
                    f"{shape}, {ours:.0%} to {theirs:.0%}",
                    100 * error,
                    100 * reference.details["effective_share"] / ideal,
                )
            )
    frame = pd.DataFrame(results, columns=["case", "error (points)", "of ideal sample (%)"])
    worst = {"error (points)": "max", "of ideal sample (%)": "min"}
    publish("known-ratios", frame.groupby("case", sort=False).agg(worst).round(1).reset_index())


if __name__ == "__main__":
    main()
