"""The cost of one training step, against the peers' and against the matrix-multiply peak.

The pixels are random, which a step's cost does not depend on.
"""

from dataclasses import replace
from itertools import islice
from statistics import median

import numpy as np
import pandas as pd
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.speed import plain
from benchmarks.speed.timing import interleaved, ratio
from holdfair.commands.train import trainer_type
from holdfair.core.devices import best_device, has_bfloat16
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.guided import loop
from holdfair.guided.job import Job
from holdfair.guided.loop import Average
from holdfair.io.pixels import ImageShape
from holdfair.model.encoding import Encoding
from holdfair.runs.reference import Reference

ROWS, CLASSES = 25_000, 20
DEVICE = best_device()
BFLOAT16 = has_bfloat16(DEVICE)
UNCOUNTED = ("reweight", "forml")  # torch's counter fails on forward-mode derivatives
GPU_STRETCH = 10 if DEVICE.type == "cuda" else 1


def prefitted(kind):
    values = np.random.default_rng(0).exponential(size=ROWS).astype(np.float32)
    return Reference(kind, values, "", "")


def random_job(model, side=32, channels=3):
    rng, ids = np.random.default_rng(0), np.arange(ROWS)
    pixels = rng.integers(256, size=(ROWS, side, side, channels), dtype=np.uint8)
    labels = rng.integers(CLASSES, size=ROWS)
    groups = pd.DataFrame({"class": pd.Categorical(labels.astype(str))})
    settings = Settings.resolve({"model": model, "steps": 10**6}, images=True)
    classes = () if settings.generates else tuple(map(str, range(CLASSES)))
    split = Split(pixels, ids, ids.astype("u8"), labels if classes else None, classes, groups)
    encoding = Encoding("class" if classes else None, classes, image=ImageShape(side, channels))
    return Job(settings, encoding, split, split.take(ids[:5000]))


def model_for(job):
    return trainer_type(job.settings)(job).make_model().to(DEVICE)


def ours(job, stretch, **changes):
    trainer = trainer_type(job.settings)(replace(job, settings=replace(job.settings, **changes)))
    trainer.reference = prefitted
    guide, model = trainer.guide_and_model()
    steps = loop.train(
        model,
        guide,
        trainer.feed(job.train, training=True),
        trainer.settings,
        pause_at=range(0, 10**6, stretch),
        average=Average(model) if trainer.keeps_average else None,
    )
    return lambda: next(steps), stretch, BFLOAT16 and trainer.settings.precision != "float32"


def theirs(steps, stretch, bfloat16):
    return lambda: list(islice(steps, stretch)), stretch, bfloat16


def classifier_arms(name, short, long):
    """`short` steps of a cheap arm, and `long` of a costly one, make a round."""
    job, short, long = random_job(name), short * GPU_STRETCH, long * GPU_STRETCH
    data = [torch.from_numpy(each).to(DEVICE) for each in (job.train.source, job.train.labels)]
    losses = torch.rand(ROWS, device=DEVICE)
    return {
        "plain uniform": theirs(plain.uniform(model_for(job), *data, BFLOAT16), short, BFLOAT16),
        "uniform": ours(job, short, guide="uniform"),
        "lazy": ours(job, short, scoring="lazy"),
        "reweight": ours(job, long, guide="reweight", repair="none"),
        "forml": ours(job, long, guide="forml", repair="none"),
        "exact": ours(job, long, scoring="exact"),
        "published": theirs(plain.published(model_for(job), *data, losses), long, False),
        "exact, float32": ours(job, long, scoring="exact", precision="float32"),
    }


def diffusion_arms():
    job, stretch = random_job("unet", 16, 1), 4 * GPU_STRETCH
    pixels = torch.from_numpy(job.train.source).to(DEVICE)
    return {
        "plain uniform": theirs(
            plain.diffusion(model_for(job), pixels, BFLOAT16), stretch, BFLOAT16
        ),
        "fairgen": ours(job, stretch),
    }


def peak_flops(bfloat16):
    side = 8192 if DEVICE.type == "cuda" else 2048
    matrix = torch.randn(side, side, device=DEVICE).to(torch.bfloat16 if bfloat16 else torch.float)
    return 2 * side**3 / min(interleaved({"": lambda: matrix @ matrix}, 10)[""])


def table(arms, rounds, peaks):
    spent = interleaved({name: arm[0] for name, arm in arms.items()}, rounds)
    seconds = {name: np.divide(spent[name], arms[name][1]) for name in arms}
    for name, (take, stretch, bfloat16) in arms.items():
        with FlopCounterMode(display=False) as counter:
            if name not in UNCOUNTED:
                take()
        flops = counter.get_total_flops() / stretch / median(seconds[name])
        peers = [peer for peer in ("plain uniform", "uniform", "published") if peer in arms]
        yield {
            "arm": name,
            "ms": round(1000 * median(seconds[name]), 2),
            **{f"against {peer}": ratio(seconds[name], seconds[peer]) for peer in peers},
            "of peak": f"{flops / peaks[bfloat16]:.0%}" if flops else "",
        }


def measure(options):
    peaks = {bfloat16: peak_flops(bfloat16) for bfloat16 in {False, BFLOAT16}}
    return {
        "peak GFLOP/s": {"bfloat16" if b else "float32": round(peaks[b] / 1e9) for b in peaks},
        "cnn": list(table(classifier_arms("cnn", 10, 2), 9, peaks)),
        "resnet18": list(table(classifier_arms("resnet18", 2, 1), 3, peaks)),
        "unet": list(table(diffusion_arms(), 9, peaks)),
    }
