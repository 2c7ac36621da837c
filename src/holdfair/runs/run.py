"""A finished run's folder."""

from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any, Literal, Self

import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import file_digest
from holdfair.core.formats import VERSIONS, read_json, read_versioned
from holdfair.core.settings import Settings
from holdfair.core.structure import plain, structure
from holdfair.core.values import name_of
from holdfair.metrics.classes import convention, positive_class
from holdfair.metrics.estimates import Shown, as_frame
from holdfair.metrics.framing import Framing
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.model.thresholds import Decision
from holdfair.runs import reference
from holdfair.runs.folder import finish_revision

RECORD = "run.json"
STUDY_RECORD = "study.json"
METRICS = "metrics.json"
HISTORY = "history.json"
PREDICTIONS = "predictions.parquet"
TUNING = "tuning.parquet"
CHECKS = "checks.parquet"
PICKS = "picks.parquet"
WEIGHTS = "model.safetensors"
SAMPLES = "samples.png"
KINDS = "kinds.png"
SPLIT = "split.csv"
REPORT = "report.html"
CARD = "README.md"  # the name that the Hugging Face Hub gives a model card
REFERENCE = reference.FILE_NAME
WHOLE = -1  # the fold of the model that was fitted on every row
ENTITY = "entity_hash"  # a column of the predictions

UNSTEERED = "uniform", "balanced", "group-dro"  # guides that never read the holdout
STEERED = (
    "The holdout steered this model, so counting its hits there would flatter it. Train again "
    "with --test, or with `holdfair fit`, which measures by cross-fitting."
)

GroupCounts = dict[str, dict[str, dict[str, int]]]  # by attribute, then split, then group


@dataclass(frozen=True)
class Identity:
    """Everything that decides a run's results. Only the settings named in `reads` count."""

    settings: Settings
    reads: tuple[str, ...]
    label: str | None
    groups: tuple[str, ...]
    positive: str | None
    fingerprints: dict[str, str]

    def stored(self) -> dict[str, Any]:
        """The identity as JSON. Two runs with equal values count as the same run."""
        document = plain(self)
        reads, every = document.pop("reads"), document["settings"]
        return document | {"settings": {name: every[name] for name in every if name in reads}}


@dataclass(frozen=True)
class RunRecord(Identity):
    encoding: Encoding
    sources: dict[str, Any]  # the flags that named files or split them, as they were given
    evaluated_on: Literal["test", "holdout", "checks", "nothing"]
    counts: GroupCounts
    reference: dict[str, Any]
    seconds: dict[str, float]
    device: str
    versions: dict[str, str]
    checksums: dict[str, str]  # by file name
    format: int = VERSIONS["run"]
    decision: Decision | None = None
    framing: Framing | None = None
    concerns: list[dict[str, Any]] | None = None  # about labels
    encoder_recipe: EncoderRecipe | None = None
    obstacle: str | None = None  # why it was evaluated on nothing

    @property
    def evaluated_role(self) -> str:
        """`evaluated_on` as a split: "checks" gives "train", and "nothing" prefers the holdout."""
        if self.evaluated_on in ("test", "holdout"):
            return self.evaluated_on
        is_holdout = self.evaluated_on == "nothing" and "holdout" in self.fingerprints
        return "holdout" if is_holdout else "train"

    @property
    def training_rows(self) -> int:
        return sum(next(iter(self.counts.values())).get("train", {}).values())

    @property
    def flagged_class(self) -> str | None:
        return flagged_class(self, self.encoding.classes, self.counts)

    @property
    def deciding_attributes(self) -> tuple[str, ...]:
        return deciding_attributes(self, self.counts)

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD, self.stored())

    @classmethod
    def read(cls, path: Path) -> Self:
        document = _upgraded(read_versioned(path, "run"))
        if isinstance(stored := document.get("settings"), dict):
            usual = plain(Settings.resolve({"model": stored.get("model")}, images=False))
            document |= {"settings": usual | stored, "reads": list(stored)}
        return structure(document, cls, path)


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """A run's record in today's format. Keys that an earlier one lacks take their defaults."""
    if document["format"] == 1 and "encoder_recipe" not in document:
        document["encoder_recipe"] = plain(EncoderRecipe())  # format 1 used the defaults
    if document["format"] == 1 and document.get("evaluated_on") == "holdout":
        settings = document["settings"]
        if settings["guide"] not in UNSTEERED and not settings["model"].startswith("unet"):
            document |= {"evaluated_on": "nothing", "obstacle": STEERED}
    return document | {"format": VERSIONS["run"]}


