"""What a guide may ask of a run: above all, a reference fitted on the holdout."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.progress import log
from holdfair.core.reference import Reference
from holdfair.core.split import Split
from holdfair.guides.losses import LossFn
from holdfair.training.irreducible import irreducible_losses
from holdfair.training.task import Task

Fitted = tuple[NDArray[np.float32], dict[str, Any]]


class Bench:
    """With `saved`, a reference is loaded from that file if it exists, and otherwise kept there."""

    def __init__(self, task: Task, saved: Path | None = None) -> None:
        self.task, self.saved = task, saved
        self.settings = task.settings
        self.loss_fn: LossFn = task.loss_fn
        self.groups = task.job.train.groups
        self.used: Reference | None = None
        self.seconds = 0.0

    def reference(self, kind: str) -> Reference:
        train, holdout = self.task.job.train, self.task.job.splits["holdout"]
        if self.saved and self.saved.exists():
            self.used = Reference.load(self.saved)
            self.used.check(kind, train.fingerprint, holdout.fingerprint)
            log.info("Reusing the reference in %s.", self.saved)
            return self.used
        started = time.perf_counter()
        values, details = _FITTERS[kind](self.task, train, holdout)
        self.seconds += time.perf_counter() - started
        self.used = Reference(
            kind, values, train.fingerprint, holdout.fingerprint, train.labels, details
        )
        if self.saved:
            self.used.save(self.saved)
        return self.used


def _irreducible_loss(task: Task, train: Split, holdout: Split) -> Fitted:
    name = task.settings.reference_model or task.settings.model
    feeds = task.feed(train), task.feed(holdout, training=True)
    return irreducible_losses(lambda: task.make_model(name), *feeds, task.loss_fn, task.settings)


_FITTERS: dict[str, Callable[[Task, Split, Split], Fitted]] = {
    "irreducible_loss": _irreducible_loss,
}
