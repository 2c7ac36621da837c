"""Time `group_metrics`, and check it against Fairlearn: `python benchmarks/metrics_speed.py`."""

import argparse
from time import perf_counter

import numpy as np
import pandas as pd
from fairlearn.metrics import MetricFrame, false_positive_rate, true_positive_rate

from holdfair.metrics import group_metrics


def timed(work):
    start = perf_counter()
    return work(), perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--groups", type=int, default=100)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    label = rng.integers(2, size=options.rows)
    numbers = pd.DataFrame(
        {
            "label": label,
            "prediction": np.where(rng.random(options.rows) < 0.8, label, 1 - label),
            "group": rng.integers(options.groups, size=options.rows),
        }
    )

    print(f"{options.rows:,} rows, {options.groups} groups")
    for name, data in {"integers": numbers, "strings": numbers.astype(str)}.items():
        runs = [timed(lambda data=data: group_metrics(*data, data=data)) for _ in range(5)]
        results, seconds = zip(*runs, strict=True)
        print(f"holdfair, {name}, with intervals: {np.median(seconds):.3f} s (median of 5)")

    theirs, seconds = timed(
        lambda: MetricFrame(
            metrics={"tpr": true_positive_rate, "fpr": false_positive_rate},
            y_true=numbers.label,
            y_pred=numbers.prediction,
            sensitive_features=numbers.group,
        )
    )
    print(f"Fairlearn, integers, without intervals: {seconds:.3f} s")
    ours = results[0]
    rates = ours.to_frame()[["tpr", "fpr"]].to_numpy() - theirs.by_group.to_numpy()
    gaps = [ours.tprd.value, ours.fpr_gap.value] - theirs.difference().to_numpy()
    print(f"largest difference: {abs(rates).max():.1e} in a rate, {abs(gaps).max():.1e} in a gap")


if __name__ == "__main__":
    main()
