"""What holdfair's loop adds to a plain one, with the same network, rows and precision.

Many short rounds alternate, so that the median ratio has a narrow interval on a noisy machine.
"""

import numpy as np
import pandas as pd
import torch
from scipy.stats import quantile_test

from benchmarks.speed import plain, steps
from benchmarks.speed.timing import interleaved
from benchmarks.tables import publish
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.guided.job import Job
from holdfair.model.encoding import Encoding

ROUNDS = 200


def features_job(model, width):
    rng, ids = np.random.default_rng(0), np.arange(steps.ROWS)
    inputs = rng.standard_normal((steps.ROWS, width), np.float32)
    labels, classes = rng.integers(steps.CLASSES, size=steps.ROWS), range(steps.CLASSES)
    groups = pd.DataFrame({"class": pd.Categorical(labels.astype(str))})
    split = Split(inputs, ids, ids.astype("u8"), labels, tuple(map(str, classes)), groups)
    settings = Settings(guide="uniform", model=model, steps=10**6)
    return Job(settings, Encoding("class", split.classes), split)


def against_plain(job, stretch):
    ours, _, bfloat16 = steps.ours(job, stretch, guide="uniform")
    data = [
        torch.from_numpy(each).to(steps.DEVICE) for each in (job.train.source, job.train.labels)
    ]
    theirs = steps.theirs(plain.uniform(steps.model_for(job), *data, bfloat16), stretch, bfloat16)
    spent = interleaved({"ours": ours, "plain": theirs[0]}, ROUNDS)
    ratios = np.divide(spent["ours"], spent["plain"])
    low, high = quantile_test(ratios).confidence_interval()
    return {
        "model": f"`{job.settings.model}`",
        **{f"{name}, ms": round(1000 * np.median(spent[name]) / stretch, 2) for name in spent},
        "ratio, with its 95% interval": f"{np.median(ratios):.2f} ({low:.2f} to {high:.2f})",
    }


def measure(options):
    jobs = (
        (features_job("mlp", 64), 32),
        (features_job("head", 768), 32),
        (steps.random_job("cnn"), 3 * steps.GPU_STRETCH),
    )
    rows = [against_plain(job, stretch) for job, stretch in jobs]
    if steps.DEVICE.type == "cpu":
        publish("step", pd.DataFrame(rows))
    return {"steps": rows}
