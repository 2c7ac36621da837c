"""The CUDA tests, the benchmark and the paper's recipes, for nine minutes at a time: `make gpu`.

Run it again until it says that all is done. Finished stages are skipped, and runs go on from
their checkpoints.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def stages(options):
    cifar = ["--data", options.data] if options.data else []
    holdfair = ["-m", "holdfair", "study"]
    yield "tests", ["-m", "pytest", "-q", "-m", "gpu"]
    if options.race:
        yield "race", ["-m", "benchmarks.speed.race", options.race, options.out / "race"]
    yield "table-1", [*holdfair, "cifar-table-1", *cifar, "--out", options.out / "table-1"]
    if options.race:
        places = options.race, options.out / "from-scratch"
        yield "from-scratch", ["-m", "benchmarks.speed.from_scratch", *places]
    yield "bench", ["-m", "benchmarks.speed", *cifar, "--out", options.out / "bench"]
    for recipe in "cifar-paper", "cifar-generative-paper":
        yield recipe, [*holdfair, recipe, *cifar, "--out", options.out / recipe]
    if options.celeba:
        data = ["--data", options.celeba]
        yield "celeba-paper", [*holdfair, "celeba-paper", *data, "--out", options.out / "celeba"]


def run_until(deadline, words):
    """The exit status, or None if time ran out. SIGTERM lets every worker save first."""
    child = subprocess.Popen([sys.executable, *map(str, words)], start_new_session=True)
    try:
        return child.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        return None
    finally:
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGTERM)
            child.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="CIFAR-100; by default it is downloaded")
    parser.add_argument("--race", type=Path, help="a folder with cifar100/ and cifar100n/")
    parser.add_argument("--celeba", type=Path)
    parser.add_argument("--out", type=Path, default=Path("runs/gpu"))
    parser.add_argument("--minutes", type=float, default=9)
    options = parser.parse_args()
    deadline = time.monotonic() + 60 * options.minutes
    if run_until(deadline, ["-c", "import torch; exit(not torch.cuda.is_available())"]):
        sys.exit("torch sees no GPU. `make bench` measures the CPU.")
    options.out.mkdir(parents=True, exist_ok=True)
    for name, words in stages(options):
        if (done := options.out / f"{name}.done").exists():
            continue
        started = time.monotonic()
        status = run_until(deadline, words)
        with (options.out / "seconds.tsv").open("a") as log:
            print(name, round(time.monotonic() - started), sep="\t", file=log)
        if status is None:
            print(f"Time is up, in {name}. Run this again to go on.")
            return
        if status:
            sys.exit(f"{name} failed.")
        done.touch()
    print(f"All is done. The results are in {options.out}.")


if __name__ == "__main__":
    main()
