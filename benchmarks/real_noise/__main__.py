"""`fit` and `labels` against their rivals, on the cells of the recipe `real-noise`.

python -m benchmarks.real_noise DATA OUT [--only NAME ...] [--set KEY=VALUE ...]

Each data set and seed is kept in OUT when it is done, so a rerun goes on where this one stopped.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pandas as pd

from benchmarks.real_noise import cells, tables
from holdfair.study.recipe import load_recipe


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--only", nargs="+", help="experiments to run; no table is stored")
    parser.add_argument("--set", action="append", default=[], help="as for `holdfair study`")
    parser.add_argument("--workers", type=int, default=os.cpu_count())
    given = parser.parse_args()
    recipe = load_recipe("real-noise", given.set)
    given.out.mkdir(parents=True, exist_ok=True)
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        pending = [
            pool.submit(cells.stored_results, recipe, name, seed, given.data, given.out)
            for seed in recipe.seeds
            for name in given.only or recipe.experiments
        ]
        results = pd.concat(each.result() for each in pending)
    if given.only:
        print(results.pivot_table("accuracy", "method", tables.CELL, sort=False).to_string())
    else:
        tables.publish_tables(results)


if __name__ == "__main__":
    main()
