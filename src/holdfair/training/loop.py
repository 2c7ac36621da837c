"""The one training loop. What is learned is the guide's business; what is kept, the caller's."""

import copy
import math
from collections.abc import Callable, Collection, Generator
from contextlib import nullcontext
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from holdfair.core import stopping
from holdfair.core.errors import HoldfairError
from holdfair.core.progress import log, progress
from holdfair.core.seeds import Stream, derive, rows_at, step_seed
from holdfair.core.settings import Settings
from holdfair.guides.base import Guide
from holdfair.guides.batch import Shortlist
from holdfair.guides.placing import sent
from holdfair.parallel import ddp_group, process_group
from holdfair.parallel.data_parallel import DataParallelModel
from holdfair.training.averaging import Average
from holdfair.training.device import autocast, compiled, seeded
from holdfair.training.feeds import Feed
from holdfair.training.optimiser import AdamW
from holdfair.training.resuming import Checkpoint, Parts

_CHECK_EVERY = 100  # reading the loss waits on the device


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
    average: Average | None = None,
    checkpoint: Checkpoint | None = None,
    title: str = "Training",
) -> Generator[tuple[int, float], None, None]:
    """Train with AdamW, yielding at each step in `pause_at` and at the last.

    Each yield gives the steps done, and the mean loss since the yield before.
    """
    if guide.keep == 1:  # any other draws as many candidates as it needs
        guide._check_size(min(len(feed), settings.batch_size))
    optimiser = AdamW(model, settings.weight_decay)
    at = _Position(model, optimiser, guide, average, torch.zeros((), device=feed.device))
    if checkpoint and (saved := checkpoint.load()):
        at.restore(saved)
        if at.step < settings.steps:
            log.info("%s: going on from step %d of %d.", title, at.step, settings.steps)
    fast = compiled(model, feed.device, settings) if guide.compiles else model
    plain, first_step = _divided(model), at.step
    runnable = plain if fast is model else _divided(fast)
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


def _divided(model: nn.Module) -> nn.Module:
    return (DataParallelModel(model) if process_group.size() > 1 else model).train()


def _loss(at: "_Position", model: nn.Module, feed: Feed, settings: Settings) -> Tensor:
    at.optimiser.zero_grad()
    draw = min(len(feed), round(settings.batch_size / at.guide.keep))
    with seeded(step_seed(settings.seed, at.step), feed.device), ddp_group.ignored():
        drawn = torch.from_numpy(rows_at(at.step, len(feed), draw, settings.seed))
        rows = at.guide.shortlist(offered := sent(drawn, feed.device))
        # A feed that reads on the host would wait to get the same ids back.
        batch = Shortlist(*feed.batch(drawn if rows is offered else rows))
        with autocast(feed.device, settings.precision):
            return at.guide.loss(model, batch)


def _compiled_gradients(
    at: "_Position", model: nn.Module, feed: Feed, settings: Settings, may_undo: bool
) -> Tensor | None:
    """The loss, or None if the backward graph failed, which torch compiles only once it is used.

    That shows at the first step, which is then undone. A later failure counts its rows twice.
    """
    before = copy.deepcopy((at.model.state_dict(), at.guide.state_dict())) if may_undo else None
    torch.compiler.cudagraph_mark_step_begin()
    loss, failure = _loss(at, model, feed, settings), ""
    try:
        loss.backward()
    except Exception as error:  # a fault that is not the compiler's comes again without it
        failure = repr(error)[:200]
    if not process_group.highest(int(bool(failure))):
        return loss
    log.warning("Compiling failed, so training goes on without it. %s", failure)
    if before:
        at.model.load_state_dict(before[0])
        at.guide.load_state_dict(before[1])
    return None


def _update(at: "_Position", model: nn.Module, loss: Tensor, settings: Settings) -> None:
    if isinstance(model, DataParallelModel):
        model.synchronise()
    if settings.max_grad_norm:
        nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm, foreach=True)
    at.optimiser.step(learning_rate_at(at.step, settings))
    if at.average:
        at.average.update()
    at.total += loss.detach()
    at.step += 1


def _save_if_due(at: "_Position", checkpoint: Checkpoint, *, at_end: bool) -> None:
    signal = process_group.highest(stopping.requested())  # each process gets it at another moment
    if process_group.rank() == 0 and (signal or checkpoint.is_due(at_end=at_end)):
        checkpoint.save(at.parts())
    if signal:
        process_group.highest(0)  # a launcher kills the rest once any process ends
        stopping.stop(signal)


def learning_rate_at(step: int, settings: Settings) -> float:
    rising = min(1.0, (step + 1) / max(1.0, settings.warmup * settings.steps))
    decays = settings.learning_rate_decay == "cosine"
    falling = (1 + math.cos(math.pi * step / settings.steps)) / 2 if decays else 1
    return settings.learning_rate * rising * falling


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
