"""Everything that one run is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Self

import pandas as pd

from holdfair.audit.result import Finding
from holdfair.core.errors import HoldfairError
from holdfair.core.fingerprint import fingerprint
from holdfair.core.launch import launched_processes
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.guided.guides import guide_named, shipped_guides
from holdfair.guided.guides.weightings import WEIGHTINGS
from holdfair.metrics.classes import positive_class
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.runs.run import GroupCounts, Identity, deciding_attributes, flagged_class


@dataclass(frozen=True)
class Job:
    settings: Settings
    encoding: Encoding
    train: Split
    holdout: Split | None = None
    test: Split | None = None
    positive: str | None = None
    target: str | dict[str, float] = "auto"  # a rule, or each group's share
    pool: Split | None = None  # real rows for the attribute classifier, if not the training rows
    split_table: pd.DataFrame | None = None  # where each row went, if one table was split
    sources: dict[str, str] = field(default_factory=dict)
    deciding: dict[str, Any] = field(default_factory=dict)  # which change without training again
    minds_rare_class: bool = False  # and so leaves it at no threshold that finds nothing
    contradiction: Finding | None = None  # between the two sets' labels
    encoder_recipe: EncoderRecipe | None = None  # by default, the encoder's own

    def __post_init__(self) -> None:
        name, kind = self.settings.guide, self.settings.declared.objective
        if self.guide.reads_holdout and self.holdout is None:
            raise HoldfairError(
                f"The guide {name!r} needs a holdout. Give --holdout, or draw one from the "
                "training rows with --split."
            )
        if self.settings.generates and self.encoding.image is None:
            raise HoldfairError("A U-Net generates images, and these rows have none. Give images.")
        if kind not in self.guide.trains:
            suited = " or ".join(n for n, guide in shipped_guides().items() if kind in guide.trains)
            raise HoldfairError(
                f"The guide {name!r} cannot train a {kind} such as {self.settings.model!r}. "
                f"Use {suited}, or another --model."
            )
        if self.settings.compile and not self.guide.compiles:
            raise HoldfairError(
                f"The guide {name!r} takes derivatives that torch.compile cannot. "
                "Leave out --compile."
            )

    @property
    def guide(self) -> Any:
        return guide_of(self.settings)

    def require_labels(self) -> None:
        if self.encoding.label is None:
            raise HoldfairError("A classifier needs labels. Name their column with --label.")

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "holdout": self.holdout, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    @property
    def evaluated(self) -> Split:
        split = self.test or self.holdout
        if split is None:
            raise HoldfairError("There are no rows to evaluate the model on. Give --test.")
        return split

    @property
    def positive_id(self) -> int | None:
        """The class that TPRs are taken over, if there is one."""
        classes = self.train.classes
        name = positive_class(classes, self.positive, self.encoding.label in self.train.groups)
        return classes.index(name) if name in classes else None

    @cached_property
    def flagged_class(self) -> str | None:
        name = flagged_class(self.identity, self.train.classes, self.counts)
        return name if name in self.train.classes else None

    @cached_property
    def deciding_attributes(self) -> tuple[str, ...]:
        return deciding_attributes(self.identity, self.counts)

    @cached_property
    def identity(self) -> Identity:
        columns = (column for split in self.splits.values() for _, column in split.groups.items())
        groups = [pd.util.hash_array(column.array) for column in columns]
        fingerprints = {name: split.fingerprint for name, split in self.splits.items()}
        if self.pool:
            fingerprints["pool"] = self.pool.fingerprint
        if self.encoding.layout.id:
            fingerprints["id"] = fingerprint(self.encoding.layout.id)
        if self.target != "auto":
            fingerprints["target"] = fingerprint(self.target)
        fingerprints["groups"], attributes = fingerprint(*groups), tuple(self.evaluated.groups)
        return Identity(self.settings, self.encoding.label, attributes, self.positive, fingerprints)

    @property
    def counts(self) -> GroupCounts:
        return {
            attribute: {
                name: split.groups[attribute].value_counts(sort=False).to_dict()
                for name, split in self.splits.items()
                if attribute in split.groups
            }
            for attribute in self.evaluated.groups
        }

    def with_arrays(self, change: Callable[[Any], Any]) -> Self:
        """The same job, with its large arrays moved elsewhere or fetched back."""
        splits = self.splits | ({"pool": self.pool} if self.pool else {})
        moved = {
            name: replace(each, source=change(each.source), columns=change(each.columns))
            for name, each in splits.items()
        }
        return replace(self, **moved)  # type: ignore[arg-type]

    @property
    def encoder(self) -> str | None:
        """The frozen encoder whose features the model reads."""
        return None if self.settings.generates else self.settings.encoder

    def own_recipe(self, encoder: str | None = None) -> EncoderRecipe:
        how = encoder or self.encoder, self.settings.encoder_size
        return resolve_name("holdfair.model.encoders.features:own_recipe")(self.train, *how)

    def encoded(self, split: Split, encoder: str | None) -> Split:
        if encoder in (None, split.encoder):
            return split
        return as_encoded(split, encoder, self.encoder_recipe or self.own_recipe(encoder))

    def as_model_reads(self) -> Self:
        """With a frozen encoder's features in place of pixels, if the settings name one."""
        encoded = {name: self.encoded(split, self.encoder) for name, split in self.splits.items()}
        return replace(self, **encoded)  # type: ignore[arg-type]


def guide_of(settings: Settings) -> Any:
    """A `Guide` class, or the `Weighting` that does its work for a model that has no steps."""
    if not settings.declared.in_steps and settings.guide in WEIGHTINGS:
        return WEIGHTINGS[settings.guide]
    return guide_named(settings.guide)


def require_trainable(settings: Settings) -> None:
    if settings.declared.in_steps:
        return
    if not getattr(guide_of(settings), "weigh", None):
        able = ", ".join(name for name, each in WEIGHTINGS.items() if each.weigh)
        raise HoldfairError(
            f"The guide {settings.guide!r} steers a network step by step, and --model "
            f"{settings.model} fits all its rows at once. Use one of {able}; or train a network "
            f"with --reference-model {settings.model}."
        )
    if launched_processes() > 1:
        raise HoldfairError(
            f"--model {settings.model} uses every core of one process. Start it without a launcher."
        )


def as_encoded(split: Split, encoder: str | None, recipe: EncoderRecipe | None = None) -> Split:
    """Only an encoder needs torch."""
    if encoder in (None, split.encoder):
        return split
    return resolve_name("holdfair.model.encoders.features:embedded")(split, encoder, recipe)
