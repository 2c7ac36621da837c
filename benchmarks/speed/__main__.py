"""The performance page, but for its race: `make bench`, or `make bench DATA=CIFAR100`.

Each part runs alone in a process of its own, and leaves a JSON file that a rerun keeps.
"""

import argparse
import json
import logging
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks.speed.timing import hardware, peak_gigabytes

PARTS = ("overhead", "steps", "inference", "commands", "lazy")


def measure(part, options):
    if part != "lazy":  # whose runs are long enough to want progress
        logging.getLogger("holdfair").setLevel(logging.ERROR)
    figures = import_module(f"benchmarks.speed.{part}").measure(options)
    return {"hardware": hardware(), "peak GB": round(peak_gigabytes(), 2), **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="CIFAR-100; by default it is downloaded")
    parser.add_argument("--out", type=Path, default=Path("runs/bench"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    if os.getloadavg()[0] > 1:
        print("The machine is or was busy, which spoils timings.", file=sys.stderr)
    for part in options.only:
        if not (path := options.out / f"{part}.json").exists():
            with ProcessPoolExecutor(1, get_context("spawn")) as worker:
                figures = worker.submit(
                    import_module(__spec__.name).measure, part, options
                ).result()
            path.write_text(json.dumps(figures, indent=1))
        print(f"\n## {part}")
        for name, value in json.loads(path.read_text()).items():
            if isinstance(value, list):
                import pandas as pd

                value = "\n" + pd.DataFrame(value).fillna("").to_string(index=False)
            print(f"{name}: {value}", flush=True)


if __name__ == "__main__":
    main()
