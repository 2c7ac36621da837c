"""From rows as read to a `Split`, by one rule that is fitted on the training rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.attributes import as_groups
from holdfair.core.errors import HoldfairError, counted, suggestion
from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.core.values import BLANK, as_categories
from holdfair.data.columns import Column, fit_column
from holdfair.data.pixels import ImageShape, choose_shape, decode
from holdfair.data.rows import Rows

MAX_CLASSES = 10_000


@dataclass(frozen=True)
class Encoding:
    """Stored with a run, so that new rows are read exactly as the training rows were."""

    label: str | None
    classes: tuple[str, ...]
    columns: tuple[Column, ...] = ()
    image: ImageShape | None = None

    @classmethod
    def fit(cls, train: Rows, label: str | None, groups: Sequence[str], settings: Settings) -> Self:
        """An image is the only input. Otherwise every column is, bar the label and the groups."""
        classes = _classes(train, label) if label else ()
        reserved = {train.find(name) for name in [label, *groups] if name}
        if train.pictures:
            shape = choose_shape(train.pictures, settings.image_size, settings.largest_side)
            return cls(label, classes, image=shape)
        names = [name for name in train.table if name not in reserved]
        if "(unnamed)" in names:
            log.info("%s: the column without a name is taken for row numbers.", train.origin)
            names.remove("(unnamed)")
        if not names:
            raise HoldfairError(
                f"{train.origin} has no columns besides the label and the groups, which are not "
                "inputs. Add columns to learn from."
            )
        names.sort(key=str.casefold)  # so that the order of a file's columns changes nothing
        return cls(
            label, classes, tuple(fit_column(n, train.table[n], train.origin) for n in names)
        )

    def apply(self, rows: Rows, groups: Sequence[str] = (), *, labelled: bool = True) -> Split:
        labels = self._labels(rows, self.label) if labelled and self.label else None
        attributes = {name: as_groups(rows.column(name)) for name in groups}
        source, digests = self._inputs(rows)
        return Split(
            source=source,
            ids=np.arange(len(rows)),
            digests=digests,
            labels=labels,
            classes=self.classes,
            groups=pd.DataFrame(attributes, index=range(len(rows))),
        )

    def _inputs(self, rows: Rows) -> tuple[NDArray[Any], NDArray[np.uint64]]:
        if self.image:
            if not rows.pictures:
                raise HoldfairError(
                    f"{rows.origin} has no images, and the training rows do. Give it images too."
                )
            return decode(rows.pictures, self.image)
        parsed = [column.parse(rows.column(column.name), rows.origin) for column in self.columns]
        features = [c.features(values) for c, values in zip(self.columns, parsed, strict=True)]
        digests = pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(parsed))), index=False)
        return np.concatenate(features, axis=1), digests.to_numpy()

    def _labels(self, rows: Rows, label: str) -> NDArray[np.int64]:
        names = _label_names(rows, label)
        codes = pd.Index(self.classes).get_indexer(names).astype(np.int64)
        if (codes < 0).any():
            row = int(codes.argmin())
            raise HoldfairError(
                f"Row {row + 1} of {rows.origin} has the class {names[row]!r}, which no training "
                f"row has. {suggestion(names[row], self.classes)} "
                "Spell each class alike in every file."
            )
        return codes


def _label_names(rows: Rows, label: str) -> pd.Categorical:
    names = as_categories(rows.column(label))
    if BLANK in names.categories:
        raise HoldfairError(
            f"Row {(names == BLANK).argmax() + 1} of {rows.origin} has no value for the label "
            f"{label!r}. Label or remove that row."
        )
    return names


def _classes(train: Rows, label: str) -> tuple[str, ...]:
    classes = tuple(_label_names(train, label).categories)
    if not 2 <= len(classes) <= MAX_CLASSES:
        raise HoldfairError(
            f"The label {label!r} has {counted(len(classes), 'distinct value')} in {train.origin}, "
            f"and must have 2 to {MAX_CLASSES:,}. Check that --label names the class column."
        )
    spellings: dict[str, str] = {}
    for name in classes:
        # Single letters may well be classes in both cases, as in handwriting.
        if (other := spellings.setdefault(name.casefold(), name)) != name and len(name) > 1:
            raise HoldfairError(
                f"The label {label!r} of {train.origin} has both {other!r} and {name!r}. "
                "Spell them alike if they are one class, or further apart if they are two."
            )
    return classes
