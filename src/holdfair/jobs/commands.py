"""The commands `train`, `score` and `predict`, for Python."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from holdfair.core.reference import Reference
from holdfair.data.sets import Sets
from holdfair.jobs import classification
from holdfair.jobs.inputs import job_of
from holdfair.jobs.runner import run_job, score_job
from holdfair.parallel import process_group
from holdfair.report.html import write_page
from holdfair.report.run.page import run_page
from holdfair.results.run import REPORT, Run

Location = str | PathLike[str]


def train_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: str | Sequence[str] = (),
    reference: Location | None = None,
    tensorboard: Location | None = None,
    **options: Any,
) -> Run:
    """Train under a holdout's guidance, into the folder `out`, as `holdfair train` does.

    Each set is a path, a data frame or a Hugging Face data set. `options` are named as the flags
    are: `split=(0.1, 0.2)`, `positive="yes"`, `ignore=["notes"]`, `guide="uniform"` and so on.
    Under `torchrun`, every process must make this call, and they train one model together.
    """
    sets = _sets(options, train, holdout, test, label, group)
    saved, events = (Path(each) if each else None for each in (reference, tensorboard))
    with process_group.joined():
        if saved and not options.get("repair"):
            options["repair"] = process_group.from_first(lambda: _repair_of(saved))
        job = job_of(sets, options)
        if saved:
            job = replace(job, sources=job.sources | {"reference": str(saved)})
        run = run_job(job, Path(out), saved, events)
        if process_group.rank() == 0 and not (run.folder / REPORT).exists():
            write_page(run_page(run), run.folder / REPORT)
    return run


def score_rows(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: str | Sequence[str] = (),
    repair: str | None = "none",
    **options: Any,
) -> Reference:
    """What the holdout says about each training row, as `holdfair score` gives it.

    That is its irreducible loss, or with `guide="fairgen"` its weight.
    """
    sets = _sets(options, train, holdout, None, label, group)
    return score_job(job_of(sets, options | {"repair": repair or "none"}))


def predict(
    run: Run | Location, rows: Any, *, images: Location | None = None, columns: Sequence[str] = ()
) -> pd.DataFrame:
    """A finished run's `prediction` and `confidence` for each row given, in order.

    `rows` is a path, a data frame or a Hugging Face data set. Labels and groups are not needed.
    """
    run = run if isinstance(run, Run) else Run.open(run)
    return classification.predict(run, rows, Path(images) if images else None, tuple(columns))


def _repair_of(saved: Path) -> str | None:
    return Reference.load(saved).repair.get("asked", "none") if saved.exists() else None


def _sets(
    options: dict[str, Any], train: Any, holdout: Any, test: Any, label: str | None, group: Any
) -> Sets:
    groups = [group] if isinstance(group, str) else list(group)
    options |= {"train": train, "holdout": holdout, "test": test, "label": label, "groups": groups}
    return Sets.take(options)
