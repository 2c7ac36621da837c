"""A network's run: what its guide may ask for, the steps under it, and a classifier's outputs."""

import time
from abc import ABC, abstractmethod
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from torch import nn

from holdfair.core.checkpoints import Checkpoint, checkpoints_in, load_weights, save_weights
from holdfair.core.devices import autocast, best_device, describe, seeded
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import silenced
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.guided import loop, tally
from holdfair.guided.feeds import Feeds, SplitFeed, class_probabilities
from holdfair.guided.guides import guide_named
from holdfair.guided.guides.base import Guide
from holdfair.guided.holdout import Holdout, holdout_with
from holdfair.guided.job import Job
from holdfair.guided.loop import Average
from holdfair.guided.losses import LossFn, cross_entropy
from holdfair.guided.network_learner import Network
from holdfair.guided.networks import build_classifier
from holdfair.guided.references.fitting import problem_of, reference_for
from holdfair.labels.data import TrainingSet
from holdfair.labels.unseen import StandIns
from holdfair.metrics.estimates import Floats
from holdfair.runs.predictions import Predicted, Scorer, check_measurable, write_predictions
from holdfair.runs.reference import KINDS_OF_SOFT_LABEL, Reference
from holdfair.runs.run import WEIGHTS, Run
from holdfair.runs.saving import Outcome, Write

_CURVE_POINTS = 20


class Trainer(ABC):
    """Trains one job's network, and serves as its guide's `Workbench`.

    The reference is kept in the file `saved`, and checkpoints in the folder `work`.
    """

    loss_fn: LossFn
    keeps_average = False  # whether to keep the weights' moving average, not the last weights

    def __init__(self, job: Job, saved: Path | None = None, work: Path | None = None) -> None:
        self.job, self.saved, self.work = job.as_model_reads(), saved, work
        self.settings, self.groups, self.device = job.settings, job.train.groups, best_device()
        self.feed = Feeds(self.device, job.settings.augment)
        self.classes = len(job.train.classes)
        # With too few rows to fill a draw, keep a larger share rather than train on fewer.
        self.keep = min(1.0, max(job.settings.keep, job.settings.batch_size / len(job.train)))
        self.scoring_chunk = job.settings.scoring_chunk if self.device.type == "cpu" else None
        self.used: Reference | None = None

    @abstractmethod
    def check_measurable(self) -> None:
        """Refuse now whatever would stop `finish`, before any time is spent on training."""

    @abstractmethod
    def make_model(self, heads: int = 1) -> nn.Module: ...

    @abstractmethod
    def finish(self, model: nn.Module, picks: NDArray[np.float64], folder: Path) -> Any:
        """Write the model and its outputs, and return what an `Outcome` has `measured`."""

    def probe(self, model: nn.Module) -> dict[str, float]:
        """A point on the learning curve. It is only ever shown, and chooses nothing."""
        return {}

    def noised_classifier(self) -> nn.Module:
        raise HoldfairError("Only a generator has a classifier of noised rows. Use --model unet.")

    @property
    def positive(self) -> int | None:
        return self.job.positive_id

    def reference(self, kind: str) -> Reference:
        self.used = reference_for(self.job, kind, self.saved, self.work)
        return self.used

    def holdout(self, *, repaired: bool = True) -> Holdout:
        is_repaired = repaired and self.settings.repair != "none"
        repair = self._repair if is_repaired else ({}, ())
        return holdout_with(problem_of(self.job, learns=False), self.feed, *repair)

    @cached_property
    def _repair(self) -> tuple[dict[str, Any], Any]:
        """The repair's record, and which training rows it lends to the holdout."""
        lent = self.reference("borrowed")
        return lent.repair, lent.values

    def guide_and_model(self) -> tuple[Guide, nn.Module]:
        with seeded(0, self.device):  # a model that cannot work is refused before any fit
            self.make_model()
        guide = guide_named(self.settings.guide).for_run(self)
        make_model = partial(self.make_model, guide.heads)
        return guide, loop.initialise(make_model, self.settings.seed, self.device)

    def train(self, folder: Path, write: Write | None) -> Outcome:
        self.check_measurable()
        started, settings = time.perf_counter(), self.settings
        is_free = not self.job.guide.reads_holdout or (self.saved and self.saved.exists())
        guide, model = self.guide_and_model()
        spent = 0 if is_free else time.perf_counter() - started
        checkpoint = Checkpoint((self.work or folder) / "checkpoint.safetensors")
        notes, average = checkpoint.notes, Average(model) if self.keeps_average else None
        notes |= {"curve": [], "seconds": {"reference": spent, "train": 0}}
        feed = self.feed(self.job.train, training=True)
        points = set(np.linspace(0, settings.steps, _CURVE_POINTS + 1).round().tolist())
        steps = loop.train(
            model, guide, feed, settings, pause_at=points, average=average, checkpoint=checkpoint
        )
        started = time.perf_counter()
        with closing(steps):  # closing restores the signal handlers, whatever happens here
            for step, loss in steps:
                notes["seconds"]["train"] += time.perf_counter() - started
                point = {"loss": loss, **self.probe(guide.finished(model))}
                notes["curve"].append({"step": step, **point})
                if write:
                    write(step, point | guide.tally.scalars())
                started = time.perf_counter()
        if average:
            average.apply()
        picks = guide.tally.by_row()
        measured = self.finish(guide.finished(model), picks, folder)
        history = {"curve": pd.DataFrame(notes["curve"]), "picks": guide.tally.over_time().round(5)}
        return Outcome(measured, history, picks, self.used, notes["seconds"], describe(self.device))


