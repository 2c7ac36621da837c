"""A user's two data sets in the form that their network reads, or the reason why it cannot."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from holdfair.core.attributes import paired_attributes
from holdfair.core.devices import best_device, seeded
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.fingerprint import fingerprint
from holdfair.core.objects import (
    in_order_of,
    is_frame,
    is_hugging_face,
    to_frame,
    with_matched_class_ids,
)
from holdfair.core.progress import log
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Objective, Settings
from holdfair.core.split import Split
from holdfair.guided.batch import as_dataset, collate, load_batch
from holdfair.guided.feeds import DatasetFeed, Feeds
from holdfair.guided.losses import LossFn, classify, cross_entropy, objective_of, require_targets
from holdfair.guided.network_learner import Network
from holdfair.model.estimator import is_estimator
from holdfair.runs.reference import Reference

Collate = Callable[[list[Any]], Any]
Pair = tuple[Any, Any]  # (train, holdout)
_LABELS = "label", "labels", "label_ids"


def users_network(
    make_model: Callable[[], nn.Module],
    settings: Settings,
    device: Any,
    loss_fn: LossFn | None = None,
) -> Network:
    loss_fn = loss_fn or cross_entropy
    if is_estimator(make_model):
        raise HoldfairError("This call is for a network. Give a function that builds one.")
    if isinstance(make_model, nn.Module):
        raise HoldfairError("make_model must build a new model. Pass `lambda: Net()`, not `Net()`.")
    settings = replace(settings, seed=derive(settings.seed, Stream.REFERENCE))
    if objective_of(loss_fn) is not Objective.CLASSES:  # the robust loss needs log-likelihoods
        settings = replace(settings, reference_criterion="loss")
    return Network(make_model, settings, Feeds(torch.device(device or best_device())), loss_fn)


def network_splits(
    network: Network,
    sets: Pair,
    groups: Pair,
    collate_fn: Collate | None,
    saved: Path | None = None,
) -> tuple[Split, Split]:
    """Both sets as splits. A batch is tried first, so that unreadable rows are refused at once."""
    sets, stack = matched(sets), collate_fn or collate
    if network.objective is Objective.CUSTOM:
        return dataset_splits(sets, groups, stack, network.objective)
    if saved and saved.exists():  # a saved reference that matches needs no trial of the model
        with suppress(Exception):
            splits = dataset_splits(sets, groups, stack, network.objective)
            stored, now = Reference.load(saved), [each.fingerprint for each in splits]
            if now == [stored.train_fingerprint, stored.holdout_fingerprint]:
                return splits
    datasets = [as_dataset(*each) for each in zip(sets, ("train", "holdout"), strict=True)]
    with seeded(0, network.feeds.device):
        model = network.make_model().to(network.feeds.device).eval()
        try:
            outputs = _outputs(network, model, datasets, stack)
        except Exception:  # whatever the model or the collator raises
            stack = partial(_adapted, stack, *_expected_by(model))
            outputs = _tried(network, model, datasets, stack)
    splits = dataset_splits(sets, groups, stack, network.objective)
    if len(classes := splits[0].classes) > (outputs or len(classes)):
        present = np.union1d(splits[0].labels, splits[1].labels)  # type: ignore[arg-type]
        raise HoldfairError(
            f"The class ids are {listing(present)}, and the model has {outputs} outputs. Number "
            "the classes from 0, and give the model an output for each."
        )
    return splits


def matched(sets: Pair) -> Pair:
    """Both sets, with the holdout's column order and class ids matched to the training set's."""
    train, holdout = with_matched_class_ids(sets)
    if isinstance(train, tuple) and isinstance(holdout, tuple) and len(train) == len(holdout):
        return train, tuple(map(_ordered, train, holdout))
    return train, holdout if is_hugging_face(holdout) else _ordered(train, holdout)


def dataset_splits(
    sets: Pair, groups: Pair, collate_fn: Collate | None = None, objective: Objective | None = None
) -> tuple[Split, Split]:
    """`sets` and `groups` are `(train, holdout)`. A classifier's groups default to its classes."""
    host, roles = torch.device("cpu"), ("train", "holdout")
    feeds = [
        DatasetFeed(each, host, collate_fn or collate) for each in map(as_dataset, sets, roles)
    ]
    prints, labels = zip(*map(_survey, feeds, roles), strict=True)
    if objective:
        require_targets(feeds[1].batch, len(feeds[1]))
    if objective and _is_random(feeds[0]):
        log.warning("`train` is randomly augmented. Score unaugmented rows for a better reference.")
    classes: tuple[str, ...] = ()
    if objective is Objective.CLASSES and all(each is not None for each in labels):
        for role, ids in zip(roles, labels, strict=True):
            if len(marked := np.flatnonzero(ids < 0)):
                raise HoldfairError(
                    f"Row {marked[0]} of `{role}` has the label {ids[marked[0]]}, which marks a "
                    f"row without one ({len(marked):,} of {len(ids):,} rows). Label or remove "
                    "those rows. Class ids count from 0."
                )
        classes = tuple(map(str, range(max(each.max() for each in labels) + 1)))
        groups = labels if all(each is None for each in groups) else groups
    frames = paired_attributes(*groups, *map(len, feeds))
    splits = []
    for feed, ids, frame, known in zip(feeds, labels, frames, prints, strict=True):
        rows, digests = np.arange(len(feed)), np.zeros(len(feed), np.uint64)
        splits.append(Split(feed, rows, digests, ids, classes, frame, given_fingerprint=known))
    return splits[0], splits[1]


