"""`group_metrics` with scores on a million rows. Run nothing else meanwhile.

python -m benchmarks.speed.metrics_time
"""

import time

import numpy as np

from holdfair import group_metrics

ROWS, TURNS = 1_000_000, 3

if __name__ == "__main__":
    rng = np.random.default_rng(0)
    scores = rng.random(ROWS)
    labels, people = rng.random(ROWS) < 0.3 * scores, rng.integers(0, ROWS // 3, ROWS)
    for count in 100, 10_000:
        for name, entity in ("independent", None), ("with entities", people):
            groups, seconds = rng.integers(0, count, ROWS), []
            for _ in range(TURNS):
                started = time.perf_counter()
                group_metrics(labels, scores, groups, threshold=0.5, entity=entity).to_dict()
                seconds.append(time.perf_counter() - started)
            print(f"{count:,} groups, {name}: {np.median(seconds):.2f} s")
