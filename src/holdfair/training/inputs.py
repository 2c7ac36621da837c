"""From the files that a user names to a job."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.data.encoding import Encoding
from holdfair.data.reading import read_rows
from holdfair.data.rows import Role, Rows
from holdfair.data.targets import stated_target
from holdfair.training.job import Job

# Real tables repeat a few rows by chance; more than this share is a leak.
_SHARED_BY_CHANCE = 0.2


def read_job(
    given: Mapping[str, Any],
    *,
    train: Path,
    holdout: Path | None,
    label: str | None,
    groups: Sequence[str],
    positive: str | None,
    target: str,
    images: Path | None,
    test: Path | None = None,
) -> Job:
    """`given` holds settings by name, with None for those that were not given."""
    paths = zip(get_args(Role), (train, holdout, test), strict=True)
    rows = {role: read_rows(path, role, images) for role, path in paths if path}
    job = job_of(rows, given, label, groups, positive, target)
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


def job_of(
    rows: Mapping[str, Rows],
    given: Mapping[str, Any],
    label: str | None,
    groups: Sequence[str],
    positive: str | None,
    target: str,
) -> Job:
    """`rows` holds the splits by role. Without groups, the classes are the groups."""
    train = rows["train"]
    settings = Settings.resolve(given, images=train.pictures is not None)
    label = label and train.find(label)
    groups = list(dict.fromkeys(map(train.find, groups))) or ([label] if label else [])
    encoding = Encoding.fit(train, label, groups, settings)
    splits = {role: encoding.apply(each, groups) for role, each in rows.items()}
    held = splits["holdout"].groups if "holdout" in splits else None
    stated = stated_target(target, splits["train"].groups, held)
    return Job(settings, encoding, positive=positive, target=stated, **splits)
