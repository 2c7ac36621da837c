"""The one training loop. What is learned is the guide's business; what is kept, the caller's."""

import math
from collections.abc import Callable, Collection, Iterator

import torch
from torch import nn

from holdfair.core.errors import HoldfairError
from holdfair.core.progress import progress
from holdfair.core.settings import Settings
from holdfair.guides.base import Guide
from holdfair.training.device import autocast
from holdfair.training.feeds import Feed
from holdfair.training.randomness import Stream, derive, rows_at, seeded

_CHECK_EVERY = 25  # reading the loss waits on the device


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
    after_step: Callable[[nn.Module], None] = lambda model: None,
    title: str = "Training",
) -> Iterator[tuple[int, float]]:
    """Train with AdamW, yielding at each step in `pause_at` and at the last.

    Each yield gives the steps done, and the mean loss since the yield before.
    """
    optimiser = torch.optim.AdamW(
        model.parameters(), weight_decay=settings.weight_decay, fused=True
    )
    draw = min(len(feed), round(settings.batch_size / guide.keep))
    total, paused = torch.zeros((), device=feed.device), 0
    model.train()
    with progress(title, settings.steps) as bar:
        for step in range(settings.steps):
            optimiser.param_groups[0]["lr"] = learning_rate_at(step, settings)
            with seeded(derive(settings.seed, Stream.STEP, step), feed.device):
                batch = feed.batch(rows_at(step, len(feed), draw, settings.seed))
                with autocast(feed.device, settings.precision):
                    loss = guide.loss(model, batch)
            optimiser.zero_grad()
            loss.backward()
            if settings.max_grad_norm:
                nn.utils.clip_grad_norm_(model.parameters(), settings.max_grad_norm, foreach=True)
            optimiser.step()
            after_step(model)
            total += loss.detach()
            bar.update()

            done = step + 1
            pausing = done in pause_at or done == settings.steps
            if (pausing or done % _CHECK_EVERY == 0) and not total.isfinite():
                raise HoldfairError(
                    f"{title}: the loss became {total.item()} by step {done}. Lower the learning "
                    f"rate (now {settings.learning_rate:g}), and check the inputs for wild values."
                )
            if pausing:
                yield done, total.item() / (done - paused)
                total, paused = torch.zeros_like(total), done


def learning_rate_at(step: int, settings: Settings) -> float:
    rising = min(1.0, (step + 1) / max(1.0, settings.warmup * settings.steps))
    falling = (
        (1 + math.cos(math.pi * step / settings.steps)) / 2 if settings.decay == "cosine" else 1
    )
    return settings.learning_rate * rising * falling
