"""Whole commands against the clock, on CIFAR-100N: `python -m benchmarks.speed.race DATA OUT`.

DATA holds `cifar100/` as Parquet, and `cifar100n/labels.parquet`. Each command starts from the
image files with an empty cache, and ends with its guesses for the test rows. A rerun goes on with
the commands that are missing.
"""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.tables import publish
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.model.encoders.images import load_encoder

SEEDS, HOLDOUT_ROWS = (0, 1, 2), 2000
ROLES = "train", "holdout", "test"
PUBLISHED = (
    *("train", "--model=head", "--guide=rho-loss", "--repair=none", "--scoring=exact"),
    *("--reference-criterion=loss", "--reference-steps=600", "--precision=auto"),
    *("--steps=3000", "--batch-size=64", "--learning-rate=2e-3", "--keep=0.25"),
)
# Each arm's method, and the side at which the encoder sees its images.
ARMS = ("plain", 128), ("fit", 112), ("plain", 80), ("fit", 64)
# RHO-Loss only sets an accuracy to reach, so it reuses the features that this arm leaves.
BEFORE_RHO_LOSS = "fit", 112
TITLES = {"plain": "plain loop", "fit": "`fit`", "RHO-Loss": "published RHO-Loss"}


def write_sets(data, folder, seed):
    """The holdout has true labels, and the other training images have the crowd's."""
    pool, test = (
        pd.read_parquet(sorted((data / "cifar100").glob(f"{name}*.parquet")))
        for name in ("train", "test")
    )
    crowd = pd.read_parquet(data / "cifar100n/labels.parquet")["noisy_fine"].astype(int)
    # With a bare seed of 0, a draw could undo the shuffle that mixed the files' classes.
    held = np.random.default_rng([seed, HOLDOUT_ROWS]).choice(len(pool), HOLDOUT_ROWS, False)
    is_held = pool.index.isin(held)
    assert pool["fine_label"][is_held].nunique() == pool["fine_label"].nunique()
    sets = {
        "train": pool.assign(label=crowd)[~is_held],
        "holdout": pool.assign(label=pool["fine_label"])[is_held],
        "test": test.assign(label=test["fine_label"]),
    }
    for name, table in sets.items():
        table[["img", "label"]].to_parquet(folder / f"{name}.parquet", index=False)
    return test["fine_label"].to_numpy()


def data_flags(folder):
    return ["--label=label", *(f"--{role}={folder / role}.parquet" for role in ROLES)]


def timed_guesses(method, side, seed, folder):
    os.environ["HOLDFAIR_CACHE"] = str(folder / "cache")
    if method == "plain":
        seconds, _ = run("-m", "benchmarks.speed.peer", folder, side, seed)
        return seconds, np.load(folder / "guesses.npy")
    out = folder / method
    flags = [*data_flags(folder), f"--encoder-size={side}", f"--seed={seed}", f"--out={out}"]
    seconds, _ = run(*HOLDFAIR, *(["fit"] if method == "fit" else PUBLISHED), *flags)
    predictions = pd.read_parquet(out / "predictions.parquet")
    return seconds, predictions["prediction"].astype(int).to_numpy()


def results_of(data, arm, seed):
    method, side = arm
    with TemporaryDirectory() as scratch:
        truth = write_sets(data, Path(scratch), seed)
        for each in [method, "RHO-Loss"] if arm == BEFORE_RHO_LOSS else [method]:
            seconds, guesses = timed_guesses(each, side, seed, Path(scratch))
            recalls = 100 * pd.Series(guesses == truth).groupby(truth).mean()
            yield {
                "method": each,
                "side": side,
                "seed": seed,
                "seconds": round(seconds, 1) if each == method else None,
                "accuracy": round(recalls.mean(), 2),
                "worst class": round(recalls.min(), 2),
            }


def spread(values, digits):
    if values.isna().all():
        return "not timed"
    mean, low, high = (f"{each:.{digits}f}" for each in values.agg(["mean", "min", "max"]))
    return f"{mean} ({low} to {high})"


def summary(method, side, runs):
    return {
        "arm": TITLES[method],
        "image side": side,
        "seeds": len(runs),
        "seconds": spread(runs["seconds"], 0),
        "accuracy (%)": spread(runs["accuracy"], 1),
        "worst class's recall (%)": spread(runs["worst class"], 1),
    }


def main(data, out):
    out.mkdir(parents=True, exist_ok=True)
    load_encoder(DEFAULT_ENCODER)  # so that no command waits for the download
    results = []
    for seed in SEEDS:
        for arm in ARMS[:: (-1) ** seed]:
            if not (path := out / f"{arm[0]}-{arm[1]}-{seed}.json").exists():
                path.write_text(json.dumps(list(results_of(data, arm, seed))))
            results += json.loads(path.read_text())
    by_arm = pd.DataFrame(results).groupby(["method", "side"], sort=False)
    publish("race", pd.DataFrame(summary(*arm, runs) for arm, runs in by_arm))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
