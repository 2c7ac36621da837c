"""A torch module as a learner, kept at the checkpoint that does best on other rows."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core import process_group
from holdfair.core.checkpoints import Checkpoint, checkpoints_in, save_weights
from holdfair.core.devices import autocast, best_device, seeded
from holdfair.core.draws import resampled, shuffled
from holdfair.core.seeds import probe_rows
from holdfair.core.settings import Objective, Settings
from holdfair.core.split import Split
from holdfair.guided import loop
from holdfair.guided.batch import Batch
from holdfair.guided.feeds import Feed, Feeds, Ids, map_rows
from holdfair.guided.guides.baselines import Uniform
from holdfair.guided.losses import LossFn, classify, cross_entropy, objective_of, row_losses
from holdfair.guided.networks import build_classifier
from holdfair.metrics.estimates import Floats
from holdfair.model.learner import Fitted, robust_loss
from holdfair.runs.run import WEIGHTS

_CANDIDATES = 12
_TUNING_RATE = 0.3  # of the learning rate, for a model that has already learned


def fit_best(
    make_model: Callable[[], nn.Module],
    fitted: Feed,
    checked: Feed | None,
    loss_fn: LossFn,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
    tolerance: float = 0.0,
    title: str = "Reference",
) -> tuple[nn.Module, dict[str, Any]]:
    """The model at the last `step` whose checked loss is within `tolerance` of the lowest."""
    device, guide = fitted.device, Uniform(loss_fn=loss_fn)
    model = loop.initialise(make_model, settings.seed, device)
    # A small set is overfitted early, so early candidates lie closer together. No set is
    # overfitted before its rows come round again, so those candidates are not worth scoring.
    spaced = np.geomspace(settings.steps / 40, settings.steps, _CANDIDATES).round()
    steps = {*spaced[spaced * settings.batch_size > len(fitted)], settings.steps}
    training = loop.train(
        model, guide, fitted, settings, pause_at=steps, checkpoint=checkpoint, title=title
    )
    if len(steps) == 1 or checked is None:
        list(training)
        return model, {"step": settings.steps}

    probe, losses = probe_rows(len(checked), settings.seed), partial(row_losses, loss_fn, model)

    def probed() -> NDArray[np.float32]:
        # Use one process and a fixed seed, so that a random loss is comparable across checkpoints.
        with autocast(device, settings.precision), process_group.alone(), seeded(0, device):
            return map_rows(losses, model, checked, probe, "Scoring")

    chance, is_plain = float(probed().mean()), settings.reference_criterion == "loss"
    best, weights = (checkpoint.notes, checkpoint.kept) if checkpoint else ({}, {})
    for step, _ in training:
        seen = probed()
        loss = float(seen.mean()) if is_plain else robust_loss(seen, chance)
        if not best or loss < best["loss"] + tolerance:
            best.update(loss=min(loss, best.get("loss", loss)), step=step)
            weights.update(copy.deepcopy(model.state_dict()))
    model.load_state_dict(weights)
    return model, {"step": best["step"]}


@dataclass(frozen=True)
class Network:
    make_model: Callable[[], nn.Module]
    settings: Settings
    feeds: Feeds
    loss_fn: LossFn = cross_entropy
    checkpoints: Iterator[Checkpoint | None] = field(default_factory=lambda: repeat(None))
    is_ours: bool = False  # a user's model may see a new shape in every batch, so is not compiled
    title: str = "Reference"  # of its progress bar

    @classmethod
    def for_run(cls, settings: Settings, train: Split, work: Path | None = None) -> Self:
        """A shipped network. `work` is the path prefix of each fit's checkpoint file."""
        feeds = Feeds(best_device(), settings.augment)
        model = partial(build_classifier, settings.model, feeds(train).sample(), len(train.classes))
        return cls(model, settings, feeds, checkpoints=checkpoints_in(work), is_ours=True)

    @staticmethod
    def prepared(rows: Split) -> Split:
        return rows

    @property
    def objective(self) -> Objective:
        return objective_of(self.loss_fn)

    def fit(
        self,
        rows: Split,
        *,
        targets: Floats | None = None,
        weights: Floats | None = None,
        adjustment: Floats | None = None,
        check_on: Split | None = None,
        effort: float = 1.0,
        start: Fitted | None = None,
        choices: dict[str, Any] | None = None,
    ) -> "FittedNetwork":
        settings = replace(self.settings, steps=max(1, round(effort * self.settings.steps)))
        settings = settings if self.is_ours else replace(settings, compile=bool(settings.compile))
        if weights is not None:  # drawing by weight is steadier than weighting small batches
            order = shuffled(len(rows), settings.seed)  # or row order would bias the resampling
            drawn = order[resampled(weights[order], 4 * len(rows), settings.seed)]
            rows, targets = rows.take(drawn), None if targets is None else targets[drawn]
        feed, loss_fn, saved = self.feeds(rows, training=True), self.loss_fn, next(self.checkpoints)
        if targets is not None:
            feed = _WithTargets(feed, torch.tensor(targets).float().to(feed.device))
        if targets is not None or adjustment is not None:
            shifts = torch.tensor([] if adjustment is None else adjustment).float().to(feed.device)
            loss_fn = partial(_adjusted_loss, shifts, targets is not None)
        if isinstance(start, FittedNetwork):
            model, guide = copy.deepcopy(start.model), Uniform(loss_fn=loss_fn)
            settings = replace(settings, learning_rate=_TUNING_RATE * settings.learning_rate)
            list(loop.train(model, guide, feed, settings, checkpoint=saved, title=self.title))
            return FittedNetwork(self, model, {})
        checked = None if check_on is None else self.feeds(check_on)
        best = fit_best(self.make_model, feed, checked, loss_fn, settings, saved, title=self.title)
        return FittedNetwork(self, *best)


