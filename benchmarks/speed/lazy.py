"""What lazy scoring costs in accuracy, step for step, on CIFAR-100's coarse classes."""

import os

from holdfair.metrics.wording import with_error
from holdfair.study.grid import Grid
from holdfair.study.recipe import Data, Experiment, Recipe, Variant
from holdfair.study.runner import run_recipe

LABEL_NOISE = {"noisy": 0.2, "clean": 0.0}


def recipe(noise):
    """The arm without a name is lazy scoring, with every default."""
    label, even = "coarse_label", {"balanced": 1.0}
    variants = {"exact": Variant("rho-loss", {"scoring": "exact"})}
    experiment = Experiment("Speed", label, even, even, ("rho-loss",), label, variants=variants)
    data = Data("cifar100", (label, "fine_label"), 5000, label_noise=noise)
    settings = {"model": "cnn", "steps": 1500}
    return Recipe(1, "speed", (0, 1, 2), data, {"speed": experiment}, settings=settings)


def lazy_against_exact(options):
    for labels, noise in LABEL_NOISE.items():
        folder, workers = options.out / "lazy" / labels, min(os.cpu_count(), 8)
        study = run_recipe(recipe(noise), options.data, folder, "make bench", workers=workers)
        grid = Grid.of(study, "speed")
        lazy, exact = (next(a for a in grid.runs if a.variant == name) for name in ("", "exact"))
        for metric in "accuracy", "max_fnr":
            means = grid.mean(exact, metric), grid.mean(lazy, metric)
            figures = map(with_error, (*means, grid.change(exact, lazy, metric)))
            yield {
                "labels": labels,
                "metric": metric,
                **dict(zip(("exact", "lazy", "change"), figures, strict=True)),
            }


def measure(options):
    return {"lazy against exact": list(lazy_against_exact(options))}
