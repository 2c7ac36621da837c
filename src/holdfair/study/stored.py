"""A study's folder: its recipe, its arms, and the runs that have finished."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from holdfair.core.files import write_json
from holdfair.core.formats import VERSIONS, read_versioned
from holdfair.core.structure import plain, structure
from holdfair.model.encoders import EncoderRecipe
from holdfair.runs import run
from holdfair.runs.run import Run
from holdfair.study.recipe import Recipe

RECORD = run.STUDY_RECORD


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
        path = folder / RECORD
        return cls(folder, structure(read_versioned(path, "study"), StudyRecord, path))

    def save(self) -> None:
        write_json(self.folder / RECORD, plain(self.record))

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
        return (self.folder_of(trial) / run.RECORD).is_file()

    def finished(self, experiment: str) -> dict[Arm, dict[int, Run]]:
        """Each arm's finished runs, by seed."""
        runs: dict[Arm, dict[int, Run]] = {}
        for trial in self.record.trials:
            if trial.arm.experiment == experiment and self.is_finished(trial):
                runs.setdefault(trial.arm, {})[trial.seed] = Run.open(self.folder_of(trial))
        return runs
