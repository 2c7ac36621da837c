"""The pieces of a study's work, each of which any process can take on."""

import logging
import traceback
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from pathlib import Path

from holdfair.audit import audit_counts
from holdfair.commands.audit import with_forecast
from holdfair.commands.runner import run_job
from holdfair.core import stopping
from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log
from holdfair.guided import tally
from holdfair.guided.job import Job
from holdfair.study.stored import RECORD


@dataclass(frozen=True, eq=False)
class WorkItem:
    name: str
    work: Callable[["WorkItem"], None]
    job: Job
    out: Path
    study: Path

    def attempt(self) -> str | None:
        """Why it failed, if it did."""
        if not (self.study / RECORD).exists():
            return f"Its worker cannot see {self.study}. Put --out on storage that all nodes mount."
        try:
            with tally.silenced():  # the report says who was starved
                self.work(self)
        except (HoldfairError, OSError) as error:
            return str(error)
        except Exception:  # a bug, perhaps in the user's own guide
            return traceback.format_exc(limit=-3).strip()
        return None

    def attempt_in_worker(self) -> str | None:
        """A signal saves the run and leaves the worker alive, or the others would be killed."""
        log.setLevel(logging.WARNING)
        try:
            with stopping.deferred():
                return self.attempt()
        except SystemExit:
            return "It was stopped."


Outcomes = Generator[tuple[WorkItem, str | None], None, None]


def train(item: WorkItem) -> None:
    """Arms that differ only in how the learner trains share a reference, which is fitted once."""
    job = item.job
    kind = job.guide.reference_kind
    made_from = replace(job.identity, settings=job.settings.of_reference)
    reference = item.study / "references" / f"{fingerprint(kind, made_from.stored())}.parquet"
    run_job(job, item.out, reference)


def audit(item: WorkItem) -> None:
    job = item.job
    found = audit_counts(job.train.groups, job.splits["holdout"].groups, target=job.target)
    if not job.settings.generates:
        found = with_forecast(found, job)
    write_json(item.out, found.to_dict())
