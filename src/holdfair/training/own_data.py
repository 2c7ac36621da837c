"""References from a user's own torch data sets and model."""

from collections.abc import Callable, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.data import Dataset

from holdfair.core.attributes import attribute_frame
from holdfair.core.errors import HoldfairError
from holdfair.core.fingerprint import fingerprint
from holdfair.core.progress import log
from holdfair.core.reference import Reference
from holdfair.core.settings import Settings
from holdfair.guides.losses import LossFn, cross_entropy
from holdfair.training.descriptors import describe_rows
from holdfair.training.device import best_device
from holdfair.training.feeds import DatasetFeed
from holdfair.training.irreducible import irreducible_losses
from holdfair.training.randomness import seeded
from holdfair.training.ratios import density_ratios

_CPU = torch.device("cpu")


def fit_reference(
    make_model: Callable[[], nn.Module],
    train: Dataset[Any],
    holdout: Dataset[Any],
    *,
    loss_fn: LossFn = cross_entropy,
    steps: int = 1000,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: torch.device | str | None = None,
    path: str | PathLike[str] | None = None,
) -> Reference:
    """Fit a fresh `make_model()` on the holdout, and record its loss on each training row.

    Give `train` without random augmentation, since each row is scored once; `holdout` may have it.
    The model can be much smaller than the one that you will train. torch's global generator is
    left as it was.

    With `path`, the reference is saved there, and later calls load it instead of fitting. A saved
    reference that was made from other data is refused.
    """
    if isinstance(make_model, nn.Module):
        raise HoldfairError("make_model must build a new model. Pass `lambda: Net()`, not `Net()`.")
    train_fingerprint, labels = survey(train, "train")
    holdout_fingerprint, _ = survey(holdout, "holdout")
    if path is not None and Path(path).exists():
        reference = Reference.load(path)
        reference.check("irreducible_loss", train_fingerprint, holdout_fingerprint)
        return reference
    if _is_random(train):
        log.warning("`train` is randomly augmented. Score unaugmented rows for a better reference.")

    settings = Settings(steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed)
    device = torch.device(device or best_device())
    feeds = DatasetFeed(train, device), DatasetFeed(holdout, device)
    values, details = irreducible_losses(make_model, *feeds, loss_fn, settings)
    reference = Reference(
        "irreducible_loss", values, train_fingerprint, holdout_fingerprint, labels, details
    )
    if path is not None:
        reference.save(path)
    return reference


def fit_weights(
    train: Any,
    holdout: Any,
    *,
    groups: Any = None,
    holdout_groups: Any = None,
    match_groups: bool = True,
    sharpen: bool = False,
    flatten: float = 1.0,
    clip: float | None = None,
    seed: int = 0,
) -> Reference:
    """Estimate how much likelier each training row is in the holdout. No labels are needed.

    `train` and `holdout` are arrays, tensors or data sets, of features or of images with channels
    first. Given the groups of both, the weights imply the holdout's shares exactly; with
    `match_groups=False` the groups are only reported on. `flatten` raises weights to a power and
    `clip` caps them. The result's `details` hold the effective sample and the implied shares.
    """
    if (groups is None) != (holdout_groups is None):
        raise HoldfairError("Give both `groups` and `holdout_groups`, or neither.")
    train_fingerprint, labels = survey(train, "train")
    holdout_fingerprint, _ = survey(holdout, "holdout")
    attributes = attribute_frame(groups, len(train)), attribute_frame(holdout_groups, len(holdout))
    settings = Settings(
        match_groups=match_groups, sharpen=sharpen, flatten=flatten, clip=clip, seed=seed
    )
    with seeded(seed, _CPU):
        features = describe_rows(DatasetFeed(train, _CPU), DatasetFeed(holdout, _CPU))
    values, details = density_ratios(features, *attributes, settings)
    return Reference("weight", values, train_fingerprint, holdout_fingerprint, labels, details)


def survey(dataset: Dataset[Any], name: str) -> tuple[str, NDArray[np.int64] | None]:
    """A data set's fingerprint and its labels. Inputs that change at each read are left out."""
    feed = DatasetFeed(dataset, _CPU)
    if len(feed) == 0:
        raise HoldfairError(f"`{name}` is empty. Give it at least one row.")
    is_random = _is_random(dataset)
    parts, labels = [], []
    with seeded(0, _CPU):
        for start in range(0, len(feed), 256):
            batch = feed.batch(np.arange(start, min(start + 256, len(feed))))
            parts.append(fingerprint(*_contents(batch.labels if is_random else batch.data)))
            if batch.labels is not None:
                labels.append(batch.labels.long().numpy())
    return fingerprint(len(feed), parts), np.concatenate(labels) if labels else None


def _is_random(dataset: Dataset[Any]) -> bool:
    feed = DatasetFeed(dataset, _CPU)
    rows = np.arange(32) % len(feed)
    with seeded(0, _CPU):
        first, second = (fingerprint(*_contents(feed.batch(rows).data)) for _ in range(2))
    return first != second


def _contents(data: Any) -> Iterator[object]:
    if torch.is_tensor(data):
        yield data.detach().contiguous().view(torch.uint8).numpy()
    elif isinstance(data, Mapping | tuple | list):
        for part in data.values() if isinstance(data, Mapping) else data:
            yield from _contents(part)
    else:
        yield repr(data)
