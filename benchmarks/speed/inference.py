"""Feature extraction and sampling, in float32 and at the precision that runs use."""

from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import torch

from benchmarks.speed.steps import DEVICE, model_for, random_job
from benchmarks.speed.timing import interleaved, ratio
from holdfair.core.devices import autocast
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.generation.unet import generate
from holdfair.model.encoders.images import load_encoder


def measure(options):
    encoder = load_encoder(DEFAULT_ENCODER).eval().to(DEVICE)
    images = torch.rand(64, 3, 32, 32, device=DEVICE) * 2 - 1
    job = random_job("unet", 16, 1)
    unet = model_for(job).eval()

    @torch.no_grad()
    def features(precision):
        with autocast(DEVICE, precision):
            return encoder(images).float()

    def sample(precision):
        settings = replace(job.settings, samples=100, sampling_steps=5, precision=precision)
        with TemporaryDirectory() as work:
            return list(generate(unet, job.encoding.image, None, settings, Path(work)))

    rows = []
    for name, work in {"features of 64 images": features, "100 samples, 5 steps": sample}.items():
        seconds = interleaved({p: lambda w=work, p=p: w(p) for p in ("auto", "float32")}, 5)
        ms = round(1000 * median(seconds["auto"]))
        rows.append({"work": name, "ms": ms, "against float32": ratio(*seconds.values())})
    likeness = torch.cosine_similarity(features("auto"), features("float32")).min()
    return {"passes": rows, "lowest cosine with float32's features": round(float(likeness), 5)}
