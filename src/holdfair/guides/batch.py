"""Batches that know which training rows they hold."""

from collections.abc import Callable, Mapping, Sized
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset, IterableDataset, TensorDataset, default_collate

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import (
    is_frame,
    is_hugging_face,
    refuse_sparse,
    require_whole_set,
    to_array,
)


class Batch(NamedTuple):
    """Row ids, beside whatever the data set gave: a tensor, a tuple or a dict."""

    rows: Tensor
    data: Any

    def to(self, device: torch.device | str, non_blocking: bool = False) -> Self:
        """With its tensors on the device. Lightning and Accelerate call this too."""

        def move(column: Any) -> Any:
            is_away = isinstance(column, Tensor) and column.device != device
            return column.to(device, non_blocking=non_blocking) if is_away else column

        return type(self)(*_map_columns(move, (*self,)))

    def take(self, positions: Tensor | slice) -> "Batch":
        """The rows at these positions in the batch."""

        def take(column: Any) -> Any:
            if isinstance(column, bool | int | float | str | None):  # an option of the whole batch
                return column
            if isinstance(positions, slice):
                return column[positions]
            if torch.is_tensor(column):
                return column[positions.to(column.device)]
            return [column[position] for position in positions.tolist()]

        return Batch(*_map_columns(take, (*self,)))

    def joined(self, other: "Batch") -> "Batch":
        """These rows, then the other batch's."""

        def join(ours: Any, theirs: Any) -> Any:
            return torch.cat([ours, theirs]) if torch.is_tensor(ours) else [*ours, *theirs]

        return Batch(*_map_columns(join, (*self,), (*other,)))

    @property
    def labels(self) -> Tensor | None:
        """The class ids, if the data has any."""
        return labels_in(self.data)


class Shortlist(Batch):
    """A batch of the rows that a guide has asked for, which it need not narrow again."""


def float_types(batch: Batch) -> set[torch.dtype]:
    found: list[Any] = []
    _map_columns(found.append, (*batch,))
    return {each.dtype for each in found if torch.is_tensor(each) and each.is_floating_point()}


def with_floats_as(batch: Batch, dtype: torch.dtype) -> Batch:
    def cast(column: Any) -> Any:
        is_float = torch.is_tensor(column) and column.is_floating_point()
        return column.to(dtype) if is_float else column

    return Batch(*_map_columns(cast, (*batch,)))


def first_input(data: Any) -> Tensor:
    """The inputs of a batch: a tensor, the first of a tuple, or a dict's only one of floats."""
    if isinstance(data, Mapping):
        floats = [v for v in data.values() if torch.is_tensor(v) and v.is_floating_point()]
        data = floats[0] if len(floats) == 1 else None
    inputs = data[0] if isinstance(data, tuple | list) else data
    if not torch.is_tensor(inputs):
        raise HoldfairError(
            "Each row must be an array or a tensor, a tuple that starts with one, or a dict that "
            "holds just one of floats. For other data, pass an array of features."
        )
    return inputs


def labels_in(data: Any) -> Tensor | None:
    """The class ids of `(inputs, class_ids, ...)`, or of a dict with `labels` or `label`."""
    ids = None
    if isinstance(data, Mapping):
        ids = data.get("labels", data.get("label"))
    elif isinstance(data, tuple | list) and len(data) > 1:
        ids = data[1]
    return ids if torch.is_tensor(ids) and ids.ndim == 1 and not ids.is_floating_point() else None


class _Indexed(Dataset[Batch]):
    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(cast(Sized, self.dataset))

    def __getitem__(self, row: int) -> Batch:
        return Batch(torch.tensor(row), self.dataset[row])


def indexed(dataset: Any) -> Dataset[Batch]:
    """Wrap a data set so that its batches carry the row ids that a guide looks values up by."""
    return _Indexed(as_dataset(dataset))


def load_batch(dataset: Any, collate_fn: Callable[[list[Any]], Any], rows: Any) -> Batch:
    return Batch(torch.as_tensor(rows), collate_fn([dataset[row] for row in rows.tolist()]))


def as_dataset(given: Any, name: str = "dataset") -> Dataset[Any]:
    """A torch or Hugging Face data set, an array or data frame of numbers, or a tuple of those."""
    require_whole_set(given, name)
    refuse_sparse(given, name)
    if isinstance(given, tuple):
        tensors = [_as_tensor(part, name) for part in given]
        if len(lengths := {len(part) for part in tensors}) != 1:
            raise HoldfairError(f"The arrays have {listing(lengths)} rows. Give each one per row.")
        return TensorDataset(*tensors)
    if (is_frame(given) and not is_hugging_face(given)) or hasattr(type(given), "__array__"):
        return cast(Dataset[Any], _as_tensor(given, name))
    if isinstance(given, IterableDataset) or not hasattr(given, "__getitem__"):
        raise HoldfairError(
            f"A {type(given).__name__} has no row ids. Give a data set that has a length and can "
            "be indexed, such as a TensorDataset."
        )
    return given


def collate(rows: list[Any]) -> Any:
    """torch's own, except that a dict's lists of numbers, as Hugging Face gives, become tensors."""
    if isinstance(rows[0], Mapping):
        rows = [{key: _tensor_if_numbers(value) for key, value in row.items()} for row in rows]
    try:
        return default_collate(rows)
    except (RuntimeError, TypeError) as error:
        raise HoldfairError(
            f"These rows cannot be stacked into a batch: {error}. Give a `collate_fn`, such as "
            "one that pads them."
        ) from None


def _tensor_if_numbers(value: Any) -> Any:
    is_numbers = isinstance(value, list) and np.asarray(value[:1]).dtype.kind in "biuf"
    return torch.tensor(value) if is_numbers else value


def _as_tensor(values: Any, name: str) -> Tensor:
    require_whole_set(values, name)
    refuse_sparse(values, name)
    if torch.is_tensor(values):
        return values
    array = to_array(values, name)
    try:
        array = np.array(array.tolist()) if array.dtype == object else array  # cells may be lists
        if array.ndim == 3 and is_frame(values) and array.shape[1] == 1:
            array = array[:, 0]
        is_float = array.dtype.kind == "f" or (is_frame(values) and array.dtype.kind in "biu")
        return torch.tensor(array.astype(np.float32) if is_float else array.copy())
    except (TypeError, ValueError) as error:
        raise HoldfairError(
            f"Arrays and data frames must hold numbers here ({error}). For a table as it comes, "
            "use `holdfair.train_model` or `holdfair.score_rows`."
        ) from None


def _map_columns(function: Callable[..., Any], data: Any, *others: Any) -> Any:
    """Apply `function` to each column of collated batches: a tensor, or a list of plain values."""
    if isinstance(data, Tensor):  # first, since asking whether it is a Mapping is slow
        return function(data, *others)
    if isinstance(data, Mapping):
        return {key: _map_columns(function, data[key], *(o[key] for o in others)) for key in data}
    if isinstance(data, tuple | list) and isinstance(data[0], Tensor | Mapping | tuple | list):
        parts = [_map_columns(function, *part) for part in zip(data, *others, strict=True)]
        return type(data)(*parts) if hasattr(data, "_fields") else type(data)(parts)
    return function(data, *others)
