"""How often the audit fails sound and skewed holdouts: `python -m benchmarks.audit.alarms`."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from holdfair import audit_holdout
from holdfair.audit import audit_counts


def alarm_rate(trials, population, holdout_shares, rows, rng):
    """The label is binary, and each group has its own rate of positives."""

    def draw(size, shares, positive):
        groups = rng.choice(len(shares), size, p=shares / shares.sum())
        return groups, rng.random(size) < positive[groups]

    alarms = 0
    for _ in range(trials):
        positive = rng.uniform(0.1, 0.6, len(population))
        train, holdout = draw(5 * rows, population, positive), draw(rows, holdout_shares, positive)
        alarms += not audit_counts(train[0], holdout[0], train[1], holdout[1]).passed
    return f"{alarms / trials:.1%}"


def sparse_alarms(trials, rng):
    """Representative holdouts, in which chance leaves many classes or groups empty."""
    tail = np.geomspace(100, 1, 300)
    cases = {
        "300 even classes": lambda rows: [rng.integers(0, 300, rows)] * 2,
        "300 classes, 100:1": lambda rows: [rng.choice(300, rows, p=tail / tail.sum())] * 2,
        "300 classes in 2 groups": lambda rows: [rng.integers(0, n, rows) for n in (2, 300)],
        "a long tail of one-row groups": lambda rows: [rng.zipf(2, rows), rng.random(rows) < 0.3],
        "three attributes": lambda rows: [
            {name: rng.zipf(2, rows).clip(max=6) for name in "abc"},
            rng.random(rows) < 0.1,
        ],
    }
    for name, draw in cases.items():
        for rows in 300, 3000:
            sets = ((draw(20_000), draw(rows)) for _ in range(trials))
            passed = [audit_counts(a[0], b[0], a[1], b[1]).passed for a, b in sets]
            print(f"{name}, {rows} holdout rows: {1 - np.mean(passed):.1%}", flush=True)


def on_adult(path, trials, rng):
    """Honest random splits of a table that repeats rows; more so without its weight column."""
    adult = pd.read_csv(path, header=None, skipinitialspace=True)
    for name, table in {"Adult": adult, "Adult without fnlwgt": adult.drop(columns=2)}.items():
        audits = []
        for _ in range(trials):
            rows = table.sample(frac=1, random_state=rng)
            audits.append(audit_holdout(rows[3000:], rows[:3000], label="14", group=["8", "9"]))
        shared = np.mean([audit.shared_rows for audit in audits])
        alarms = sum(not audit.passed for audit in audits)
        print(f"{name}: {alarms} alarms in {trials} splits, {shared:.0f} shared rows on average")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--adult", type=Path, help="adult.data")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print("groups | holdout rows | sound, equal | sound, uneven | skewed 10:1 | skewed 100:1")
    for groups, rows in (2, 100), (5, 250), (20, 1000), (100, 5000):
        equal, uneven, steep = (np.geomspace(ratio, 1, groups) for ratio in (1, 10, 100))
        sound = [
            alarm_rate(options.trials, shares, shares, rows, rng) for shares in (equal, uneven)
        ]
        skewed = [alarm_rate(options.trials // 4, equal, s, rows, rng) for s in (uneven, steep)]
        print(groups, rows, *sound, *skewed, sep=" | ", flush=True)
    sparse_alarms(options.trials, rng)
    if options.adult:
        on_adult(options.adult, options.trials // 5, rng)


if __name__ == "__main__":
    main()
