"""The run of a model that fits all its rows at once, under a guide that weighs them."""

import time
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.guided.job import Job, learner_for
from holdfair.guided.references.fitting import reference_for
from holdfair.labels.data import TrainingSet
from holdfair.runs.predictions import Scorer, check_measurable, write_predictions
from holdfair.runs.reference import Reference
from holdfair.runs.saving import Outcome, Write


class Weighted:
    """Trains trees or a linear model. `saved` and `work` are passed on to `reference_for`."""

    def __init__(self, job: Job, saved: Path | None = None, work: Path | None = None) -> None:
        self.job, self.saved, self.work = job.as_model_reads(), saved, work
        self.learner = learner_for(job.settings, job.train)
        self.splits = {role: self.learner.prepared(each) for role, each in self.job.splits.items()}

    def train(self, folder: Path, write: Write | None) -> Outcome:
        check_measurable(self.job)
        is_stored = self.saved and self.saved.exists()
        reference, started = self._reference(), time.perf_counter()
        model, given = self._fitted(reference)
        spent = reference.details["seconds"] if reference and not is_stored else 0
        seconds = {"reference": spent, "train": time.perf_counter() - started}
        model.save(folder)
        scorer = Scorer.of_one_fit(self.job, self.learner, given, model)
        predicted = write_predictions(self.job, scorer, reference, folder)
        return Outcome.of_one_fit(self.job, model, given.weights, predicted, reference, seconds)

    def guesses(self) -> NDArray[np.int64]:
        """The class of each evaluated row, from a run that keeps nothing."""
        evaluated = self.splits.get("test") or self.splits["holdout"]
        return self._fitted(self._reference())[0].log_probabilities(evaluated).argmax(axis=1)

    def _reference(self) -> Reference | None:
        kind = self.job.guide.reference_kind
        return reference_for(self.job, kind, self.saved, self.work) if kind else None

    def _fitted(self, reference: Reference | None) -> tuple[Any, TrainingSet]:
        given = self.job.guide.weigh(self.splits["train"], self.splits.get("holdout"), reference)
        return given.fitted_by(self.learner), given
