"""The one training loop. The guide chooses each step's rows and computes its loss."""

import copy
import math
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from holdfair.core import process_group, stopping
from holdfair.core.checkpoints import Checkpoint, Parts
from holdfair.core.devices import autocast, compiled, seeded, sent
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import log, progress
from holdfair.core.seeds import Stream, derive, rows_at, step_seed
from holdfair.core.settings import Settings
from holdfair.guided import ddp_group
from holdfair.guided.batch import Shortlist
from holdfair.guided.data_parallel import DataParallelModel
from holdfair.guided.feeds import Feed
from holdfair.guided.guides.base import Guide

_DECAY = 0.999
_MOMENTS = "exp_avg", "exp_avg_sq"
_CHECK_EVERY = 100  # steps between checks for a non-finite loss; each syncs the device


def initialise(make_model: Callable[[], nn.Module], seed: int, device: torch.device) -> nn.Module:
    with seeded(derive(seed, Stream.WEIGHTS), device):
        return make_model().to(device)


def train(
    model: nn.Module,
    guide: Guide,
    feed: Feed,
    settings: Settings,
    *,
    pause_at: Collection[int] = (),
    average: "Average | None" = None,
    checkpoint: Checkpoint | None = None,
    title: str = "Training",
) -> Generator[tuple[int, float], None, None]:
    """Train with AdamW, yielding at each step in `pause_at` and at the last.

    Each yield gives the steps done, and the mean loss since the yield before.
    """
    if guide.keep == 1:  # a guide that selects draws as many candidates as it needs
        guide._check_size(min(len(feed), settings.batch_size))
    optimiser = AdamW(model, settings.weight_decay)
    at = _Position(model, optimiser, guide, average, torch.zeros((), device=feed.device))
    if checkpoint and (saved := checkpoint.load()):
        at.restore(saved)
        if at.step < settings.steps:
            log.info("%s: going on from step %d of %d.", title, at.step, settings.steps)
    fast = compiled(model, feed.device, settings) if guide.compiles else model
    plain, first_step = _data_parallel(model), at.step
    runnable = plain if fast is model else _data_parallel(fast)
    signals = stopping.deferred() if checkpoint else nullcontext()
    with signals, progress(title, settings.steps - at.step) as bar:
        while at.step < settings.steps:
            loss = None
            if runnable is not plain:
                loss = _compiled_gradients(
                    at, runnable, feed, settings, may_undo=at.step == first_step
                )
            if loss is None:
                runnable, loss = plain, _loss(at, plain, feed, settings)
                loss.backward()
            _update(at, runnable, loss, settings)
            bar.update()
            pausing = at.step in pause_at or at.step == settings.steps
            if (pausing or at.step % _CHECK_EVERY == 0) and not at.total.isfinite():
                raise HoldfairError(
                    f"{title}: the loss became {at.total.item()} by step {at.step}. Lower the "
                    f"learning rate (now {settings.learning_rate:g}), and check the inputs for "
                    "wild values."
                )
            if pausing:
                yield at.step, at.total.item() / (at.step - at.paused)
                at.total, at.paused = torch.zeros_like(at.total), at.step
            if checkpoint:
                _save_if_due(at, checkpoint, at_end=at.step == settings.steps)


def learning_rate_at(step: int, settings: Settings) -> float:
    rising = min(1.0, (step + 1) / max(1.0, settings.warmup * settings.steps))
    decays = settings.learning_rate_decay == "cosine"
    falling = (1 + math.cos(math.pi * step / settings.steps)) / 2 if decays else 1
    return settings.learning_rate * rising * falling


class AdamW:
    """torch's fused `adamw` function, with its state as flat tensors.

    `torch.optim.AdamW` gives the same weights. But it imports torch's compiler, which adds 1.7 s
    to a command, and it makes a step of the `mlp` 18% slower.
    """

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self._weights = list(model.parameters())
        self._options: Any = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "fused": True}
        self._options |= {"weight_decay": weight_decay, "amsgrad": False, "maximize": False}
        self._states: dict[int, dict[str, Tensor]] = {}  # of the weights that have had a gradient

    def zero_grad(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, learning_rate: float) -> None:
        moved = [
            (weight, weight.grad, *self._state_of(index).values())
            for index, weight in enumerate(self._weights)
            if weight.grad is not None
        ]
        if moved:
            weights, gradients, steps, means, squares = map(list, zip(*moved, strict=True))
            adamw(weights, gradients, means, squares, [], steps, lr=learning_rate, **self._options)

    def state_dict(self) -> dict[str, Tensor]:
        states = self._states.items()
        return {f"{index}.{name}": state[name] for index, state in states for name in state}

    def load_state_dict(self, saved: Mapping[str, Tensor]) -> None:
        """Copy the moments in, since the fused step needs each to be laid out as its weight is."""
        for key, value in saved.items():
            index, name = key.split(".")
            self._state_of(int(index))[name].copy_(value)

    def _state_of(self, index: int) -> dict[str, Tensor]:
        if index not in self._states:
            weight = self._weights[index]
            step = torch.zeros((), dtype=torch.float32, device=weight.device)
            self._states[index] = {"step": step} | {n: torch.zeros_like(weight) for n in _MOMENTS}
        return self._states[index]


