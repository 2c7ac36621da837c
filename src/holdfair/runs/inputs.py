"""Everything that one run is made from."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
import pandas as pd

from holdfair.audit.result import Finding
from holdfair.core import process_group
from holdfair.core.attributes import groups_of
from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import read_json
from holdfair.core.settings import BLEND, OF_EVERY_RUN, OF_INPUTS, Settings
from holdfair.core.split import Split
from holdfair.core.structure import plain, structure
from holdfair.io.checks import Drawn
from holdfair.metrics.classes import positive_class
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.model.model import as_encoded
from holdfair.runs.run import GroupCounts, Identity, deciding_attributes, flagged_class


@dataclass(frozen=True)
class RunInputs:
    settings: Settings
    encoding: Encoding
    train: Split
    holdout: Split | None = None
    test: Split | None = None
    positive: str | None = None
    target: str | dict[str, float] = "auto"  # a rule, or each group's share
    pool: Split | None = None  # real rows for the attribute classifier, if not the training rows
    split_table: pd.DataFrame | None = None  # where each row went, if one table was split
    sources: dict[str, Any] = field(default_factory=dict)
    deciding: dict[str, Any] = field(default_factory=dict)  # threshold and report options
    own: dict[str, Any] = field(default_factory=dict)  # a user's `model` or `probabilities`
    contradiction: Finding | None = None  # if the training and holdout labels disagree
    encoder_recipe: EncoderRecipe | None = None  # by default, the encoder's own

    @property
    def reads(self) -> tuple[str, ...]:
        """The names of the settings that the run has a use for."""
        return settings_of_model(self.settings)

    def require_labels(self) -> None:
        if self.encoding.label is None:
            raise HoldfairError("A classifier needs labels. Name their column with --label.")

    @property
    def splits(self) -> dict[str, Split]:
        named = {"train": self.train, "holdout": self.holdout, "test": self.test}
        return {name: split for name, split in named.items() if split is not None}

    @property
    def evaluated(self) -> Split:
        return self.test or self.holdout or self.train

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

    def deciding_groups(self, split: Split) -> pd.Categorical:
        """The groups that may each have a threshold."""
        if not self.deciding_attributes:
            return pd.Categorical.from_codes(np.zeros(len(split), np.int8), ["all"])
        return groups_of(split.groups[list(self.deciding_attributes)])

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
        for role, split in self.splits.items():
            if (record := split.sampling) is None:
                continue
            if (record["probability"].notna() | record["drawn"].isin(get_args(Drawn))).any():
                hashes = pd.util.hash_pandas_object(record, index=False)
                fingerprints[f"{role} design"] = fingerprint(hashes.to_numpy())
        for name, given in self.own.items():
            described = given if name == "probabilities" else repr(given.get_params())
            fingerprints[name] = fingerprint(described)
        if votes := self.train.votes:
            fingerprints["sources"] = fingerprint(*vars(votes).values())
        fingerprints["groups"], attributes = fingerprint(*groups), tuple(self.evaluated.groups)
        label = self.encoding.label
        return Identity(self.settings, self.reads, label, attributes, self.positive, fingerprints)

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
        """A copy with `change` applied to each split's large arrays, as for Ray's object store."""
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

    def with_recipe(self, work: Path) -> Self:
        """Set the encoder's recipe, and save it in `work` for a resumed run to reuse."""
        if self.encoder is None or self.encoder_recipe:
            return self

        def kept() -> EncoderRecipe:
            if not (note := work / ".encoder.json").exists():
                write_json(note, plain(self.own_recipe()))
            return structure(read_json(note), EncoderRecipe, note)

        return replace(self, encoder_recipe=process_group.from_first(kept))

    def own_recipe(self, encoder: str | None = None) -> EncoderRecipe:
        from holdfair.model.encoders.features import own_recipe

        return own_recipe(self.train, str(encoder or self.encoder), self.settings.encoder_size)

    def encoded(self, split: Split, encoder: str | None) -> Split:
        if encoder in (None, split.encoder):
            return split
        return as_encoded(split, encoder, self.encoder_recipe or self.own_recipe(encoder))

    def as_model_reads(self) -> Self:
        """A copy whose splits hold the frozen encoder's features, if the settings name one."""
        if self.settings.model == BLEND:  # each member of a blend encodes the rows itself
            return self
        encoded = {name: self.encoded(split, self.encoder) for name, split in self.splits.items()}
        return replace(self, **encoded)  # type: ignore[arg-type]


def settings_of_model(settings: Settings) -> tuple[str, ...]:
    of_inputs = (name for name in OF_INPUTS if getattr(settings, name) is not None)
    return *OF_EVERY_RUN, *of_inputs, *settings.declared.reads
