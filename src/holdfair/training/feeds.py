"""Rows as batches on the device, from a `Split` or from a user's data set."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset, default_collate

from holdfair.core.errors import HoldfairError
from holdfair.core.split import Split
from holdfair.guides.batch import Batch, indexed


class Feed(Protocol):
    @property
    def device(self) -> torch.device: ...

    def __len__(self) -> int: ...

    def batch(self, rows: NDArray[np.int64]) -> Batch: ...


@dataclass(frozen=True)
class SplitFeed:
    """Gives `(inputs, class_ids)`, or `(inputs,)` for rows without labels."""

    split: Split
    device: torch.device
    augment: bool = False

    def __len__(self) -> int:
        return len(self.split)

    def batch(self, rows: NDArray[np.int64]) -> Batch:
        inputs = torch.from_numpy(self.split.inputs(rows)).to(self.device)
        if self.split.holds_images:
            inputs = as_model_input(crop_and_flip(inputs) if self.augment else inputs)
        labels = [] if self.split.labels is None else [torch.from_numpy(self.split.labels[rows])]
        return Batch(torch.tensor(rows), (inputs, *labels)).to(self.device)

    def sample(self) -> Tensor:
        """Inputs from across the split, for a model to take its shape and scale from."""
        rows = np.arange(0, len(self), max(1, len(self) // 1000))
        return self.batch(rows[:2] if self.split.holds_images else rows).data[0]


@dataclass(frozen=True)
class DatasetFeed:
    dataset: Dataset[Any]
    device: torch.device

    def __len__(self) -> int:
        return len(cast(Sized, indexed(self.dataset)))

    def batch(self, rows: NDArray[np.int64]) -> Batch:
        data = default_collate([self.dataset[row] for row in rows.tolist()])
        return Batch(torch.tensor(rows), data).to(self.device)


@dataclass(frozen=True)
class JoinedFeed:
    """Some `rows` of two feeds, numbered through the first and on into the second."""

    first: Feed
    second: Feed
    rows: NDArray[np.int64]

    @property
    def device(self) -> torch.device:
        return self.first.device

    def __len__(self) -> int:
        return len(self.rows)

    def batch(self, rows: NDArray[np.int64]) -> Batch:
        """The first feed's rows come first, so only ascending rows keep their order."""
        chosen, border = self.rows[rows], len(self.first)
        ours, theirs = chosen[chosen < border], chosen[chosen >= border] - border
        if len(ours) and len(theirs):
            return self.first.batch(ours).joined(self.second.batch(theirs))
        return self.first.batch(ours) if len(ours) else self.second.batch(theirs)


def first_input(data: Any) -> Tensor:
    """The inputs of a batch that is a tensor, or a tuple that starts with one."""
    inputs = data[0] if isinstance(data, tuple | list) else data
    if not torch.is_tensor(inputs):
        raise HoldfairError(
            "Each row must be an array or a tensor, or a tuple that starts with one. "
            "For other data, pass an array of features with one row for each."
        )
    return inputs


def as_model_input(images: Tensor) -> Tensor:
    """Bytes with channels last become floats from -1 to 1 with channels first."""
    return images.permute(0, 3, 1, 2).float().div_(127.5).sub_(1)


def crop_and_flip(images: Tensor) -> Tensor:
    """Shift each image by up to an eighth of its side, and mirror half of them, in one gather."""
    count, side = images.shape[:2]
    margin = side // 8
    padded = F.pad(images, (0, 0, margin, margin, margin, margin), value=128)
    down, across = torch.randint(2 * margin + 1, (2, count, 1)) + torch.arange(side)
    across = torch.where(torch.rand(count, 1) < 0.5, across.flip(1), across)
    return padded[torch.arange(count)[:, None, None], down[:, :, None], across[:, None, :]]
