"""How far weights without labels pull: `python -m benchmarks.generation.pull DATA`.

Pull is the share of the way from the training rows' group shares to the holdout's. It is measured
on true groups, and on groups as read by a CNN that learned from other rows' pixels.
"""

import logging
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from benchmarks.tables import publish
from holdfair.core.draws import Composition, draw_holdout, effective_share, halves, largest_draw
from holdfair.core.settings import DEFAULT_ENCODER, Settings
from holdfair.generation.diffusion import fit_attribute_classifier
from holdfair.generation.fairgen import density_ratios
from holdfair.guided.descriptors import describe_rows
from holdfair.guided.feeds import SplitFeed
from holdfair.io.datasets import read_digits
from holdfair.io.reading import read_rows
from holdfair.model.encoders.features import embedded
from holdfair.model.encoding import Encoding

CPU, READER_STEPS = torch.device("cpu"), 1500


def splits(train, test, group):
    encoding = Encoding.fit(train, None, [group], Settings())
    return [encoding.apply(rows, [group]) for rows in (train, test)]


def skewed(pool, ratio, most, seed):
    """Half of the pool to train on, and from the other half a holdout with geometric shares."""
    train, rest = map(pool.take, halves(len(pool), seed, pool.group))
    order = np.random.default_rng([seed, 1]).permutation(pool.group.categories).tolist()
    shares = Composition.geometric(order, ratio)
    rows = min(most, largest_draw(rest.group, shares))
    return train, rest.take(draw_holdout(rest.groups, shares.amounts, rows, seed=seed))


def digits(_):
    pool, _ = splits(*read_digits(), "digit")
    for seed in range(20):
        yield seed, skewed(pool, 20, 300, seed), None


def cifar(data):
    rows = (read_rows(data / "cifar100", role) for role in ("train", "test"))
    pool, test = splits(*rows, "coarse_label")
    guess = fit_attribute_classifier(test, READER_STEPS, CPU)
    read, pool = guess(pool).iloc[:, 0].array, embedded(pool, DEFAULT_ENCODER)
    for seed in range(3):
        sets = skewed(pool, 30, 5000, seed)
        yield seed, sets, [read[each.ids] for each in sets]


def fairface(data):
    files = {"train": "fairface_label_train.csv", "test": "fairface_label_val.csv"}
    rows = (read_rows(data / "fairface32" / name, role) for role, name in files.items())
    pool, test = splits(*rows, "gender")
    guess = fit_attribute_classifier(test, READER_STEPS, CPU)
    for seed in range(3):
        sides = zip(halves(len(pool), seed), (0.1, 0.5), (20_000, 4000), strict=True)
        sets = [
            half.take(draw_holdout(half.groups, {"Male": men, "Female": 1 - men}, size, seed=seed))
            for rows, men, size in sides
            for half in [pool.take(rows)]
        ]
        yield seed, sets, [guess(each).iloc[:, 0].array for each in sets]


def pull(weights, ours, theirs):
    """With the effective sample as a share of that of weights by group with the same pull."""
    before, after, wanted = (
        np.bincount(groups.codes, each, len(groups.categories)) / len(groups)
        for groups, each in [(ours, None), (ours, weights), (theirs, None)]
    )
    way = wanted - before
    gone = (after - before) @ way / (way @ way)
    return gone, 100 * effective_share(weights) * (1 + gone**2 * (way**2 / before).sum())


def measure(task, data):
    for seed, (train, holdout), read in task(data):
        features = describe_rows(SplitFeed(train, CPU), SplitFeed(holdout, CPU))
        for sharpen in (False, True) if task is fairface else (False,):
            settings = Settings(seed=seed, match_groups=False, sharpen=sharpen, repair="none")
            weights, details = density_ratios(features, train.groups, holdout.groups, settings)
            true = pull(weights, train.group, holdout.group)
            as_read = pull(weights, *read) if read else (None, None)
            yield {
                "data": TITLES[task] + (", with `--sharpen`" if sharpen else ""),
                "pull": true[0],
                "pull, as read": as_read[0],
                "effective sample (%)": 100 * details["effective_share"],
                "of the ideal (%)": true[1],
                "of the ideal, as read (%)": as_read[1],
            }


def summary(values):
    if values.isna().all():
        return None
    if "%" in values.name:
        return f"{values.mean():.0f}"
    return f"{values.mean():.2f} ({values.min():.2f} to {values.max():.2f})"


TITLES = {digits: "digits", cifar: "CIFAR-100", fairface: "FairFace"}

if __name__ == "__main__":
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    frame = pd.DataFrame(row for task in TITLES for row in measure(task, Path(sys.argv[1])))
    frame.to_csv(sys.stderr)
    by_data = frame.set_index("data").astype(float).groupby("data", sort=False)
    publish("pull", by_data.apply(lambda rows: rows.apply(summary)).reset_index())
