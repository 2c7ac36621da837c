"""Finished runs as a grid, from a study or trained one by one, and the comparisons between them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import nan
from pathlib import Path
from typing import Any, Self

import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.structure import plain
from holdfair.metrics.estimates import Mean
from holdfair.runs.run import RECORD, Run
from holdfair.study.recipe import Experiment, Proportions
from holdfair.study.stored import Arm, Study

STARVED_BELOW = 0.5  # of the rows that the group has in the baseline holdout
_GIVEN = "given"


@dataclass(frozen=True)
class Grid:
    experiment: Experiment
    runs: dict[Arm, dict[int, Run]]

    @classmethod
    def of(cls, study: Study, name: str) -> Self:
        return cls(study.record.recipe.experiments[name], study.finished(name))

    @property
    def without_variants(self) -> Self:
        return replace(self, runs={arm: runs for arm, runs in self.runs.items() if not arm.variant})

    @property
    def any_run(self) -> Run:
        return next(run for runs in self.runs.values() for run in runs.values())

    def arms(self, train: str) -> list[Arm]:
        return [arm for arm in self.runs if arm.train == train]

    def baseline(self, arm: Arm) -> Arm | None:
        """A skewed holdout is set against the first holdout, and the first against none."""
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
    """Runs that differ only in seed form an arm. The least repaired arm is the one varied."""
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


def _require_comparable(runs: list[Run]) -> None:
    def task(run: Run) -> tuple[object, ...]:
        record, data = run.record, run.record.fingerprints
        return record.label, record.groups, record.positive, data[record.evaluated_role]

    if odd := [run for run in runs if run.record.settings.generates or task(run) != task(runs[0])]:
        raise HoldfairError(
            "Only classifiers that were measured on the same rows and groups can be compared. "
            f"Report on {listing(run.folder for run in odd)} alone, or move it."
        )
