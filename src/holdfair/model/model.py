"""A trained classifier, with all that it needs to score new rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.options import Location
from holdfair.core.progress import log
from holdfair.core.settings import InputForm
from holdfair.core.split import Split
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.io.rows import Rows
from holdfair.metrics.estimates import Integers
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.model.predictions import callers_classes, prediction_columns
from holdfair.model.thresholds import Decision


@dataclass(frozen=True)
class Model:
    """A run's classifier, with its encoding and its thresholds, as `holdfair.load` gives it.

    Its methods take a data frame, a list of records, one record, or a file's path. Labels are not
    needed, and nor are groups, unless the run has a threshold for each.

    Examples:
        >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
        >>> model.predict({"score": 2.0})
        array([1])
    """

    _encoding: Encoding
    _probabilities: Callable[[Split], NDArray[np.float32]]
    _form: InputForm = "columns"
    _encoder: str | None = None
    _recipe: EncoderRecipe | None = None
    _decision: Decision | None = None

    @property
    def classes_(self) -> NDArray[Any]:
        """The classes, with the type that the labels had, in the order of `predict_proba`."""
        return callers_classes(self._encoding.classes, self._encoding.text_classes).to_numpy()

    def predict_proba(self, rows: Any) -> NDArray[np.float64]:
        """Each row's probability of each class.

        Args:
            rows: The rows to score.

        Returns:
            An array with a row for each row, and a column for each of `classes_`.
        """
        return self._probabilities(self._encoded(self._read(rows), ())).astype(float)

    def predict(self, rows: Any) -> NDArray[Any]:
        """Each row's class, at the run's thresholds.

        Args:
            rows: The rows to classify.

        Returns:
            An array with one of `classes_` for each row.
        """
        return self.classes_[self._scored(self._read(rows))[2]]

    def _table(self, rows: Any, images: Location | None, stated: Layout) -> pd.DataFrame:
        split, probabilities, chosen = self._scored(self._read(rows, images, stated))
        return split.names.join(prediction_columns(probabilities, split.classes, chosen))

    def _scored(self, rows: Rows) -> tuple[Split, NDArray[np.float32], Integers]:
        by = self._decision.attributes if self._decision else ()
        if lacking := [name for name in by if name.casefold() not in rows.columns.str.casefold()]:
            raise HoldfairError(
                f"This run has a threshold for each group, and {rows.origin} has no column "
                f"{listing(lacking)}. Add it, or set one threshold with `holdfair decide`."
            )
        found = self._probabilities(split := self._encoded(rows, by))
        if not self._decision:
            return split, found, found.argmax(axis=1)
        return split, found, self._decision.classes_of(found, split.classes, split.groups)

    def _read(
        self, given: Any, images: Location | None = None, stated: Layout | None = None
    ) -> Rows:
        """As the training rows were read, but for what is `stated`. Their types are known."""
        if isinstance(given, Mapping) and all(map(pd.api.types.is_scalar, given.values())):
            given = [given]
        changes = {name: each for name, each in vars(stated or Layout()).items() if each}
        layout = replace(self._encoding.layout, types=None, **changes)
        rows = as_rows(given, "test", images, layout)
        if layout.id and layout.id.casefold() not in rows.columns.str.casefold():
            log.info("%s has no %r, so its rows go by their position.", rows.origin, layout.id)
            return replace(rows, layout=replace(rows.layout, id=None))
        return rows

    def _encoded(self, rows: Rows, groups: tuple[str, ...]) -> Split:
        split = self._encoding.apply(rows, groups, labelled=False, form=self._form)
        return as_encoded(split, self._encoder, self._recipe)


def as_encoded(split: Split, encoder: str | None, recipe: EncoderRecipe | None = None) -> Split:
    """With a frozen encoder's features in place of pixels or text, if there is an encoder."""
    if encoder is None or encoder == split.encoder:
        return split
    from holdfair.model.encoders.features import embedded

    return embedded(split, encoder, recipe)
