"""Runs side by side on this machine, through joblib."""

import multiprocessing
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass

import joblib

from holdfair.core import stopping
from holdfair.study.chores import Chore, Outcomes


@dataclass(frozen=True)
class LocalEngine:
    workers: int

    def run(self, chores: Sequence[Chore], *, apart: bool) -> Outcomes:
        if self.workers == 1:
            yield from ((chore, chore.attempt()) for chore in chores)
            return
        with stopping.deferred(on_signal=_ask_workers_to_stop):
            for together in [[chore] for chore in chores] if apart else [chores]:
                yield from self._in_pool(together)

    def _in_pool(self, chores: Sequence[Chore]) -> Outcomes:
        pool = joblib.Parallel(
            self.workers, return_as="generator_unordered", batch_size=1, pre_dispatch="n_jobs"
        )
        left = dict(enumerate(chores))
        calls = (
            joblib.delayed(_numbered)(*pair)
            for pair in enumerate(chores)
            if not stopping.requested()
        )
        try:
            for number, failure in pool(calls):
                yield left.pop(number), failure
        except BrokenExecutor:  # one dead worker ends the whole pool
            yield from (
                (chore, "Its worker died, perhaps out of memory.") for chore in left.values()
            )


def _numbered(number: int, chore: Chore) -> tuple[int, str | None]:
    return number, chore.attempt_in_worker()


def _ask_workers_to_stop() -> None:
    for worker in multiprocessing.active_children():
        worker.terminate()
