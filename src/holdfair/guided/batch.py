"""Batches that know which training rows they hold, their sampler, and checks that they line up."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import BatchSampler, Dataset, IterableDataset, TensorDataset, default_collate

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.fingerprint import fingerprint
from holdfair.core.objects import (
    is_frame,
    is_hugging_face,
    refuse_sparse,
    require_whole_set,
    to_array,
)
from holdfair.runs.reference import Reference

_MARKED_ROWS = 256
_OPENING = 4  # first tokens, which truncation and an added end of text leave alone
_SEARCHED_SHARE = 1 / 16  # of the rows; if shuffled, that holds about 16 marked rows


class Batch(NamedTuple):
    """Row ids, beside whatever the data set gave.

    Attributes:
        rows: Each row's position in the data set.
        data: A tensor, a tuple or a dict.

    Examples:
        >>> hf.Batch(torch.tensor([7, 3]), torch.zeros(2, 5)).take(slice(1)).rows
        tensor([7])
    """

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


def indexed(dataset: Any) -> Dataset[Batch]:
    """Wrap a data set so that its batches carry the row ids that a guide looks values up by.

    Args:
        dataset: A torch or Hugging Face data set, or a tuple of arrays.

    Returns:
        A data set for a loader of your own, whose rows are each a `Batch`.

    Examples:
        >>> next(iter(torch.utils.data.DataLoader(hf.indexed(train), batch_size=3))).rows
        tensor([0, 1, 2])
    """
    return _Indexed(as_dataset(dataset))


class _Indexed(Dataset[Batch]):
    def __init__(self, dataset: Dataset[Any]) -> None:
        self.dataset = dataset

    def __len__(self) -> int:
        return len(cast(Sized, self.dataset))

    def __getitem__(self, row: int) -> Batch:
        return Batch(torch.tensor(row), self.dataset[row])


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


def load_batch(dataset: Any, collate_fn: Callable[[list[Any]], Any], rows: Any) -> Batch:
    return Batch(torch.as_tensor(rows), collate_fn([dataset[row] for row in rows.tolist()]))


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


def shortlisting(
    shortlist: Callable[[Tensor], Tensor], order: Any, draw: int, drop_last: bool, narrows: bool
) -> Iterable[list[int]]:
    """A batch sampler. Its class is a closure, as Lightning rebuilds it from three arguments."""

    class ShortlistSampler:
        def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
            self.sampler, self.drop_last = sampler, drop_last
            # Given a size, Accelerate would silently drop every batch that is smaller.
            self.batch_size = None if narrows else draw

        def __len__(self) -> int:
            return len(BatchSampler(self.sampler, draw, self.drop_last))

        def __iter__(self) -> Iterator[list[int]]:
            candidates = BatchSampler(self.sampler, draw, self.drop_last)
            return (shortlist(torch.tensor(rows)).tolist() for rows in candidates)

        def __reduce__(self) -> tuple[Any, ...]:
            return shortlisting, (shortlist, self.sampler, draw, self.drop_last, narrows)

    return ShortlistSampler(order, draw, drop_last)


@dataclass(frozen=True)
class ShortlistCollator:
    """Collates rows with the user's collator, and keeps their ids out of its input."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, rows: list[Batch]) -> Shortlist:
        ids, data = zip(*rows, strict=True)
        return Shortlist(torch.stack(ids), self.collate(list(data)))


def other_data(problem: str) -> HoldfairError:
    return HoldfairError(
        f"The guide was made for other data: {problem}. Make its reference and its groups "
        "from the data set that you train on, with the rows in the same order. Shuffle, filter "
        "or pack before that, and not after."
    )


