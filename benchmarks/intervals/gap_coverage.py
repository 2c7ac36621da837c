"""How often the intervals cover the truth: `python -m benchmarks.intervals.gap_coverage`."""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.stats import binom

from benchmarks.tables import publish
from holdfair.metrics.counts import Counts
from holdfair.metrics.estimates import exact_interval
from holdfair.metrics.gaps import gap_interval, highest_rate
from holdfair.metrics.generative import compare, frechet_gap, generated_shares

SIZES = {
    "10 each": lambda groups: np.full(groups, 10),
    "100 each": lambda groups: np.full(groups, 100),
    "5,000 each": lambda groups: np.full(groups, 5000),
    "3 to 3,000": lambda groups: np.geomspace(3, 3000, groups).round().astype(int),
}
PAIRS = (1, 1), (3, 3), (5, 8), (10, 10), (10, 30), (30, 30), (3, 300), (20, 200), (100, 100)


def true_rates(groups):
    """Equal rates first; then one group behind, half behind, an even spread and two outliers."""
    yield from (np.full(groups, rate) for rate in (0.01, 0.5, 0.8, 0.99))
    place = np.linspace(0, 1, groups)
    outliers = np.r_[0, np.full(groups - 2, 0.5), 1]
    for low, high in (0.49, 0.51), (0.3, 0.7), (0.9, 0.995):
        for shape in place > 0, place > 0.5, 1 - place, outliers:
            yield low + (high - low) * shape


def simulate(rates, rows, trials, rng):
    """Coverage of the gap and of maxFNR, and the gap's width against simultaneous bounds."""
    hits = rng.binomial(rows, rates, (trials, len(rows)))
    low, high = np.transpose([gap_interval(trial, rows) for trial in hits])
    worst = [highest_rate(Counts.independent(rows - trial, rows)) for trial in hits]
    lows, highs = exact_interval(hits, rows, 0.05 / len(rows))
    baseline = highs.max(1) - lows.min(1) - (lows.max(1) - highs.min(1)).clip(0)
    return (
        np.mean((low <= np.ptp(rates)) & (np.ptp(rates) <= high)),
        np.mean([fnr.low <= 1 - rates.min() <= fnr.high for fnr in worst]),
        (high - low).mean() / baseline.mean(),
    )


def enumerate_pair(rows):
    """The exact lowest coverage for two groups, over a fine grid of both true rates."""
    outcomes = np.array(list(product(range(rows[0] + 1), range(rows[1] + 1))))
    low, high = np.transpose([gap_interval(hits, np.array(rows)) for hits in outcomes])
    grid = np.r_[0.001, 0.005, np.linspace(0.01, 0.99, 99), 0.995, 0.999]
    first, second = (binom.pmf(outcomes[:, i], rows[i], grid[:, None]) for i in (0, 1))
    return min(
        (first[i] * second[j]) @ ((low <= abs(p - q)) & (abs(p - q) <= high))
        for (i, p), (j, q) in product(enumerate(grid), repeat=2)
    )


def distance_coverage(size, features, shift, scale, trials, rng):
    """Coverage of the mean Fréchet distance, KID and gap, on skewed features like a network's."""
    spread = np.arange(1, features + 1) ** -0.5
    spread *= np.sqrt(features / (spread @ spread))

    def draw(shift=0.0, scale=1.0):
        return np.maximum(rng.normal(shift, scale * spread, (size, features)), 0)

    runs = [compare(draw(), draw(shift, scale), size, rng) for _ in range(trials)]
    perfect = [compare(draw(), draw(), size, rng) for _ in range(trials)]
    gaps = [frechet_gap({"a": a, "b": b}) for a, b in zip(runs, perfect, strict=True)]
    frechet, kid = np.mean([(run.frechet.value, run.kid.value) for run in runs], axis=0)
    is_perfect = (shift, scale) == (0, 1)
    gap = 0 if is_perfect else abs(frechet - np.mean([run.frechet.value for run in perfect]))
    return (
        np.mean([covers(run.frechet, frechet) for run in runs]),
        np.mean([covers(run.kid, 0 if is_perfect else kid) for run in runs]),
        np.mean([covers(each, gap) for each in gaps]),
    )


def share_coverage(shares, recall, real_rows, samples, trials, rng):
    """Coverage of the worst-covered share and of the discrepancy, in the trials that invert."""
    count = len(shares)

    def guess(groups):
        wrong = (groups + rng.integers(1, min(count, 4), len(groups))) % count
        return np.where(rng.random(len(groups)) < recall, groups, wrong)

    real = np.repeat(np.arange(count), real_rows)
    runs = [
        generated_shares(real, guess(real), guess(rng.choice(count, samples, p=shares)))
        for _ in range(trials)
    ]
    runs = [run for run in runs if run.reason is None]
    return (
        np.mean([list(map(covers, run.corrected, shares)) for run in runs], axis=0).min(),
        np.mean([covers(run.discrepancy, np.linalg.norm(shares - 1 / count)) for run in runs]),
    )


def covers(estimate, truth):
    return estimate.low - 1e-12 <= truth <= estimate.high + 1e-12


def percent(share):
    return f"{share:.1%}"


def for_groups(groups, trials, rng):
    runs = [
        [simulate(rates, sizes(groups), trials, rng) for rates in true_rates(groups)]
        for sizes in SIZES.values()
    ]
    gap, worst, width = np.transpose(runs)  # each by rates, then by sizes
    return {
        "groups": groups,
        "gap of zero": percent(gap[:4].min()),
        "real gaps": percent(gap[4:].min()),
        "maxFNR": percent(worst.min()),
        "width against simultaneous Clopper-Pearson": "{:.2f} to {:.2f}".format(
            *np.quantile(width.mean(axis=0), [0, 1])
        ),
    }


def classification(trials, rng):
    publish("coverage-gaps", pd.DataFrame(for_groups(n, trials, rng) for n in (2, 5, 20, 100)))
    print(f"Two groups, every outcome enumerated: {percent(min(map(enumerate_pair, PAIRS)))}")


def generative(trials, rng):
    faults = (0, 1), (0.15, 1), (0.5, 0.7), (0, 1.4)
    shapes = (10, 16), (20, 4), (30, 256), (50, 32), (200, 16)
    distances = [distance_coverage(*s, *f, trials, rng) for s, f in product(shapes, faults)]
    settings = (0.99, 500, 200), (0.9, 100, 2000), (0.7, 100, 2000)
    shares = [
        share_coverage(mix / mix.sum(), *setting, trials, rng)
        for count, setting in product((2, 10), settings)
        for mix in (np.ones(count), np.geomspace(1, 9, count), np.arange(count))
    ]
    lowest = map(percent, [*np.min(distances, axis=0), *np.min(shares, axis=0)])
    names = "Fréchet distance", "KID", "Fréchet gap", "a share", "discrepancy"
    publish("coverage-generators", pd.DataFrame([list(lowest)], columns=names))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--generative", action="store_true", help="check distances and shares")
    options = parser.parse_args()
    (generative if options.generative else classification)(options.trials, np.random.default_rng(0))


if __name__ == "__main__":
    main()
