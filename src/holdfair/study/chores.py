"""The pieces of a study's work, each of which any process can take on."""

import logging
from collections.abc import Callable, Generator
from dataclasses import dataclass, replace
from pathlib import Path

from holdfair.audit import audit_counts
from holdfair.core import stopping
from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log
from holdfair.core.structure import plain
from holdfair.guides import guard, guide_named
from holdfair.results.study import RECORD
from holdfair.training.forecast import with_forecast
from holdfair.training.job import Job
from holdfair.training.runner import run_job


@dataclass(frozen=True, eq=False)
class Chore:
    name: str
    work: Callable[["Chore"], None]
    job: Job
    out: Path
    study: Path

    def attempt(self) -> str | None:
        """Why it failed, if it did."""
        if not (self.study / RECORD).exists():
            return f"Its worker cannot see {self.study}. Put --out on storage that all nodes mount."
        try:
            with guard.silenced():  # the report says who was starved
                self.work(self)
        except Exception as error:
            is_worded = isinstance(error, HoldfairError | OSError)
            return str(error) if is_worded else f"{type(error).__name__}: {error}"
        return None

    def attempt_in_worker(self) -> str | None:
        """A signal saves the run and leaves the worker alive, or the others would be killed."""
        log.setLevel(logging.ERROR)
        try:
            with stopping.deferred():
                return self.attempt()
        except SystemExit:
            return "It was stopped."


Outcomes = Generator[tuple[Chore, str | None], None, None]


def train(chore: Chore) -> None:
    """Arms that differ only in how the learner trains share a reference, which is fitted once."""
    job = chore.job
    kind = guide_named(job.settings.guide).reference_kind
    made_from = replace(job.identity, settings=job.settings.of_reference)
    reference = chore.study / "references" / f"{fingerprint(kind, plain(made_from))}.parquet"
    run_job(job, chore.out, reference)


def audit(chore: Chore) -> None:
    job = chore.job
    found = audit_counts(job.train.groups, job.splits["holdout"].groups, target=job.target)
    if not job.settings.generates:
        found = with_forecast(found, job)
    write_json(chore.out, found.to_dict())
