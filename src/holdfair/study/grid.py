"""A study's grid: its arms, the folder that stores their runs, and comparisons between them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from typing import Any, Self

import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.files import write_json
from holdfair.core.formats import VERSIONS, read_versioned
from holdfair.core.structure import plain, structure
from holdfair.metrics.estimates import Mean
from holdfair.model.encoders import EncoderRecipe
from holdfair.runs.run import RECORD, STUDY_RECORD, Run
from holdfair.study.recipe import Experiment, Proportions, Recipe

STARVED_BELOW = 0.5  # of the rows that the group has in the baseline holdout
_GIVEN = "given"


@dataclass(frozen=True)
class Arm:
    """One cell of an experiment's grid. A guide that reads no holdout has none."""

    experiment: str
    train: str
    holdout: str | None
    guide: str
    variant: str = ""


@dataclass(frozen=True)
class Trial:
    arm: Arm
    seed: int
    run: str  # the hash of the run's identity, so arms that coincide share a run

    def __str__(self) -> str:
        arm = self.arm
        parts = arm.experiment, arm.guide, arm.variant, arm.holdout and f"{arm.holdout} holdout"
        return f"{', '.join(filter(None, parts))}, {arm.train} training rows, seed {self.seed}"


@dataclass(frozen=True)
class StudyRecord:
    recipe: Recipe
    fingerprints: dict[str, str]
    trials: tuple[Trial, ...]
    command: str
    format: int = VERSIONS["study"]
    # By experiment. Where one has an encoder and no entry, the defaults made its features.
    encoder_recipes: dict[str, EncoderRecipe] | None = None


@dataclass(frozen=True)
class Study:
    folder: Path
    record: StudyRecord

    @classmethod
    def open(cls, folder: Path) -> Self:
        path = folder / STUDY_RECORD
        return cls(folder, structure(read_versioned(path, "study"), StudyRecord, path))

    def save(self) -> None:
        write_json(self.folder / STUDY_RECORD, plain(self.record))

    def folder_of(self, trial: Trial) -> Path:
        return self.folder / "runs" / trial.run

    def audit_of(self, trial: Trial) -> Path:
        return self.folder / "audits" / f"{trial.run}.json"

    @property
    def audited(self) -> list[Trial]:
        """The trials with a skewed holdout that the recipe wants audited before they are run."""
        recipe = self.record.recipe
        return [
            trial
            for trial in self.record.trials
            for arm, experiment in [(trial.arm, recipe.experiments[trial.arm.experiment])]
            if trial.seed in recipe.seeds[: experiment.audited_seeds]
            and arm.train == next(iter(experiment.train))
            and arm.holdout in list(experiment.holdout)[1:]
            and not arm.variant
        ]

    def is_finished(self, trial: Trial) -> bool:
        return (self.folder_of(trial) / RECORD).is_file()