class Classification(Trainer):
    loss_fn = staticmethod(cross_entropy)

    def check_measurable(self) -> None:
        check_measurable(self.job)

    def make_model(self, heads: int = 1) -> nn.Module:
        sample = self.feed(self.job.train).sample()
        return build_classifier(self.settings.model, sample, heads * self.classes)

    def probe(self, model: nn.Module) -> dict[str, float]:
        split, rows = self.job.evaluated, probe_rows(len(self.job.evaluated), seed=0, most=1000)
        with autocast(self.device, self.settings.precision):
            guesses = class_probabilities(model, self.feed(split), rows).argmax(axis=1)
        return {"accuracy": float(np.mean(guesses == np.asarray(split.labels)[rows]))}

    def finish(self, model: nn.Module, picks: NDArray[np.float64], folder: Path) -> Predicted:
        save_weights(model, folder / WEIGHTS)

        def predict(role: str, rows: NDArray[np.int64]) -> NDArray[np.float32]:
            return class_probabilities(model, self.feed(self.job.splits[role]), rows)

        scorer = Scorer.of(self.job, predict, self._stand_ins(picks), self.job.guide.adds_holdout)
        return write_predictions(self.job, scorer, self.used, folder)

    def _stand_ins(self, picks: Floats) -> StandIns | None:
        """They need no guide, since they draw each row in proportion to the guide's picks."""
        if picks.max() <= 1 and not self.job.encoding.layout.text:
            return None  # in one pass, a network memorises only words
        soft = self.used.values if self.used and self.used.kind in KINDS_OF_SOFT_LABEL else None
        saved = checkpoints_in(self.work and self.work / "stand-in")
        parts = self.make_model, self.settings, self.feed
        learner = Network(*parts, checkpoints=saved, is_ours=True, title="Thresholds")
        given = TrainingSet(self.job.train, picks, None if soft is None else soft.astype(float))
        return StandIns(learner, given, self.settings.seed)

    def guesses(self) -> NDArray[np.int64]:
        """The class of each evaluated row, from a run that keeps nothing and warns of nothing."""
        guide, model = self.guide_and_model()
        with silenced(logger=tally.log):
            list(loop.train(model, guide, self.feed(self.job.train), self.settings, title="Proxy"))
        return class_probabilities(guide.finished(model), self.feed(self.job.evaluated)).argmax(1)


@dataclass
class StoredNetwork:
    """A saved network, built and loaded on the first call, when the input shape is known."""

    run: Run
    network: nn.Module | None = None

    def __call__(self, rows: Split) -> NDArray[np.float32]:
        feed, name = SplitFeed(rows, best_device()), self.run.record.settings.model
        if self.network is None:
            network = build_classifier(name, feed.sample(), len(rows.classes))
            load_weights(network, self.run.file(WEIGHTS))
            self.network = network.to(feed.device)
        return class_probabilities(self.network, feed)
