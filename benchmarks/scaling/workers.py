"""A study of small runs with one single-threaded worker, and with two. Start-up is included.

python -m benchmarks.scaling.workers [SEEDS]
"""

import os
import subprocess
import sys
from tempfile import TemporaryDirectory
from time import perf_counter


def seconds_with(workers, seeds):
    words = ["study", "demo", f"--set=seeds={[*range(seeds)]}", f"--workers={workers}"]
    with TemporaryDirectory() as out:
        started = perf_counter()
        subprocess.run(
            [sys.executable, "-m", "holdfair", *words, f"--out={out}"],
            env=os.environ | {"OMP_NUM_THREADS": "1"},
            capture_output=True,
            check=True,
        )
        return perf_counter() - started


seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 25
one, two = seconds_with(1, seeds), seconds_with(2, seeds)
print(f"{4 * seeds} runs: {one:.0f} s with one worker, {two:.0f} s with two: {one / two:.2f} times")