def flagged_class(run: Identity, classes: tuple[str, ...], counts: GroupCounts) -> str | None:
    """The class to flag: the positive one, or the rarer of two classes that serve as groups."""
    if run.positive is not None or convention(map(name_of, classes)):
        return positive_class(classes, run.positive, group_is_label=False)
    if len(classes) == 2 and run.groups == (run.label,):
        return min(classes, key=lambda name: counts[run.groups[0]].get("train", {}).get(name, 0))
    return None


def deciding_attributes(run: Identity, counts: GroupCounts) -> tuple[str, ...]:
    """The group attributes that a threshold may depend on: those in training, except the label."""
    return tuple(name for name in run.groups if name != run.label and "train" in counts[name])


def group_column(name: str) -> str:
    """What an attribute is called in `predictions.parquet`, beside that file's own columns."""
    return f"group_{name}" if name in ("row", "label", "prediction", "confidence") else name


@dataclass(frozen=True)
class Run(Shown):
    """A finished run, as `train_model` returns it. `record` holds what `run.json` does.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> hf.Run.open("run").metrics["measured_on"]
        'checked rows'
    """

    folder: Path
    record: RunRecord
    estimator: Any = field(default=None, compare=False)  # a user's own, which no folder holds

    @classmethod
    def open(cls, folder: str | PathLike[str]) -> Self:
        """From a folder that `holdfair train` or `train_model` wrote."""
        path = (folder := Path(folder)) / RECORD
        finish_revision(folder)
        if not path.is_file():
            raise HoldfairError(
                f"{folder} is not a finished run: it has no {RECORD}. "
                "Give the folder that `holdfair train --out` wrote."
            )
        return cls(folder, RunRecord.read(path))

    def file(self, name: str) -> Path:
        """One of the run's files, checked to be as the run wrote it, unless it is a page."""
        path = self.folder / name
        remedy = f"Restore it, or delete {self.folder} and train again."
        if not path.is_file():
            raise HoldfairError(f"{path} is missing. {remedy}")
        if name not in (REPORT, CARD) and self.record.checksums.get(name) != file_digest(path):
            raise HoldfairError(
                f"{path} has the wrong checksum: it was cut short or changed after the run. "
                + remedy
            )
        return path

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """What `metrics.json` holds. `to_dict` gives the same."""
        return read_json(self.file(METRICS))

    @cached_property
    def history(self) -> dict[str, Any]:
        """`curve`: columns of step, loss and so on. `picks`: columns of `Tally.over_time`."""
        return read_json(self.file(HISTORY))

    def to_dict(self) -> dict[str, Any]:
        return self.metrics

    def to_frame(self) -> pd.DataFrame:
        """One row for each group."""
        return as_frame(self.metrics.get("groups", []))

    def _headlines(self) -> list[str]:
        settings, keys = self.record.settings, ("accuracy", "tprd", "max_fnr", "frechet")
        values = {key: self.metrics[key]["value"] for key in keys if self.metrics.get(key)}
        return [
            *([self.metrics["verdict"]["headline"]] if "verdict" in self.metrics else []),
            f"{settings.model} trained with {settings.guide}. Report: {self.folder / REPORT}",
            ", ".join(f"{key} {value:.3f}" for key, value in values.items() if value is not None),
        ]

    @property
    def seconds(self) -> float:
        """Training and the reference, even if another run had fitted that already."""
        spent = self.record.seconds
        return spent["train"] + max(spent["reference"], self.record.reference.get("seconds", 0))

    def rows_of(self, attribute: str, split: str) -> dict[str, int]:
        """Each group's rows in a split."""
        return self.record.counts.get(attribute, {}).get(split, {})

    def metrics_by(self, attribute: str) -> dict[str, Any]:
        """The metrics for one attribute alone."""
        alone = (part for part in self.metrics["attributes"] if part["attribute"] == attribute)
        return self.metrics | next(alone, {})
