"""What differs between training a classifier and training a generator."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from holdfair.core.split import Split
from holdfair.training.device import best_device
from holdfair.training.feeds import SplitFeed
from holdfair.training.job import Job

_CURVE_POINTS = 20


class Task(ABC):
    def __init__(self, job: Job) -> None:
        self.job, self.settings, self.device = job, job.settings, best_device()

    def feed(self, split: Split, *, training: bool = False) -> SplitFeed:
        return SplitFeed(split, self.device, augment=training and self.settings.augment)

    @property
    def curve_steps(self) -> Collection[int]:
        return set(np.linspace(0, self.settings.steps, _CURVE_POINTS + 1).round().tolist())

    @abstractmethod
    def check_measurable(self) -> None:
        """Refuse now whatever would stop `finish`, before any time is spent on training."""

    @abstractmethod
    def make_model(self, name: str) -> nn.Module: ...

    @abstractmethod
    def loss_fn(self, model: nn.Module, data: Any) -> Tensor: ...

    def after_step(self, model: nn.Module) -> None:  # noqa: B027 (most tasks need nothing here)
        pass

    @abstractmethod
    def probe(self, model: nn.Module) -> dict[str, float]:
        """A point on the learning curve. It is only ever shown, and chooses nothing."""

    @abstractmethod
    def finish(self, model: nn.Module, folder: Path) -> dict[str, Any]:
        """Write the model and its outputs, and return its metrics."""
