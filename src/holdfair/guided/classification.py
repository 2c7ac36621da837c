"""Training a network that classifies."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from torch import nn

from holdfair.core.checkpoints import load_weights, save_weights
from holdfair.core.devices import autocast, best_device
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.guided import loop, tally
from holdfair.guided.feeds import SplitFeed, class_probabilities
from holdfair.guided.losses import cross_entropy
from holdfair.guided.networks import build_classifier
from holdfair.guided.trainer import Trainer
from holdfair.runs.predictions import Predicted, check_measurable, write_predictions
from holdfair.runs.run import WEIGHTS, Run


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

        return write_predictions(self.job, predict, self.used, self.job.guide.adds_holdout, folder)

    def guesses(self) -> NDArray[np.int64]:
        """The class of each evaluated row, from a run that keeps nothing and warns of nothing."""
        guide, model = self.guide_and_model()
        with tally.silenced():
            list(loop.train(model, guide, self.feed(self.job.train), self.settings, title="Proxy"))
        return class_probabilities(guide.finished(model), self.feed(self.job.evaluated)).argmax(1)


@dataclass
class StoredNetwork:
    """A run's network. The first rows show its shape, and then its weights are loaded."""

    run: Run
    network: nn.Module | None = None

    def __call__(self, rows: Split) -> NDArray[np.float32]:
        feed, name = SplitFeed(rows, best_device()), self.run.record.settings.model
        if self.network is None:
            network = build_classifier(name, feed.sample(), len(rows.classes))
            load_weights(network, self.run.file(WEIGHTS))
            self.network = network.to(feed.device)
        return class_probabilities(self.network, feed)
