"""A study's work items, and the local engine, which runs them side by side and shares the GPUs."""

import logging
import multiprocessing
import sys
import traceback
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol

import joblib
import torch
from filelock import BaseFileLock, FileLock, Timeout

from holdfair.audit import audit_counts
from holdfair.commands.audit import with_forecast
from holdfair.commands.train import run_job
from holdfair.core import stopping
from holdfair.core.errors import HoldfairError
from holdfair.core.files import write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log, silenced
from holdfair.guided import tally
from holdfair.guided.job import Job
from holdfair.runs.run import STUDY_RECORD

_MOST_ON_ONE = 8  # workers on a GPU
_CONTEXT_BYTES = 1 << 30  # what CUDA itself takes in each process
_HEADROOM = 3  # a guided run's GPU memory, as a multiple of a plain step's


@dataclass(frozen=True, eq=False)
class WorkItem:
    """A run or an audit, which any process can take on."""

    name: str
    work: Callable[["WorkItem"], None]
    job: Job
    out: Path
    study: Path

    def attempt(self) -> str | None:
        """Do the work. Return the cause of a failure, or None."""
        if not (self.study / STUDY_RECORD).exists():
            return f"Its worker cannot see {self.study}. Put --out on storage that all nodes mount."
        try:
            with silenced(logger=tally.log):  # the report says who was starved
                self.work(self)
        except (HoldfairError, OSError) as error:
            return str(error)
        except Exception:  # a bug, perhaps in the user's own guide
            return traceback.format_exc(limit=-3).strip()
        return None

    def attempt_in_worker(self) -> str | None:
        """On a signal, save the run and stay alive, since a worker's exit kills the others."""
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


class Engine(Protocol):
    """Where items run. The study's folder, and not the engine, knows which are done."""

    def run(self, items: Sequence[WorkItem], *, apart: bool) -> Outcomes:
        """Yield each item as it ends, with any failure. If `apart`, a crash fails only its item."""


@dataclass(frozen=True)
class LocalEngine:
    workers: int
    seats: tuple[int, ...] = ()  # each worker's GPU

    def run(self, items: Sequence[WorkItem], *, apart: bool) -> Outcomes:
        if self.workers == 1:
            yield from ((item, item.attempt()) for item in items)
            return
        with (
            stopping.deferred(on_signal=_ask_workers_to_stop),
            TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        ):
            for together in [[item] for item in items] if apart else [items]:
                yield from self._in_pool(together, Path(folder))

    def _in_pool(self, items: Sequence[WorkItem], locks: Path) -> Outcomes:
        pool = joblib.Parallel(
            self.workers, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs"
        )
        left = dict(enumerate(items))
        calls = (
            joblib.delayed(_numbered)(*pair, self.seats, locks)
            for pair in enumerate(items)
            if not stopping.requested()
        )
        try:
            for number, failure in pool(calls):
                yield left.pop(number), failure
        except BrokenExecutor:  # one dead worker ends the whole pool
            yield from ((item, "Its worker died, perhaps out of memory.") for item in left.values())


def _numbered(
    number: int, item: WorkItem, seats: tuple[int, ...], locks: Path
) -> tuple[int, str | None]:
    take_seat(seats, locks)
    return number, item.attempt_in_worker()


def _ask_workers_to_stop() -> None:
    if sys.platform == "win32":  # each worker got the Ctrl-C, and `terminate` would kill it
        return
    for worker in multiprocessing.active_children():
        worker.terminate()


def gpu_seats(step_bytes: int) -> tuple[int, ...]:
    """The GPU of each worker that fits in memory, spread evenly. There is always one seat."""
    needed = _CONTEXT_BYTES + _HEADROOM * step_bytes
    free = [torch.cuda.mem_get_info(gpu)[0] for gpu in range(torch.cuda.device_count())]
    gpus = sorted(range(len(free)), key=lambda gpu: -free[gpu])
    turns = range(_MOST_ON_ONE)
    seats = tuple(gpu for turn in turns for gpu in gpus if turn < free[gpu] // needed)
    return seats or (gpus[0],)


@cache
def take_seat(seats: tuple[int, ...], folder: Path) -> BaseFileLock | None:
    """Move this process to the GPU of the first free seat. It keeps the lock until it exits."""
    for place, gpu in enumerate(seats):
        try:
            lock = FileLock(folder / f"{place}.lock", thread_local=False)
            lock.acquire(blocking=False)
        except Timeout:
            continue
        torch.cuda.set_device(gpu)
        return lock
    return None
