"""One pass over rows, in evaluation mode and without gradients."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.progress import progress
from holdfair.guides.batch import Batch
from holdfair.guides.losses import LossFn, row_losses
from holdfair.training.feeds import Feed
from holdfair.training.randomness import seeded

_CHUNK = 128


@torch.no_grad()
def map_rows(
    function: Callable[[Batch], Tensor],
    model: nn.Module,
    feed: Feed,
    rows: NDArray[np.int64] | None = None,
    title: str = "Evaluating",
) -> NDArray[np.float32]:
    rows = np.arange(len(feed)) if rows is None else rows
    modes = {module: module.training for module in model.modules()}
    model.eval()
    outputs = []
    with progress(title, len(rows), "row") as bar:
        for start in range(0, len(rows), _CHUNK):
            outputs.append(function(feed.batch(rows[start : start + _CHUNK])).float())
            bar.update(len(outputs[-1]))
    for module, training in modes.items():
        module.training = training
    return torch.cat(outputs).cpu().numpy()


def class_probabilities(
    model: nn.Module, feed: Feed, rows: NDArray[np.int64] | None = None
) -> NDArray[np.float32]:
    return map_rows(lambda batch: model(batch.data[0]).softmax(dim=1), model, feed, rows)


def losses_of(
    model: nn.Module, loss_fn: LossFn, feed: Feed, rows: NDArray[np.int64] | None = None
) -> NDArray[np.float32]:
    with seeded(0, feed.device):  # a random loss is then the same at every checkpoint
        return map_rows(
            lambda batch: row_losses(loss_fn, model, batch), model, feed, rows, "Scoring"
        )
