"""Find starved fine classes without their labels: `python -m benchmarks.audit.regions CIFAR100`."""

import argparse
from pathlib import Path

import numpy as np

from holdfair import draw_holdout
from holdfair.audit.regions import uncovered_regions
from holdfair.core.draws import Composition, halves
from holdfair.core.settings import DEFAULT_ENCODER, Settings
from holdfair.io.reading import read_rows
from holdfair.model.encoders.features import embedded
from holdfair.model.encoding import Encoding


def regions_of(train, holdout):
    return uncovered_regions(train.inputs(), holdout.inputs(), train.labels, holdout.labels)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cifar", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    options = parser.parse_args()
    rows = read_rows(options.cifar, "train")
    encoding = Encoding.fit(rows, "coarse_label", ["fine_label"], Settings())
    every = embedded(encoding.apply(rows, ["fine_label"]), DEFAULT_ENCODER)

    print("seed | regions | of the 10 most starved | regions in the 50 most starved | if sound")
    for seed in options.seeds:
        train, pool = map(every.take, halves(len(every), seed, every.group))
        order = list(np.random.default_rng(seed).permutation(every.group.categories))
        shares = Composition.geometric(order, 100).shares
        regions = regions_of(train, pool.take(draw_holdout(pool.group, shares, 5000, seed=seed)))
        commonest = [train.group[list(r.members)].value_counts().idxmax() for r in regions]
        found = len(set(commonest) & set(order[-10:]))
        apt = sum(name in order[-50:] for name in commonest)
        sound = pool.take(np.random.default_rng(seed).choice(len(pool), 5000, replace=False))
        print(seed, len(regions), found, apt, len(regions_of(train, sound)), sep=" | ", flush=True)


if __name__ == "__main__":
    main()
