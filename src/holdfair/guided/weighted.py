"""The run of a model that fits all its rows at once, under a guide that weighs them."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.split import Split
from holdfair.guided.guides.weightings import TrainingSet
from holdfair.guided.job import Job
from holdfair.guided.outcome import Outcome
from holdfair.guided.predictions import check_measurable, write_predictions
from holdfair.guided.references.fitting import reference_for
from holdfair.guided.trainer import Write
from holdfair.metrics.weights import implied_shares
from holdfair.model.learner import FittedClassifier
from holdfair.runs.reference import Reference
from holdfair.runs.run import Run


class Weighted:
    """`saved` and `work` are those of `reference_for`."""

    def __init__(self, job: Job, saved: Path | None = None, work: Path | None = None) -> None:
        self.job, self.saved, self.work = job.as_model_reads(), saved, work
        self.learner = job.settings.declared.learner_type.for_run(job.settings, job.train)
        self.splits = {role: self.learner.prepared(each) for role, each in self.job.splits.items()}

    def train(self, folder: Path, write: Write | None) -> Outcome:
        check_measurable(self.job)
        is_stored = self.saved and self.saved.exists()
        reference, started = self._reference(), time.perf_counter()
        model, given = self._fitted(reference)
        count = len(self.job.train)
        weights = np.ones(count) if given.weights is None else given.weights[:count]
        spent = reference.details["seconds"] if reference and not is_stored else 0
        seconds = {"reference": spent, "train": time.perf_counter() - started}
        model.predictor.save(folder)

        def predict(role: str, rows: NDArray[np.int64]) -> NDArray[np.float32]:
            return np.exp(model.log_probabilities(self.splits[role].take(rows)))

        saw_holdout = len(given.rows) > count or given.targets is not None
        concerns = write_predictions(self.job, predict, reference, saw_holdout, folder)
        history = {"curve": pd.DataFrame(), "picks": self._shares(weights)}
        history["fit"] = pd.DataFrame([model.details])
        return Outcome(concerns, history, weights, reference, seconds, "CPU")

    def guesses(self) -> NDArray[np.int64]:
        """The class of each evaluated row, from a run that keeps nothing."""
        return self._fitted(self._reference())[0].log_probabilities(self._evaluated).argmax(axis=1)

    @staticmethod
    def stored_probabilities(run: Run, rows: Split) -> NDArray[np.float32]:
        learner = run.record.settings.declared.learner_type
        return np.exp(
            FittedClassifier(learner.load(run.file)).log_probabilities(learner.prepared(rows))
        )

    @property
    def _evaluated(self) -> Split:
        return self.splits.get("test") or self.splits["holdout"]

    def _reference(self) -> Reference | None:
        kind = self.job.guide.reference_kind
        return reference_for(self.job, kind, self.saved, self.work) if kind else None

    def _fitted(self, reference: Reference | None) -> tuple[Any, TrainingSet]:
        given = self.job.guide.weigh(self.splits["train"], self.splits.get("holdout"), reference)
        return self.learner.fit(given.rows, targets=given.targets, weights=given.weights), given

    def _shares(self, weights: NDArray[np.float64]) -> pd.DataFrame:
        """As a tally of one step gives them."""
        rows = [
            (1, attribute, group, round(share, 5))
            for attribute, column in self.job.train.groups.items()
            for group, share in implied_shares(weights, column.array).items()
        ]
        return pd.DataFrame(rows, columns=["step", "attribute", "group", "pick_share"])
