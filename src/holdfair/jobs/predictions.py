"""A classifier's probabilities as a table, and the metrics of a run's."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.jobs.job import Job
from holdfair.metrics.classification import group_metrics
from holdfair.results.run import PREDICTIONS, group_column


def prediction_table(split: Split, probabilities: NDArray[np.float32]) -> pd.DataFrame:
    if not np.isfinite(probabilities).all():
        raise HoldfairError("The model's outputs are NaN. Train it with a lower learning rate.")
    columns = {
        "prediction": pd.Categorical.from_codes(probabilities.argmax(axis=1), split.classes),
        "confidence": probabilities.max(axis=1),
    }
    if len(split.classes) == 2:
        columns[f"probability_of_{split.classes[1]}"] = probabilities[:, 1]
    return split.names.assign(**columns)


def check_measurable(job: Job) -> None:
    job.require_labels()
    labels = pd.Categorical.from_codes(job.evaluated.labels, job.evaluated.classes)
    group_metrics(labels, labels, job.evaluated.groups, positive=job.positive)


def evaluate(job: Job, probabilities: NDArray[np.float32], folder: Path) -> dict[str, Any]:
    """Write the predictions for the job's evaluated rows, and return their metrics."""
    split, frame = job.evaluated, prediction_table(job.evaluated, probabilities)
    labels = pd.Categorical.from_codes(split.labels, split.classes)
    frame.insert(split.names.shape[1], "label", labels)
    metrics = group_metrics(labels, frame["prediction"], split.groups, positive=job.positive)
    groups = split.groups.rename(columns=group_column).drop(columns=frame.columns, errors="ignore")
    frame.join(groups).to_parquet(folder / PREDICTIONS, index=False)
    return metrics.to_dict()
