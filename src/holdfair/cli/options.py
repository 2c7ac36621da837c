"""Flags that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def _together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def out(meaning: str, **extra: Any) -> Callable[[Command], Command]:
    return click.option("--out", type=PATH, help=meaning, **extra or {"required": True})


group = click.option(
    "--group",
    "groups",
    metavar="COL",
    multiple=True,
    help="A column of groups; it may be the label. Repeat it for intersections.",
)
positive = click.option(
    "--positive",
    metavar="VALUE",
    help="The positive class, unless labels are 0/1, -1/1 or true/false.",
)

data = _together(
    click.option("--train", type=PATH, required=True, help="The training rows."),
    click.option("--holdout", type=PATH, help="The rows that steer training."),
    click.option("--label", metavar="COL", help="The column of classes."),
    group,
    positive,
)

# No flag has a default of its own: what is not given comes from `Settings` and the model.
settings = _together(
    click.option("--guide", metavar="NAME", help="rho-loss (the default) or uniform."),
    click.option(
        "--model",
        metavar="NAME",
        help="mlp (the default for tables), cnn (for images), resnet18, or head (on an encoder).",
    ),
    click.option(
        "--encoder", metavar="NAME", help="A frozen image encoder: a Hub name or a folder."
    ),
    click.option("--image-size", type=int, help="Crop and resize images to this side."),
    click.option("--augment/--no-augment", default=None, help="Random crops and flips."),
    click.option("--steps", type=int, help="Optimiser steps."),
    click.option("--batch-size", type=int, help="Rows trained on at each step."),
    click.option("--learning-rate", type=float),
    click.option("--weight-decay", type=float),
    click.option("--decay", metavar="cosine|none", help="How the learning rate falls."),
    click.option("--precision", metavar="float32|bfloat16|auto"),
    click.option("--seed", type=int),
    click.option("--keep", type=float, help="The share of candidates that rho-loss trains on."),
    click.option("--scoring", metavar="exact", help="How rho-loss finds candidates' losses."),
    click.option("--repair", metavar="none", help="What to do about a skewed holdout."),
    click.option(
        "--checkpoint",
        metavar="robust-loss|loss",
        help="How the reference's checkpoint is chosen; `loss` is the published rule.",
    ),
    click.option("--reference-model", metavar="NAME", help="By default, the same as --model."),
    click.option("--reference-steps", type=int, help="By default, the same as --steps."),
)
