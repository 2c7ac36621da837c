"""`fit --quality best` on CIFAR-100N's 100 classes, with 2,000 checked rows.

python -m benchmarks.learners.best_images DATA [TRAINING_ROWS] [TEST_ROWS]

A timed command starts from the image files, with an empty cache. Run nothing else meanwhile.
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import holdfair
from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.speed.race import data_flags, write_sets
from benchmarks.tables import publish


def main(data, training_rows=48_000, test_rows=10_000):
    with TemporaryDirectory() as scratch:
        write_sets(data, folder := Path(scratch), seed=0)
        for role, rows in ("train", training_rows), ("test", test_rows):
            path = folder / f"{role}.parquet"
            pd.read_parquet(path).sample(rows, random_state=1).to_parquet(path, index=False)
        os.environ["HOLDFAIR_CACHE"] = str(folder / "cache")
        checked = [*data_flags(folder), "--drawn=random"]
        unchecked = [flag for flag in data_flags(folder) if "--holdout" not in flag]
        arms = {
            "the default": (checked, True),
            "`best`": ([*checked, "--quality=best"], True),
            "plain training on `best`'s features": ([*unchecked, "--quality=best"], False),
        }
        found = []
        for place, (name, (flags, is_timed)) in enumerate(arms.items()):
            seconds, _ = run(*HOLDFAIR, "fit", *flags, "--out", out := folder / str(place))
            accuracy = holdfair.Run.open(out).metrics["accuracy"]["value"]
            found.append((name, f"{100 * accuracy:.1f}", f"{seconds / 60:.1f}" * is_timed))
    columns = f"{training_rows:,} training images", "accuracy (%)", "minutes"
    publish("best-images", pd.DataFrame(found, columns=columns))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
