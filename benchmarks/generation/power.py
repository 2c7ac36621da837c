"""How many samples and seeds resolve a gap: `python -m benchmarks.generation.power CIFAR100`.

Real training images of `cifar-generative-quick` stand in for samples. A tenth are of the minority,
and those are blurred by a known amount. Training's own luck is not in these figures.
"""

import logging
import sys
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter
from scipy.stats import nct, t

from benchmarks.tables import publish
from holdfair.generation.extractors import load_extractor
from holdfair.guided.feeds import SplitFeed
from holdfair.metrics.generative import compare
from holdfair.study.plan import plan, read_source
from holdfair.study.recipe import load_recipe

BLURS, SAMPLES, DRAWS = (0.4, 0.5, 0.6), (1000, 4000), 20


def seeds_needed(change, spread):
    """For a t-test at 5% to have a power of 80%."""
    for seeds in range(2, 100):
        if nct.sf(t.isf(0.025, seeds - 1), seeds - 1, change / spread * seeds**0.5) >= 0.8:
            return seeds
    return "100 or more"


def main(place):
    logging.getLogger("holdfair").setLevel(logging.ERROR)
    recipe = load_recipe("cifar-generative-quick", ["seeds=[0]"])
    job = next(iter(plan(recipe, partial(read_source, place=place))[0].values()))
    feed, rng = partial(SplitFeed, device=torch.device("cpu")), np.random.default_rng(0)
    extractor = load_extractor("patches", feed(job.test))

    def features(split, group, blur=0):
        rows = split.take(np.flatnonzero(split.group == group))
        pixels = gaussian_filter(rows.inputs().astype(float), (0, blur, blur, 0)).round()
        rows = replace(rows, source=pixels.astype(np.uint8), ids=np.arange(len(rows)))
        return extractor.features(feed(rows)).astype(float)

    def distance(real, pool, count, size):
        return compare(real, rng.permutation(pool)[:count], size, rng).frechet.value

    plants, landscapes = (
        partial(distance, features(job.test, group)) for group in ("plants", "landscapes")
    )
    sharp, others = (features(job.pool, group) for group in ("plants", "landscapes"))

    def gap(minority, share, samples):
        size = samples // 10
        rare = plants(minority, round(share * samples), size)
        return rare - landscapes(others, round((1 - share) * samples), size)

    rows = []
    for blur, samples in product(BLURS, SAMPLES):
        blurred = features(job.pool, "plants", blur)
        changes = [gap(blurred, 0.1, samples) - gap(sharp, 0.5, samples) for _ in range(DRAWS)]
        change, spread = np.mean(changes), np.std(changes, ddof=1)
        figures = f"{samples:,}", f"{change:.2f}", f"{spread:.2f}"
        rows.append((blur, *figures, seeds_needed(change, spread)))
    names = ["blur (pixels)", "samples", "rise in the gap", "its spread", "seeds needed"]
    publish("power", pd.DataFrame(rows, columns=names))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
