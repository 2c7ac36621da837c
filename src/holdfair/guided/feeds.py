"""Rows as batches on the device, from a `Split` or a user's data set, and one pass over them."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, Protocol, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.utils.data import ConcatDataset, Dataset

from holdfair.core import process_group
from holdfair.core.devices import as_model_input, free_memory, may_not_block, sent
from holdfair.core.disk import per_row
from holdfair.core.objects import Chain
from holdfair.core.progress import progress
from holdfair.core.split import Split
from holdfair.guided.batch import Batch, collate, load_batch, marks_of
from holdfair.guided.losses import evaluating

Ids = NDArray[np.int64] | Tensor

_MOST_SHARE_OF_GPU = 0.1  # of its memory, for one split
_FEWEST_ROWS, _MOST_ROWS = 64, 4096
_CHUNK_VALUES = 200_000  # of input, at a time


class Feed(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __len__(self) -> int: ...

    def batch(self, rows: Ids) -> Batch: ...


@dataclass(frozen=True)
class SplitFeed:
    """Gives `(inputs, class_ids)`, or `(inputs,)` for rows without labels.

    A split that fits is held on the GPU, images as bytes. On a CPU it stays memory-mapped.
    """

    split: Split
    device: torch.device
    augment: bool = False

    def __len__(self) -> int:
        return len(self.split)

    def batch(self, rows: Ids) -> Batch:
        ids = sent(rows, self.device)
        if self._resident is None:
            inputs = sent(self.split.inputs(on_host(rows)), self.device)
        else:
            inputs = self._resident[ids]
        if self.split.holds_images:
            inputs = as_model_input(crop_and_flip(inputs) if self.augment else inputs)
        return Batch(ids, (inputs,) if self._labels is None else (inputs, self._labels[ids]))

    @cached_property
    def _labels(self) -> Tensor | None:
        if self.split.labels is None:
            return None
        return torch.from_numpy(np.require(self.split.labels, None, "W")).to(self.device)

    @cached_property
    def _resident(self) -> Tensor | None:
        if self.device.type == "cpu":
            return None
        size = len(self) * self.split.inputs(slice(1)).nbytes
        fits = size < _MOST_SHARE_OF_GPU * free_memory(self.device)
        return torch.from_numpy(self.split.inputs()).to(self.device) if fits else None

    def sample(self) -> Tensor:
        """Inputs from across the split, for a model to take its shape and scale from."""
        rows = np.arange(0, len(self), max(1, len(self) // 1000))
        return self.batch(rows[:2] if self.split.holds_images else rows).data[0]


@dataclass(frozen=True)
class DatasetFeed:
    dataset: Dataset[Any]
    device: torch.device
    collate: Callable[[list[Any]], Any] = collate

    def __len__(self) -> int:
        return len(cast(Sized, self.dataset))

    def batch(self, rows: Ids) -> Batch:
        batch = load_batch(self.dataset, self.collate, rows)
        return batch.to(self.device, may_not_block(self.device))

    def marks(self) -> dict[str, list[str]]:
        return marks_of(self.dataset)


@dataclass(frozen=True)
class JoinedFeed:
    """Some `rows` of two concatenated feeds, in which the second's ids follow the first's."""

    first: SplitFeed | DatasetFeed
    second: SplitFeed | DatasetFeed
    rows: NDArray[np.int64]

    @property
    def device(self) -> torch.device:
        return self.first.device

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, rows: Ids) -> Batch:
        """For splits, the first feed's rows come first. `Batch.rows` gives the resulting order."""
        places, border = on_host(rows), len(self.first)
        if isinstance(self.first, DatasetFeed):  # collated together, or their padding would differ
            both: Any = ConcatDataset([self.first.dataset, cast(DatasetFeed, self.second).dataset])
            data = replace(self.first, dataset=both).batch(self.rows[places]).data
        else:
            places = places[np.argsort(self.rows[places] >= border, kind="stable")]
            ids = self.rows[places]
            sides = (self.first, ids[ids < border]), (self.second, ids[ids >= border] - border)
            data = reduce(Batch.joined, [feed.batch(ids) for feed, ids in sides if len(ids)]).data
        return Batch(sent(places, self.device), data)


@dataclass(frozen=True)
class Feeds:
    """The feed of any split, made once. Only a feed for `training` is augmented."""

    device: torch.device
    augment: bool = False
    _made: dict[tuple[Split, bool], SplitFeed] = field(default_factory=dict)

    def __call__(self, split: Split, *, training: bool = False) -> Any:
        if isinstance(chain := split.source, Chain):
            sides = (self(each, training=training) for each in (chain.first, chain.second))
            return JoinedFeed(next(sides), next(sides), split.ids)
        if isinstance(split.source, DatasetFeed):
            return replace(split.source, device=self.device)
        augment = training and self.augment
        return self._made.setdefault((split, augment), SplitFeed(split, self.device, augment))


def on_host(rows: Ids) -> NDArray[np.int64]:
    return rows.cpu().numpy() if isinstance(rows, Tensor) else rows


def crop_and_flip(images: Tensor) -> Tensor:
    """Shift each image by up to an eighth of its side, and mirror half of them."""
    count, side, _, channels = images.shape
    margin, arange = side // 8, partial(torch.arange, device=images.device)
    padded = F.pad(images, (0, 0, margin, margin, margin, margin), value=128)
    down, across = torch.randint(2 * margin + 1, (2, count, 1), device=images.device) + arange(side)
    across = torch.where(torch.rand(count, 1, device=images.device) < 0.5, across.flip(1), across)
    # Whole lines first, then bytes within them: four times as fast as one gather over three axes.
    line_ids = down + padded.shape[1] * arange(count)[:, None]
    lines = padded.reshape(-1, padded.shape[2] * channels).index_select(0, line_ids.flatten())
    byte_ids = (across[:, :, None] * channels + arange(channels)).view(count, 1, -1)
    return lines.view(count, side, -1).gather(2, byte_ids.expand(-1, side, -1)).view_as(images)


@torch.no_grad()
def map_rows(
    function: Callable[[Batch], Tensor],
    model: nn.Module,
    feed: Feed,
    rows: NDArray[np.int64] | None = None,
    title: str = "Evaluating",
) -> NDArray[np.float32]:
    """Apply a function in chunks, which are the same for any number of processes."""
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
    """How many rows to take at once. Narrow rows go in large chunks, to spread each call's cost."""
    inputs = batch.data[0] if isinstance(batch.data, tuple | list) else None
    if not (isinstance(inputs, Tensor) and inputs.is_floating_point()):
        return _FEWEST_ROWS
    return int(np.clip(_CHUNK_VALUES // inputs[0].numel(), _FEWEST_ROWS, _MOST_ROWS))


def class_probabilities(
    model: nn.Module, feed: Feed, rows: NDArray[np.int64] | None = None
) -> NDArray[np.float32]:
    return map_rows(lambda batch: model(batch.data[0]).float().softmax(dim=1), model, feed, rows)
