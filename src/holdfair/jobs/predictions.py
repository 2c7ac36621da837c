"""What a run keeps of a trained classifier's probabilities."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.reference import Reference
from holdfair.core.split import Split
from holdfair.core.verdict import Verdict
from holdfair.jobs.concerns import label_concerns
from holdfair.jobs.job import Job
from holdfair.jobs.tuning_rows import sampled, tuning_rows
from holdfair.metrics.classification import group_metrics
from holdfair.metrics.framing import Framing
from holdfair.metrics.thresholds import Rule
from holdfair.results.deciding import require_decidable
from holdfair.results.predictions import prediction_columns
from holdfair.results.run import ENTITY, PREDICTIONS, TUNING, group_column

# The probabilities of some rows of the set with this role.
Predict = Callable[[str, NDArray[np.int64]], NDArray[np.float32]]


def check_measurable(job: Job) -> None:
    job.require_labels()
    labels = pd.Categorical.from_codes(job.evaluated.labels, job.evaluated.classes)
    framing = vars(Framing().updated(job.deciding))
    group_metrics(labels, labels, job.evaluated.groups, positive=job.positive, **framing)
    require_decidable(Rule().updated(job.deciding), job.flagged_class, job.deciding_attributes)


def write_predictions(
    job: Job, predict: Predict, reference: Reference | None, saw_holdout: bool, folder: Path
) -> list[Verdict]:
    """Of the evaluated rows, and of rows to choose thresholds on. Returns any `label_concerns`."""
    role, split = "test" if job.test else "holdout", job.evaluated
    probabilities = predict(role, np.arange(len(split)))
    table = _table(split, probabilities, every_class=job.flagged_class is not None)
    table.to_parquet(folder / PREDICTIONS, index=False)
    scored = {}
    for role in ("train", "holdout") if job.flagged_class else ():
        if role in job.splits:
            rows = sampled(job.splits[role], job.deciding_attributes, job.settings.seed)
            scored[role] = rows, predict(role, rows)
    if scored:
        tuning_rows(job, scored, reference, saw_holdout).to_parquet(folder / TUNING, index=False)
    return label_concerns(job, scored, reference)


def _table(split: Split, probabilities: NDArray[np.float32], every_class: bool) -> pd.DataFrame:
    names = split.names.reset_index(drop=True)
    frame = names.assign(label=pd.Categorical.from_codes(split.labels, split.classes))
    frame = frame.join(prediction_columns(probabilities, split.classes, every_class=every_class))
    groups = split.groups.rename(columns=group_column).drop(columns=frame.columns, errors="ignore")
    if split.entities is not None:
        groups[ENTITY] = pd.arrays.IntegerArray(
            split.entities.astype(np.int64), split.entities == 0
        )
    return frame.join(groups)
