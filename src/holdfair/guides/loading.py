"""A data loader that reads only the rows that its guide shortlists."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import BatchSampler

from holdfair.guides.batch import Batch, Shortlist


def shortlisting(
    shortlist: Callable[[Tensor], Tensor], order: Any, draw: int, drop_last: bool, narrows: bool
) -> Iterable[list[int]]:
    """A batch sampler. Lightning rebuilds one from its class alone, so the class holds the rest."""

    class ShortlistSampler:
        def __init__(self, sampler: Any, batch_size: int | None, drop_last: bool) -> None:
            self.sampler, self.drop_last = sampler, drop_last
            # Told a size, Accelerate would silently drop every batch that is smaller.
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
    """The user's own collator sees the rows without their ids."""

    collate: Callable[[list[Any]], Any]

    def __call__(self, rows: list[Batch]) -> Shortlist:
        ids, data = zip(*rows, strict=True)
        return Shortlist(torch.stack(ids), self.collate(list(data)))