def flat_inputs(sets: tuple[Any, Any]) -> NDArray[np.float32] | None:
    """Both sets' inputs as one matrix, if they are held as arrays of features."""
    held = [getattr(as_dataset(rows), "tensors", None) for rows in matched(sets)]
    if not all(each and each[0].ndim == 2 and each[0].is_floating_point() for each in held):
        return None
    return np.concatenate([each[0].detach().float().cpu().numpy() for each in held if each])


def _survey(feed: DatasetFeed, name: str) -> tuple[str, NDArray[np.int64] | None]:
    """A data set's fingerprint and its labels. Inputs that change at each read are left out."""
    if len(feed) == 0:
        raise HoldfairError(f"`{name}` is empty. Give it at least one row.")
    varies = _is_random(feed)
    parts, labels = [], []
    with seeded(0, feed.device):
        for start in range(0, len(feed), 256):
            batch = feed.batch(np.arange(start, min(start + 256, len(feed))))
            parts.append(fingerprint(*_contents(batch.labels if varies else batch.data)))
            if batch.labels is not None:
                labels.append(batch.labels.long().numpy())
    return fingerprint(len(feed), parts), np.concatenate(labels) if labels else None


def _is_random(feed: DatasetFeed) -> bool:
    rows = np.arange(32) % len(feed)
    with seeded(0, feed.device):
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


def _ordered(trained: Any, held: Any) -> Any:
    if not (is_frame(trained) and is_frame(held)):
        return held
    ours, theirs = to_frame(trained, "train"), to_frame(held, "holdout")
    return held if ours.shape[1] == theirs.shape[1] == 1 else in_order_of(ours, theirs)


def _outputs(network: Network, model: nn.Module, datasets: list[Any], stack: Collate) -> int | None:
    """How many classes the model tells apart, if it is a classifier."""
    outputs = None
    for dataset in filter(len, datasets):
        data = load_batch(dataset, stack, np.arange(2) % len(dataset)).to(network.feeds.device).data
        with torch.no_grad():
            if network.objective is Objective.CLASSES:
                outputs = classify(model, data)[0].shape[1]
            else:
                network.loss_fn(model, data)
    return outputs


def _tried(network: Network, model: nn.Module, datasets: list[Any], stack: Collate) -> int | None:
    try:
        return _outputs(network, model, datasets, stack)
    except HoldfairError:
        raise
    except Exception as error:
        raise HoldfairError(
            f"The model cannot read a batch of these rows ({type(error).__name__}: {error}). "
            "Check that both sets have the inputs that it takes, and any `collate_fn`."
        ) from error


def _expected_by(model: nn.Module) -> tuple[set[str], torch.dtype]:
    """The names that a row's entries may have, and the type of its floats."""
    inner = model.get_base_model() if hasattr(model, "get_base_model") else model  # type: ignore[operator]
    floats = (each.dtype for each in model.parameters() if each.is_floating_point())
    return set(inspect.signature(inner.forward).parameters), next(floats, torch.float32)


def _adapted(stack: Collate, names: set[str], dtype: torch.dtype, rows: list[Any]) -> Any:
    """Collate, dropping keys that `forward` does not take, and casting floats to `dtype`."""
    if isinstance(rows[0], Mapping) and names.difference(_LABELS).intersection(rows[0]):
        rows = [{k: v for k, v in row.items() if k in names or k in _LABELS} for row in rows]
    data = stack(rows)
    if isinstance(data, Mapping):
        return {name: _cast(value, dtype, name in _LABELS) for name, value in data.items()}
    return [_cast(value, dtype, place == 1) for place, value in enumerate(data)]


def _cast(value: Any, dtype: torch.dtype, is_label: bool) -> Any:
    if not torch.is_tensor(value):
        return value
    if not is_label:
        return value.to(dtype) if value.is_floating_point() else value
    value = value[:, 0] if value.shape[1:] == (1,) else value
    if value.is_floating_point() and len(odd := value[value != value.round()]):
        raise HoldfairError(
            f"A label is {odd[0].item():g}, which is no class id. Label or remove rows that have "
            "none. For a measurement, pass a `loss_fn` that gives one loss for each row."
        )
    return value.long()
