"""Time the whole `holdfair audit` command on a large table: `python benchmarks/audit_speed.py`."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

FLAGS = ["--label", "hired", "--group", "sex", "--group", "region", "--json"]


def write_tables(folder, rows):
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    rng = np.random.default_rng(0)
    for name, size in {"train": rows, "holdout": rows // 20}.items():
        columns = {f"x{i}": rng.normal(size=size).round(4) for i in range(6)}
        for column, count in {"job": 30, "town": 500, "region": 50, "sex": 2}.items():
            columns[column] = rng.choice([f"{column}{i}" for i in range(count)], size)
        table = pa.table({**columns, "hired": rng.integers(2, size=size)})
        csv.write_csv(table, folder / f"{name}.csv")
        parquet.write_table(table, folder / f"{name}.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    rows = parser.parse_args().rows
    print(f"{rows:,} training rows, {rows // 20:,} holdout rows, 11 columns, 100 intersections")
    with TemporaryDirectory() as name:
        folder = Path(name)
        # In another process, because a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as worker:
            worker.submit(write_tables, folder, rows).result()
        for kind in "parquet", "csv":
            files = [f"--{split}={folder / split}.{kind}" for split in ("train", "holdout")]
            command = [sys.executable, "-m", "holdfair", "audit", *files, *FLAGS]
            start = perf_counter()
            _, status, used = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            assert status == 0
            gigabytes = used.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
            print(
                f"{kind}: {perf_counter() - start:.1f} s, "
                f"{used.ru_utime + used.ru_stime:.1f} s of CPU, {gigabytes:.2f} GB"
            )


if __name__ == "__main__":
    main()