@dataclass(frozen=True)
class Grid:
    experiment: Experiment
    runs: dict[Arm, dict[int, Run]]  # those that are finished, by seed

    @classmethod
    def of(cls, study: Study, name: str) -> Self:
        runs: dict[Arm, dict[int, Run]] = {}
        for trial in study.record.trials:
            if trial.arm.experiment == name and study.is_finished(trial):
                runs.setdefault(trial.arm, {})[trial.seed] = Run.open(study.folder_of(trial))
        return cls(study.record.recipe.experiments[name], runs)

    @property
    def without_variants(self) -> Self:
        return replace(self, runs={arm: runs for arm, runs in self.runs.items() if not arm.variant})

    @property
    def every_run(self) -> list[Run]:
        return [run for by_seed in self.runs.values() for run in by_seed.values()]

    def arms(self, train: str) -> list[Arm]:
        return [arm for arm in self.runs if arm.train == train]

    def baseline(self, arm: Arm) -> Arm | None:
        """The arm to compare with: the first holdout's, or for that arm, the no-holdout one."""
        first = next(iter(self.experiment.holdout))
        if arm.holdout == first:
            return next((other for other in self.arms(arm.train) if other.holdout is None), None)
        other = replace(arm, holdout=first)
        return other if arm.holdout and other in self.runs else None

    def unvaried(self, arm: Arm) -> Arm | None:
        """The arm that a variant is a variant of."""
        plain = replace(arm, variant="")
        return plain if arm.variant and plain in self.runs else None

    def by_seed(self, arm: Arm, read: Callable[[dict[str, Any]], float | None]) -> dict[int, float]:
        """A figure that `read` takes from each seed's metrics for the skewed attribute."""
        skew = self.experiment.skew
        figures = {seed: read(run.metrics_by(skew)) for seed, run in self.runs[arm].items()}
        return {seed: nan if figure is None else figure for seed, figure in figures.items()}

    def mean(self, arm: Arm, metric: str, part: str = "value") -> Mean:
        return Mean.of(self.by_seed(arm, lambda metrics: metrics[metric][part]).values())

    def change(self, before: Arm, after: Arm, metric: str) -> Mean:
        sides = (self.by_seed(arm, lambda each: each[metric]["value"]) for arm in (before, after))
        return Mean.of_change(*sides)

    def groups(self, arm: Arm, metric: str) -> pd.DataFrame:
        """By seed and group: the metric's `value`, `low` and `high`, and the `holdout_rows`."""
        skew = self.experiment.skew
        records = [
            {
                "seed": seed,
                "group": group["group"],
                "holdout_rows": run.rows_of(skew, "holdout").get(group["group"], 0),
                **group[metric],
            }
            for seed, run in self.runs[arm].items()
            for group in run.metrics_by(skew)["groups"]
        ]
        return pd.DataFrame(records).set_index(["seed", "group"]).astype(float)

    def group_changes(self, before: Arm, after: Arm, metric: str) -> pd.DataFrame:
        """By seed and group: `before`, `after`, `change`, `holdout_rows` and `starved`."""
        was, now = self.groups(before, metric).align(self.groups(after, metric), join="inner")
        frame = pd.DataFrame({"before": was["value"], "after": now["value"]})
        return frame.assign(
            change=frame["after"] - frame["before"],
            holdout_rows=now["holdout_rows"],
            starved=now["holdout_rows"] < STARVED_BELOW * was["holdout_rows"],
        ).dropna()


def mean_over_seeds(values: pd.Series) -> Mean:
    """Average within each seed first: groups of one run are not independent trials."""
    return Mean.of(values.groupby(level="seed").mean())


def sibling_grid(folder: Path) -> Grid | None:
    """A grid of a folder's runs, with an arm for each setting. The least repaired is the base."""
    runs = [Run.open(path.parent) for path in sorted(folder.glob(f"*/{RECORD}"))]
    if not runs:
        return None
    _require_comparable(runs)
    runs.sort(key=lambda run: (run.record.settings.repair != "none", run.record.settings.steer))
    first = next((run for run in runs if run.record.reference), runs[0])
    usual = plain(first.record.settings)
    arms: dict[Arm, dict[int, Run]] = {}
    for run in runs:
        settings = plain(run.record.settings)
        if not run.record.reference:
            settings["repair"] = usual["repair"]
        changed = [f"{k} {v}" for k, v in settings.items() if v != usual.get(k) and k != "seed"]
        changed += _other_rows(run, first)
        arm = Arm("", _GIVEN, _GIVEN, usual["guide"], ", ".join(changed))
        if (twin := arms.setdefault(arm, {}).setdefault(settings["seed"], run)) is not run:
            raise HoldfairError(
                f"{twin.folder} and {run.folder} have the same settings, so the report cannot "
                "tell them apart. Move one of them."
            )
    title = f"Runs beside {first.folder.name}"
    composition: dict[str, Proportions] = {_GIVEN: 1.0}
    skew = first.metrics["attribute"]
    experiment = Experiment(title, skew, composition, composition, (usual["guide"],))
    return Grid(experiment, arms)


def _other_rows(run: Run, first: Run) -> Iterator[str]:
    """Runs on different rows are not seeds of one arm, unless their seeds drew those rows."""
    prints, sources = run.record.fingerprints, run.record.sources
    for role in ("train", "holdout") if "split" not in sources else ():
        if role in prints and prints[role] != first.record.fingerprints.get(role, prints[role]):
            yield f"{role} rows {prints[role][:6]}"


def _require_comparable(runs: list[Run]) -> None:
    def task(run: Run) -> tuple[object, ...]:
        record, data = run.record, run.record.fingerprints
        return record.label, record.groups, record.positive, data[record.evaluated_role]

    if odd := [run for run in runs if run.record.settings.generates or task(run) != task(runs[0])]:
        raise HoldfairError(
            "Only classifiers that were measured on the same rows and groups can be compared. "
            f"Report on {listing(run.folder for run in odd)} alone, or move it."
        )
