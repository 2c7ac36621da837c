"""The runs behind time to accuracy: `python -m benchmarks.speed.ladder CIFAR100 OUT`.

They give accuracies alone, so they may run side by side. Each has a whole schedule of its own.
"""

import os
import sys
from pathlib import Path

from holdfair.results.recipe import Data, Experiment, Recipe, Variant
from holdfair.study.runner import run_recipe

STEPS = 1500
UNIFORM_STEPS, LAZY_STEPS = (1000, 3000, 9000), (500, STEPS, 4500, 6000)
# The best of three rates and two batch sizes, on training images that no run uses.
UNIFORM = {"learning_rate": 1.5e-3}
PUBLISHED = {
    "scoring": "exact",
    "repair": "none",
    "reference_criterion": "loss",
    "reference_model": "cnn",
    "learning_rate": 1e-3,
    "learning_rate_decay": "none",
}


def recipe(noise, seeds, variants):
    """The arm without a name is lazy scoring, with every default."""
    label, even = "coarse_label", {"balanced": 1.0}
    experiment = Experiment("Speed", label, even, even, ("rho-loss",), label, variants=variants)
    data = Data("cifar100", (label, "fine_label"), 5000, label_noise=noise)
    settings = {"model": "cnn", "steps": STEPS}
    return Recipe(1, "speed", seeds, data, {"speed": experiment}, settings=settings)


EXACT = {"exact": Variant("rho-loss", {"scoring": "exact"})}
RACERS = {
    "published": Variant("rho-loss", PUBLISHED),
    **{f"uniform {n}": Variant("uniform", UNIFORM | {"steps": n}) for n in UNIFORM_STEPS},
    **{f"lazy {n}": Variant("rho-loss", {"steps": n}) for n in LAZY_STEPS},
}
RECIPES = {
    "race": recipe(0.2, (0, 1), RACERS),
    "noisy": recipe(0.2, (0, 1, 2), EXACT),
    "clean": recipe(0.0, (0, 1, 2), EXACT),
}


def run_ladder(data, out):
    workers = min(os.cpu_count(), 8)
    return {
        name: run_recipe(RECIPES[name], data, out / name, "make bench", workers=workers)
        for name in RECIPES
    }


if __name__ == "__main__":
    run_ladder(*map(Path, sys.argv[1:]))
