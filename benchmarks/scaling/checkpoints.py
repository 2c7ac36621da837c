"""The share of a run's time that goes to writing checkpoints.

python -m benchmarks.scaling.checkpoints
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from PIL import Image

import holdfair
from holdfair.core.checkpoints import Checkpoint

STEPS = {"cnn": 2000, "resnet18": 400}
SAVE = Checkpoint.save


def write_images(folder):
    for row, pixels in enumerate(np.random.default_rng(0).integers(256, size=(1000, 32, 32, 3))):
        (place := folder / str(row % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(pixels)).save(place / f"{row}.png")


def measure(model, images, out):
    writes = []

    def timed_save(checkpoint, parts):
        started = perf_counter()
        SAVE(checkpoint, parts)
        writes.append((perf_counter() - started, checkpoint.path.stat().st_size))

    Checkpoint.save = timed_save
    options = {"label": "label", "split": (0.1, 0.1), "guide": "uniform", "steps": STEPS[model]}
    run = holdfair.train_model(images, out=out, model=model, **options)
    seconds, sizes = zip(*writes, strict=True)
    print(
        f"{model}: {len(writes)} checkpoints of {max(sizes) / 1e6:.0f} MB took {sum(seconds):.2f} "
        f"s, which is {sum(seconds) / run.seconds:.1%} of {run.seconds:.0f} s of training."
    )


with TemporaryDirectory() as scratch:
    write_images(images := Path(scratch, "images"))
    for model in STEPS:
        measure(model, images, Path(scratch, model))
