"""From the files that a user names to a job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.data.encoding import Encoding
from holdfair.data.reading import read_rows
from holdfair.training.job import Job

# Real tables repeat a few rows by chance; more than this share is a leak.
_SHARED_BY_CHANCE = 0.2


def read_job(
    train: Path,
    holdout: Path | None,
    test: Path | None,
    label: str | None,
    groups: Sequence[str],
    positive: str | None,
    images: Path | None,
    given: Mapping[str, Any],
) -> Job:
    """`given` holds settings by name, with None for those that were not given."""
    rows = read_rows(train, "train", images)
    settings = Settings.resolve(given, images=rows.pictures is not None)
    label = label and rows.find(label)
    groups = list(dict.fromkeys(map(rows.find, groups))) or ([label] if label else [])
    encoding = Encoding.fit(rows, label, groups, settings)
    job = Job(
        settings,
        encoding,
        train=encoding.apply(rows, groups),
        holdout=encoding.apply(read_rows(holdout, "holdout", images), groups) if holdout else None,
        test=encoding.apply(read_rows(test, "test", images), groups) if test else None,
        positive=positive,
    )
    for name, split in job.splits.items():
        shared = int(np.isin(split.digests, job.train.digests).sum())
        if name != "train" and shared > _SHARED_BY_CHANCE * len(split):
            log.warning(
                "%d of the %d %s rows have the same inputs as a training row. Unless such repeats "
                "are natural in this data, remove them from one side.",
                shared,
                len(split),
                name,
            )
    return job
