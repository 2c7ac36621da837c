"""Score and train on Parquet shards of four times a memory cap, and report the peak.

python benchmarks/memory_cap.py [CAP_IN_GB]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

COLUMNS, SHARD_ROWS = 500, 50_000


def write_shard(path, rows, seed):
    rng = np.random.default_rng(seed)
    values = rng.random((COLUMNS, rows))
    columns = {f"x{place}": column for place, column in enumerate(values)}
    labels = {"y": 1 * (values[0] > 0.5), "g": rng.choice(["a", "b"], rows)}
    pq.write_table(pa.table(columns | labels), path, use_dictionary=False, compression="none")


def within(cap, *words):
    """The system's own count of the peak resident memory, mapped files included."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "holdfair", *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    peak, seconds = usage.ru_maxrss * 1024, time.perf_counter() - started
    print(f"{words[0]}: status {status}, peak {peak / 1e9:.2f} GB, {seconds:.0f} s", flush=True)
    return status == 0 and peak < cap


with TemporaryDirectory() as scratch:
    cap = 1e9 * float(sys.argv[1] if len(sys.argv) > 1 else 1)
    os.environ["HOLDFAIR_CACHE"] = scratch
    os.chdir(scratch)
    Path("train").mkdir()
    shards = int(np.ceil(4 * cap / (8 * COLUMNS * SHARD_ROWS)))
    for shard in range(shards):
        write_shard(f"train/{shard:03}.parquet", SHARD_ROWS, shard)
    write_shard("holdout.parquet", 2000, shards)
    size = sum(path.stat().st_size for path in Path("train").iterdir())
    print(f"{shards * SHARD_ROWS:,} rows, {size / 1e9:.2f} GB", flush=True)
    data = ["--train=train", "--holdout=holdout.parquet", "--label=y", "--group=g"]
    scored = within(cap, "score", *data, "--out=scores.parquet")
    trained = within(cap, "train", *data, "--reference=scores.parquet", "--out=run")
    sys.exit(not (scored and trained))