class Average:
    """diffusers' EMA, with its state as flat tensors."""

    def __init__(self, model: nn.Module) -> None:
        from diffusers.training_utils import EMAModel

        self._weights = list(model.parameters())
        self._ema = EMAModel(self._weights, _DECAY, foreach=True)

    def update(self) -> None:
        self._ema.step(self._weights)

    def apply(self) -> None:
        """Put the average in place of the model's weights."""
        self._ema.copy_to(self._weights)

    def state_dict(self) -> dict[str, Tensor]:
        shadows = {str(index): shadow for index, shadow in enumerate(self._ema.shadow_params)}
        return shadows | {"step": torch.tensor(self._ema.optimization_step)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._ema.optimization_step = int(state["step"])
        for index, shadow in enumerate(self._ema.shadow_params):
            shadow.copy_(state[str(index)])


@dataclass
class _Position:
    """All that the next step depends on. Rows, noise and the rate follow from `step`."""

    model: nn.Module
    optimiser: AdamW
    guide: Guide
    average: Average | None
    total: Tensor  # of the losses since the step `paused`
    paused: int = 0
    step: int = 0

    def parts(self) -> Parts:
        return {
            "model": self.model.state_dict(),
            "optimiser": self.optimiser.state_dict(),
            "guide": self.guide.state_dict(),
            "average": self.average.state_dict() if self.average else {},
            "loop": {"total": self.total, "steps": torch.tensor([self.paused, self.step])},
        }

    def restore(self, parts: Parts) -> None:
        self.model.load_state_dict(parts["model"])
        self.guide.load_state_dict(parts["guide"])
        if self.average:
            self.average.load_state_dict(parts["average"])
        self.optimiser.load_state_dict(parts["optimiser"])
        self.total = parts["loop"]["total"].to(self.total)
        self.paused, self.step = parts["loop"]["steps"].tolist()


def _data_parallel(model: nn.Module) -> nn.Module:
    return (DataParallelModel(model) if process_group.size() > 1 else model).train()


def _loss(at: _Position, model: nn.Module, feed: Feed, settings: Settings) -> Tensor:
    at.optimiser.zero_grad()
    draw = min(len(feed), round(settings.batch_size / at.guide.keep))
    with seeded(step_seed(settings.seed, at.step), feed.device), ddp_group.ignored():
        drawn = torch.from_numpy(rows_at(at.step, len(feed), draw, settings.seed))
        rows = at.guide.shortlist(offered := sent(drawn, feed.device))
        # Use the CPU copy of the ids if they are unchanged, to avoid a device sync.
        batch = Shortlist(*feed.batch(drawn if rows is offered else rows))
        with autocast(feed.device, settings.precision):
            return at.guide.loss(model, batch)


def _compiled_gradients(
    at: _Position, model: nn.Module, feed: Feed, settings: Settings, may_undo: bool
) -> Tensor | None:
    """The loss, or None if the backward graph failed, which torch compiles only once it is used.

    A failure usually comes at the first step, which is undone. A later one tallies its rows twice.
    """
    before = copy.deepcopy((at.model.state_dict(), at.guide.state_dict())) if may_undo else None
    torch.compiler.cudagraph_mark_step_begin()
    loss, failure = _loss(at, model, feed, settings), ""
    try:
        loss.backward()
    except Exception as error:  # any other fault will be raised again by the plain model
        failure = repr(error)[:200]
    if not process_group.highest(int(bool(failure))):
        return loss
    log.warning("Compiling failed, so training goes on without it. %s", failure)
    if before:
        at.model.load_state_dict(before[0])
        at.guide.load_state_dict(before[1])
    return None


def _update(at: _Position, model: nn.Module, loss: Tensor, settings: Settings) -> None:
    if isinstance(model, DataParallelModel):
        model.synchronise()
    if settings.max_grad_norm:
        nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm, foreach=True)
    at.optimiser.step(learning_rate_at(at.step, settings))
    if at.average:
        at.average.update()
    at.total += loss.detach()
    at.step += 1


def _save_if_due(at: _Position, checkpoint: Checkpoint, *, at_end: bool) -> None:
    signal = process_group.highest(stopping.requested())  # ranks get a signal at different times
    if process_group.rank() == 0 and (signal or checkpoint.is_due(at_end=at_end)):
        checkpoint.save(at.parts())
    if signal:
        process_group.highest(0)  # a barrier, or the launcher could kill rank 0 while it saves
        stopping.stop(signal)
