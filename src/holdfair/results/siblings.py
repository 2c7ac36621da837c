"""Runs that a user trained one by one into a folder, arranged as an experiment."""

from pathlib import Path

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.structure import plain
from holdfair.results.grid import Grid
from holdfair.results.recipe import Experiment, Proportions
from holdfair.results.run import RECORD, Run
from holdfair.results.study import Arm

_GIVEN = "given"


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
        return record.label, record.groups, record.positive, data[record.evaluated_on]

    if odd := [run for run in runs if run.record.settings.generates or task(run) != task(runs[0])]:
        raise HoldfairError(
            "Only classifiers that were measured on the same rows and groups can be compared. "
            f"Report on {listing(run.folder for run in odd)} alone, or move it."
        )
