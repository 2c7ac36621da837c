"""Whole runs in two processes against one: how far do picks, weights and accuracy drift?

python -m benchmarks.scaling.ranks
"""

import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from safetensors.numpy import load_file
from sklearn.datasets import load_digits

from benchmarks.tables import publish
from holdfair import Run

TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "-m"]


def trained(guide, out, *launcher):
    words = ["train", "--train=digits.csv", "--split", "--label=target", f"--guide={guide}"]
    subprocess.run(
        [sys.executable, "-m", *launcher, "holdfair", *words, f"--out={out}"],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    )
    run = Run.open(out)
    picks = pd.read_parquet(run.file("picks.parquet"))["picks"]
    return picks, load_file(run.file("model.safetensors")), run.metrics["accuracy"]["value"]


rows = []
with TemporaryDirectory() as scratch, chdir(scratch):
    load_digits(as_frame=True).frame.to_csv("digits.csv", index=False)
    for guide in "uniform", "fairgen", "rho-loss", "reweight":
        one, two = trained(guide, Path(guide, "one")), trained(guide, Path(guide, "two"), *TORCHRUN)
        picks, weights, accuracy = zip(one, two, strict=True)
        moved = (picks[0] - picks[1]).abs().sum() / 2 / picks[0].sum()
        gap = max(abs(weights[0][name] - weights[1][name]).max() for name in weights[0])
        rows.append([f"`{guide}`", f"{moved:.2%}", f"{gap:.0e}", *map("{:.1%}".format, accuracy)])
columns = "guide", "picks or row weight that moved", "largest difference in a model weight"
publish("ranks", pd.DataFrame(rows, columns=[*columns, "accuracy in one process", "in two"]))
