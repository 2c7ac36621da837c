"""One pass over rows, in evaluation mode and without gradients."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from holdfair.core.disk import per_row
from holdfair.core.progress import progress
from holdfair.guides.batch import Batch
from holdfair.guides.losses import evaluating
from holdfair.parallel import process_group
from holdfair.training.feeds import Feed

_FEWEST_ROWS, _MOST_ROWS = 64, 4096
_CHUNK_VALUES = 200_000  # of input, at a time


@torch.no_grad()
def map_rows(
    function: Callable[[Batch], Tensor],
    model: nn.Module,
    feed: Feed,
    rows: NDArray[np.int64] | None = None,
    title: str = "Evaluating",
) -> NDArray[np.float32]:
    """Processes take chunks in turn. Those are cut as in one process, so no digit differs."""
    rows = np.arange(len(feed)) if rows is None else rows
    with evaluating(model), progress(title, len(rows), "row") as bar:
        first = function(batch := feed.batch(rows[:_FEWEST_ROWS])).float()
        outputs = torch.from_numpy(per_row(0, (len(rows), *first.shape[1:]), np.float32))
        outputs = outputs.to(first.device)
        if process_group.rank() == 0:
            outputs[: len(first)] = first
        chunk = _chunk_for(batch)
        for turn, start in enumerate(range(len(first), len(rows), chunk), 1):
            if turn % process_group.size() == process_group.rank():
                outputs[start : start + chunk] = function(feed.batch(rows[start : start + chunk]))
            bar.update(min(chunk, len(rows) - start))
    return process_group.summed(outputs).cpu().numpy()


def _chunk_for(batch: Batch) -> int:
    """Narrow rows of features go in large chunks, which spreads the cost of each call."""
    inputs = batch.data[0] if isinstance(batch.data, tuple | list) else None
    if not (isinstance(inputs, Tensor) and inputs.is_floating_point()):
        return _FEWEST_ROWS
    return int(np.clip(_CHUNK_VALUES // inputs[0].numel(), _FEWEST_ROWS, _MOST_ROWS))


def class_probabilities(
    model: nn.Module, feed: Feed, rows: NDArray[np.int64] | None = None
) -> NDArray[np.float32]:
    return map_rows(lambda batch: model(batch.data[0]).float().softmax(dim=1), model, feed, rows)
