"""A flag for each field of `Settings`. None has a default: those come from the model."""

from collections.abc import Callable, Iterable
from dataclasses import Field, fields
from typing import Any, get_args

import click

from holdfair.cli.options import Command, Heading, together
from holdfair.core.settings import GENERATION, LEARNER_ONLY, MODELS, Settings
from holdfair.guided.guides import SHIPPED

_FIELDS = {each.name: each for each in fields(Settings)}
_KNOWN: dict[str, Iterable[str]] = {"guide": SHIPPED, "model": MODELS}
# Each key is the first field of `Settings` under that heading.
_HEADINGS = {
    "guide": "The model",
    "augment": "Training",
    "keep": "The guide and its reference",
    "match_groups": "FairGen's weights",
    "width": "Generating images",
}


def _heading_of(name: str) -> str:
    earlier = list(_FIELDS)[: list(_FIELDS).index(name) + 1]
    return next(_HEADINGS[each] for each in reversed(earlier) if each in _HEADINGS)


def _flag(setting: Field[Any]) -> Any:
    name, meaning = setting.name.replace("_", "-"), setting.metadata["help"]
    option = Heading(_heading_of(setting.name)).option
    kind, *_ = choices = get_args(setting.type) or (setting.type,)
    if kind is bool:
        return option(f"--{name}/--no-{name}", default=None, help=meaning)
    if kind in (int, float):
        return option(f"--{name}", type=kind, help=meaning)
    known = _KNOWN.get(name, () if kind is str else choices)
    listed = f" One of {', '.join(known)}." if known else ""
    return option(f"--{name}", metavar="NAME", help=meaning + listed)


def flags(*names: str) -> Callable[[Command], Command]:
    return together(*(_flag(_FIELDS[name]) for name in names))


every = flags(*_FIELDS)
reference = flags(*(name for name in _FIELDS if name not in (*LEARNER_ONLY, *GENERATION)))
learner = together(
    Heading("The model").option(
        "--quality",
        type=click.Choice(["fast", "best"]),
        default="fast",
        help="`best` takes minutes, and a pretrained encoder for text, for a better model.",
    ),
    flags("model", "encoder", "image_size", "encoder_size", "steps", "seed"),
)
