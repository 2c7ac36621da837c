"""CIFAR-100N without pretrained features: `python -m benchmarks.speed.from_scratch DATA OUT`.

A ResNet-18 learns the race's sets, plainly and with corrected labels. It needs a GPU. Any further
flags go to `holdfair train`, and a rerun goes on from the checkpoints.
"""

import sys
from pathlib import Path

import holdfair as hf
from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.speed.race import data_flags, write_sets

SETTINGS = (
    *("--model=resnet18", "--steps=12000", "--batch-size=256"),
    *("--learning-rate=2e-3", "--learning-rate-decay=cosine", "--warmup=0.05"),
)
GUIDES = {"pooled": (), "relabel": ("--reference-steps=4000",)}
PUBLISHED = {"plain training": 0.555, "ProMix": 0.738}  # neither has a holdout


def main(data, out, flags):
    out.mkdir(parents=True, exist_ok=True)
    write_sets(data, out, seed=0)
    for guide, own in GUIDES.items():
        words = (
            *data_flags(out),
            *SETTINGS,
            f"--guide={guide}",
            *own,
            *flags,
            f"--out={out / guide}",
        )
        run(*HOLDFAIR, "train", *words)
        print(f"{guide}: {hf.Run.open(out / guide).metrics['accuracy']['value']:.1%}", flush=True)
    for method, accuracy in PUBLISHED.items():
        print(f"{method}, as published: {accuracy:.1%}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]), sys.argv[3:])