@dataclass(frozen=True)
class FittedNetwork:
    learner: Network
    model: nn.Module
    details: dict[str, Any]

    def losses(self, rows: Split) -> NDArray[np.float32]:
        with seeded(0, self.learner.feeds.device):  # a loss may be random
            return self._over(rows, partial(row_losses, self.learner.loss_fn, self.model))

    def log_probabilities(self, rows: Split) -> NDArray[np.float32]:
        """A model's spare outputs are left out."""
        used = slice(len(rows.classes))
        return self._over(rows, lambda b: classify(self.model, b.data)[0][:, used].log_softmax(1))

    def save(self, folder: Path) -> None:
        save_weights(self.model, folder / WEIGHTS)

    def _over(self, rows: Split, function: Callable[[Batch], Tensor]) -> NDArray[np.float32]:
        feed, order = self.learner.feeds(rows), rows.ids.argsort(kind="stable")  # see JoinedFeed
        with autocast(feed.device, self.learner.settings.precision):
            values = map_rows(function, self.model, feed, order, "Scoring")
        return values[order.argsort()]


@dataclass(frozen=True)
class _WithTargets:
    feed: Feed
    targets: Tensor

    @property
    def device(self) -> torch.device:
        return self.feed.device

    def __len__(self) -> int:
        return len(self.feed)

    def batch(self, rows: Ids) -> Batch:
        ids, data = self.feed.batch(rows)
        return Batch(ids, (data, self.targets[ids]))


def _adjusted_loss(shifts: Tensor, is_soft: bool, model: nn.Module, data: Any) -> Tensor:
    """Cross-entropy, with logit adjustment (Menon et al., 2021) and soft labels in training."""
    data, targets = data if is_soft and model.training else (data, None)
    logits, labels = classify(model, data)
    if model.training:
        logits = logits + F.pad(shifts, (0, logits.shape[1] - len(shifts)))
    if targets is not None:
        labels = F.pad(targets, (0, logits.shape[1] - targets.shape[1]))
    return F.cross_entropy(logits, labels, reduction="none")
