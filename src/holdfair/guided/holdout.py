"""What guides read as they train: holdout batches, and a reference's values by row id."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from holdfair.core.attributes import attribute_frame, groups_of
from holdfair.core.devices import Table, may_not_block
from holdfair.core.disk import per_row
from holdfair.core.draws import matching_weights, resampled
from holdfair.core.errors import HoldfairError
from holdfair.core.objects import is_frame, is_hugging_face, to_frame, with_matched_class_ids
from holdfair.core.seeds import Stream, derive
from holdfair.guided.batch import (
    Batch,
    as_dataset,
    collate,
    float_types,
    load_batch,
    with_floats_as,
)
from holdfair.guided.feeds import Feeds
from holdfair.guided.losses import require_targets, sums_by
from holdfair.guided.references.problem import Problem
from holdfair.runs.reference import Reference


@dataclass(frozen=True, eq=False)
class Holdout:
    """A source of holdout batches for a guide. `Holdout.of` and `repair_holdout` make one.

    Each row is drawn in proportion to its weight, by a rule of the seed and the step alone.

    Examples:
        >>> len(hf.Holdout.of(holdout).draw(0, 8, torch.device("cpu")).rows)
        8
    """

    load: Callable[[NDArray[np.int64]], Batch] = field(repr=False)
    weights: NDArray[np.float64] = field(repr=False)
    groups: pd.Categorical | None = field(default=None, repr=False)
    repair: Mapping[str, Any] = field(default_factory=dict)
    seed: int = 0
    source: Any = field(default=None, repr=False)  # as the user gave it

    @classmethod
    def of(
        cls,
        rows: Any,
        groups: Any = None,
        *,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        seed: int = 0,
    ) -> Self:
        """From a data set or a tuple of arrays, and each of its rows' group."""
        if isinstance(rows, cls):
            return rows
        dataset: Any = as_dataset(rows)
        if not len(dataset):
            raise HoldfairError("The holdout is empty. Give it at least one row.")
        attributes = attribute_frame(groups, len(dataset))
        named = None if attributes.empty else groups_of(attributes)
        load = partial(load_batch, dataset, collate_fn or collate)
        require_targets(load, len(dataset))
        return cls(load, np.ones(len(dataset)), named, seed=seed, source=rows)

    def _require_like(self, train: Any) -> None:
        """Refuse training rows whose columns or classes come in another order than these rows'."""
        parts = (each if isinstance(each, tuple) else (each,) for each in (train, self.source))
        for ours, theirs in zip(*parts, strict=False):
            frames = [e for e in (ours, theirs) if is_frame(e) and not is_hugging_face(e)]
            names = [list(to_frame(each, "train").columns) for each in frames]
            is_moved = len(names) == 2 and names[0] != names[1] and {*names[0]} == {*names[1]}
            if is_moved or with_matched_class_ids((ours, theirs))[1] is not theirs:
                raise HoldfairError(
                    "The guide's holdout has its columns or its classes in another order than the "
                    "training rows. Give both the same order, and make the guide again."
                )

    @property
    def group_names(self) -> list[str]:
        """In the order of `group_sums`. Empty without groups."""
        return [] if self.groups is None else list(self.groups.categories)

    def draw(self, step: int, rows: int, device: torch.device) -> Batch:
        """This step's batch of that many rows. Its ids are positions in the holdout."""
        rng = np.random.default_rng([self.seed, step])
        order = rng.permutation(len(self.weights))
        if self.groups is not None:  # sorted by group, so that each gets its share of every draw
            order = order[np.argsort(self.groups.codes[order], kind="stable")]
        ids = np.sort(order[resampled(self.weights[order], rows, int(rng.integers(2**32)))])
        held, device = Batch(torch.from_numpy(ids), self.load(ids).data), torch.device(device)
        return held.to(device, may_not_block(device))

    def evenly(self, only_class: int | None = None) -> Self:
        """With the same weight on every group that has rows, perhaps of one class only."""
        if self.groups is None:
            raise HoldfairError(
                "This guide compares groups on the holdout. Give it `Holdout.of(rows, groups)`."
            )
        counted = self.weights > 0
        if only_class is not None:
            counted &= self.labels() == only_class
        if not counted.any():
            raise HoldfairError("The holdout has no row of the positive class. Label some.")
        sizes = np.bincount(self.groups.codes, counted)[self.groups.codes]
        return replace(self, weights=counted / np.maximum(sizes, 1))

    def group_sums(self, rows: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's sum of its finite `values`, and its number of them."""
        assert self.groups is not None
        return sums_by(self._codes(rows), values, len(self.groups.categories))

    @cached_property
    def _codes(self) -> Table:
        assert self.groups is not None
        return Table(self.groups.codes.astype(np.int64))

    def labels(self) -> NDArray[np.int64]:
        """Each row's class id. It reads the whole holdout."""
        ids = np.arange(len(self.weights))
        parts = [self.load(part).labels for part in np.array_split(ids, len(ids) // 256 + 1)]
        if parts[0] is None:
            raise HoldfairError("This guide needs holdout rows that have class ids.")
        return torch.cat(parts).cpu().numpy()  # type: ignore[arg-type]


def holdout_with(
    problem: Problem, feeds: Feeds, repair: Mapping[str, Any], is_lent: Any = ()
) -> Holdout:
    """The holdout and the training rows that are lent to it, drawn to the repair's target."""
    rows = np.concatenate([np.flatnonzero(is_lent), problem.holdout_rows])
    groups = problem.groups[rows].remove_unused_categories()
    weights = matching_weights(groups, repair["target"]) if repair else np.ones(len(rows))
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    load, seed = feeds(problem[rows], training=True).batch, problem.settings.seed
    named = None if problem.train.groups.empty else groups
    return Holdout(load, weights, named, repair, derive(seed, Stream.HOLDOUT))


def drawn_beside(batch: Batch, holdout: Holdout, step: int, rows: int) -> Batch:
    """A holdout batch on the batch's device, and in its precision, which a trainer may have set."""
    held, types = holdout.draw(step, rows, batch.rows.device), float_types(batch)
    is_converted = len(types) == 1 and torch.float32 not in types
    return with_floats_as(held, *types) if is_converted else held


class Lookup(Table):
    def __init__(self, reference: Reference, kind: str) -> None:
        if reference.kind != kind:
            raise HoldfairError(f"This guide needs a Reference that holds each row's {kind}.")
        super().__init__(per_row(reference.values, dtype="float32"))