def check_batch(batch: Batch, rows: int, reference: Reference | None) -> None:
    """Refuse a batch that does not match the guide's data. This forces a device sync."""
    ids, labels = batch.rows.cpu().numpy(), batch.labels
    tokens = batch.data.get("input_ids") if isinstance(batch.data, Mapping) else None
    if torch.is_tensor(tokens) and len(tokens) < len(ids):
        raise HoldfairError(
            f"The collator joined {len(ids)} rows into {len(tokens)}, and a guide must tell them "
            "apart. Use one that pads."
        )
    if 0 < rows <= ids.max():
        raise other_data(f"it has {rows:,} rows, and the batch holds row {ids.max():,}")
    if reference is not None and reference.labels is not None and labels is not None:
        differing = ids[reference.labels[ids] != labels.cpu().numpy()]
        if len(differing):
            raise other_data(f"row {differing[0]} had another label then")


def marks_of(dataset: Any) -> dict[str, list[str]]:
    """Digests of some rows' inputs, which `check_dataset` compares later."""
    with torch.random.fork_rng([]):
        rows = [dataset[row] for row in _marked(len(dataset))]
    return {"inputs": [_mark(row) for row in rows], "openings": [_opening(row) for row in rows]}


def check_dataset(dataset: Any, rows: int, reference: Reference | None) -> None:
    """Refuse rows in another order. Their values may differ, by augmentation or scaling."""
    if rows not in (0, len(dataset)):
        raise HoldfairError(
            f"The guide was made for {rows:,} rows, and this data set has {len(dataset):,}. "
            "Make its reference and its groups from the data set that you train on, after any "
            "filtering or packing."
        )
    if reference is None or not (then := reference.details.get("marks")):
        return
    now = marks_of(dataset)
    pairs = zip(_marked(rows), then["inputs"], now["inputs"], strict=True)
    if missing := {was: row for row, was, mark in pairs if was != mark and was and mark}:
        _refuse_moved(dataset, missing)
    if reference.labels is None:  # with labels, `check_batch` detects other data
        openings = zip(then["openings"], now["openings"], strict=True)
        changed = [was != opening for was, opening in openings if was and opening]
        if sum(changed) > len(changed) / 2:
            raise other_data("most rows began with other tokens then")


def _refuse_moved(dataset: Any, missing: Mapping[str, int]) -> None:
    searched = min(len(dataset), max(_MARKED_ROWS, int(_SEARCHED_SHARE * len(dataset))))
    with torch.random.fork_rng([]):
        again = _marked(len(dataset))[:16]
        if any(_mark(dataset[row]) != _mark(dataset[row]) for row in again):
            return  # randomly augmented rows cannot be recognised by their digests
        for row in range(searched):
            if (was := missing.get(_mark(dataset[row]), row)) != row:
                raise other_data(f"row {row} was row {was} then")


def _marked(rows: int) -> list[int]:
    return np.linspace(0, rows - 1, min(rows, _MARKED_ROWS)).round().astype(int).tolist()


def _mark(row: Any) -> str:
    """A digest of a row's tokens, or else of its first array of numbers, or else nothing."""
    parts = row.values() if isinstance(row, Mapping) else row if isinstance(row, tuple) else [row]
    arrays = (each for each in map(_numbers, [_tokens(row), *parts]) if each is not None)
    return next((fingerprint(each) for each in arrays if each.size > 1), "")


def _opening(row: Any) -> str:
    tokens = _tokens(row)
    return "" if tokens is None or len(tokens) < _OPENING else fingerprint(tokens[:_OPENING])


def _tokens(row: Any) -> NDArray[np.float32] | None:
    if not isinstance(row, Mapping) or (tokens := _numbers(row.get("input_ids"))) is None:
        return None
    mask = _numbers(row.get("attention_mask"))
    return tokens.ravel() if mask is None or mask.shape != tokens.shape else tokens[mask > 0]


def _numbers(value: Any) -> NDArray[np.float32] | None:
    """A list, an array or a tensor of numbers as float32, so that all three hash alike."""
    if torch.is_tensor(value):
        return value.detach().cpu().float().numpy()
    is_flat_list = isinstance(value, list) and all(isinstance(n, int | float) for n in value)
    is_array = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return np.asarray(value, np.float32) if is_flat_list or is_array else None
