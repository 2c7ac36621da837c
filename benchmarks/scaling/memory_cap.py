"""Score and train on Parquet shards of four times a memory cap, and report the peak.

python -m benchmarks.scaling.memory_cap table|images    4 GB of data, against a cap of 1 GB
"""

import io
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

CAP = 1e9


def wide(rng, rows):
    return {f"x{place}": column for place, column in enumerate(rng.random((500, rows)))}


def images(rng, rows):
    def png():
        Image.fromarray(rng.integers(256, size=(128, 128, 3), dtype=np.uint8)).save(
            file := io.BytesIO(), "PNG", compress_level=0
        )
        return file.getvalue()

    return {"image": [{"bytes": png()} for _ in range(rows)]}


def write_shard(path, inputs, rows, seed):
    rng = np.random.default_rng(seed)
    named = {"y": rng.integers(2, size=rows), "g": rng.choice(["a", "b"], rows)}
    table = pa.table(inputs(rng, rows) | named)
    pq.write_table(table, path, use_dictionary=False, compression="none", write_batch_size=64)


def peak_of(*words):
    """The system's own count of the peak resident memory, mapped files included."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "holdfair", *words], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, f"{words[0]} failed"
    peak, seconds = usage.ru_maxrss * 1024, time.perf_counter() - started
    print(f"{words[0]}: peak {peak / 1e9:.2f} GB, {seconds:.0f} s", flush=True)
    return peak


def peaks(inputs, shards, shard_rows, *flags):
    with TemporaryDirectory() as scratch:
        os.environ["HOLDFAIR_CACHE"] = scratch
        os.chdir(scratch)
        Path("train").mkdir()
        for shard in range(shards):
            write_shard(f"train/{shard:03}.parquet", inputs, shard_rows, shard)
        write_shard("holdout.parquet", inputs, 1000, shards)
        size = sum(path.stat().st_size for path in Path("train").iterdir())
        print(f"{shards * shard_rows:,} rows, {size / 1e9:.2f} GB", flush=True)
        data = ["--train=train", "--holdout=holdout.parquet", "--label=y", "--group=g", *flags]
        return (
            peak_of("score", *data, "--out=scores.parquet"),
            peak_of("train", *data, "--reference=scores.parquet", "--out=run"),
        )


match sys.argv[1:]:
    case ["table"]:
        sys.exit(max(peaks(wide, 40, 25_000)) > CAP)
    case ["images"]:
        sys.exit(max(peaks(images, 41, 2000, "--steps=200")) > CAP)
    case _:
        sys.exit(__doc__)
