"""Kill runs at random moments, resume them, and compare their weights with an unbroken run's.

python -m benchmarks.scaling.kills [KILLS] [GUIDE ...]
"""

import multiprocessing
import os
import random
import sys
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from PIL import Image
from sklearn.datasets import load_digits

from holdfair.commands.inputs import job_of
from holdfair.commands.train import run_job
from holdfair.core import checkpoints
from holdfair.guided.guides import shipped_guides
from holdfair.io.sets import Sets

MOST_KILLS_EACH = 3
UNET = {"model": "unet", "width": 8, "samples": 120, "sampling_steps": 1, "attribute_steps": 2}


def job_for(guide, folder):
    digits, settings = load_digits(as_frame=True), {"guide": guide, "reference_steps": 4}
    table = digits.frame[:400].assign(target=digits.target % 2)
    if guide not in ("fairgen", "tiw"):
        sets = Sets(table.iloc[:, 56:], labels=["target"], split=(0.2, 0.2))
        return job_of(sets, settings | {"steps": 12, "scoring": "lazy"})
    for row, pixels in enumerate(digits.images[:150]):
        (place := folder / "images" / str(row % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(15 * pixels)).save(place / f"{row}.png")
    sets = Sets(folder / "images", labels=["label"], split=(0.2, 0.2))
    return job_of(sets, settings | UNET | {"steps": 4, "batch_size": 8, "repair": "none"})


def killed(job, folder, after):
    process = multiprocessing.get_context("fork").Process(target=run_job, args=(job, folder))
    process.start()
    process.join(after)
    process.kill()
    process.join()
    assert process.exitcode <= 0, f"{folder} could not be resumed"
    return process.exitcode < 0


def main(wanted, guides, folder):
    torch.set_num_threads(1)
    # A checkpoint after every step, so that many kills land in the middle of one.
    checkpoints.Checkpoint.is_due = lambda *_, **__: True
    unbroken, kills, torn, differing = {}, 0, set(), []
    for runs, guide in enumerate(cycle(guides), 1):
        if guide not in unbroken:
            job = job_for(guide, folder)
            unbroken[guide] = job, run_job(job, folder / guide)
        (job, whole), out = unbroken[guide], folder / f"broken-{runs}"
        for _ in range(min(MOST_KILLS_EACH, wanted - kills)):
            kills += killed(job, out, random.uniform(0, min(whole.seconds, 1.5)))
            torn.update(out.glob(".unfinished/.work/.*.safetensors"))
            torn.update(out.glob(".unfinished/.work/.tmp*"))
        ours, theirs = run_job(job, out).record.checksums, whole.record.checksums
        if any(ours[name] != theirs[name] for name in ours if name != "reference.parquet"):
            differing.append(guide)
        if kills >= wanted:
            break
    print(f"{kills} kills in {runs} runs of {len(unbroken)} guides; {len(torn)} torn checkpoints.")
    print(f"Runs that differ from an unbroken one: {differing or 'none'}")
    return bool(differing)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        os.environ["HOLDFAIR_CACHE"] = scratch
        count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
        sys.exit(main(count, sys.argv[2:] or list(shipped_guides()), Path(scratch)))
