"""A trained classifier, with all that it needs to score new rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from threading import Lock
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import log_softmax

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.objects import named_rows
from holdfair.core.options import Location
from holdfair.core.progress import log, silenced
from holdfair.core.settings import InputForm
from holdfair.core.split import Split
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.io.rows import Rows, has_column
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.columns import Expanding, Text
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoding import Encoding
from holdfair.model.explanations import (
    Explainable,
    explained,
    own_parts,
    probed_parts,
    side_by_side,
)
from holdfair.model.records import RecordReader, one_record
from holdfair.model.thresholds import Decision, callers_classes, prediction_columns

_ONE_AT_A_TIME = Lock()  # torch's modes and a tokenizer's settings are shared between threads


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A run's classifier, with its encoding and its thresholds, as `holdfair.load` gives it.

    Its methods take a data frame, a list of records, one record, or a file's path. Labels are not
    needed, and nor are groups, unless the run has a threshold for each. Threads may share it, and
    scikit-learn takes it for a fitted classifier.

    Examples:
        >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
        >>> model.predict({"score": 2.0})
        array([1])
    """

    _encoding: Encoding
    _fitted: Explainable | Callable[[Split], NDArray[np.float32]]
    _form: InputForm = "columns"
    _encoder: str | None = None
    _recipe: EncoderRecipe | None = None
    _decision: Decision | None = None
    _positive: str | None = None

    @cached_property
    def classes_(self) -> NDArray[Any]:
        """The classes, with the type that the labels had, in the order of `predict_proba`."""
        return callers_classes(self._encoding.classes, self._encoding.text_classes).to_numpy()

    def predict_proba(self, rows: Any) -> NDArray[np.float64]:
        """Each row's probability of each class.

        Args:
            rows: The rows to score.

        Returns:
            An array with a row for each row, and a column for each of `classes_`.

        Examples:
            >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
            >>> model.predict_proba(people[:3]).shape
            (3, 2)
        """
        found = self._of_record(rows)
        return (self._of_rows(self._read(rows))[1] if found is None else found).astype(float)

    def predict(self, rows: Any) -> NDArray[Any]:
        """Each row's class, at the run's thresholds.

        Args:
            rows: The rows to classify.

        Returns:
            An array with one of `classes_` for each row.

        Examples:
            >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
            >>> people["predicted"] = model.predict(people)
        """
        found = None if self._attributes else self._of_record(rows)
        chosen = self._scored(self._read(rows))[2] if found is None else self._chosen(found)
        return self.classes_[chosen]

    def explain(self, rows: Any, top: int | None = None) -> pd.DataFrame:
        """The columns and words that moved each row's score, the largest move first.

        With two classes, the score is the log-odds of the positive one. With more, it is the log
        probability of the positive class, or else of the likeliest, less the mean of the others'.

        Args:
            rows: The rows to explain.
            top: How many to name for each row. The rest are summed as `(others)`.

        Returns:
            A line for each `row` (its position) and `column`, or `word` of a text, with the `class`
            and the `contribution`. A row's lines end in `(baseline)`, and add up to its score.
            A network or an encoder gives `(later words)` for all those past the 64th.

        Examples:
            >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
            >>> model.explain({"score": 2.0})["column"].tolist()
            ['score', '(baseline)']
        """
        self._require_explainable(top)
        return self._explained(*self._of_rows(self._read(rows)), top)

    def score(self, rows: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy at the run's thresholds, as scikit-learn's classifiers give it.

        Args:
            rows: The rows to classify.
            y: Their true classes.
            sample_weight: A weight for each row.

        Returns:
            The share of rows whose class is predicted.

        Examples:
            >>> model = hf.load(hf.fit_model(people, checks, model="linear", out="run", **columns))
            >>> model.score(people, model.predict(people))
            1.0
        """
        from sklearn.metrics import accuracy_score

        return float(accuracy_score(y, self.predict(rows), sample_weight=sample_weight))

    def fit(self, rows: Any, y: Any = None) -> NoReturn:
        """Refuse, since a cross-validation that did not really refit it would flatter it."""
        raise HoldfairError(
            "A loaded model is fitted already. To use it as it is, wrap it in scikit-learn's "
            "FrozenEstimator. To train another, call `holdfair.fit_model`."
        )

    def __repr__(self) -> str:
        return f"Model({self._encoding.label!r}: {listing(self._encoding.classes)})"

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_clone__(self) -> Self:
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

        inputs = InputTags(allow_nan=True, categorical=True, string=True)
        return Tags("classifier", TargetTags(True), None, ClassifierTags(), input_tags=inputs)

    @cached_property
    def _reader(self) -> RecordReader:
        return RecordReader(self._encoding)

    @property
    def _attributes(self) -> tuple[str, ...]:
        return self._decision.attributes if self._decision else ()

    @property
    def _explainable(self) -> Explainable | None:
        """The fitted model, if it reads the columns themselves."""
        return None if callable(self._fitted) or self._encoder else self._fitted

    def _table(
        self, rows: Any, images: Location | None, stated: Layout, explain: int | None = None
    ) -> pd.DataFrame:
        if explain is not None:
            self._require_explainable(explain)
        split, probabilities, chosen = self._scored(self._read(rows, images, stated))
        columns = prediction_columns(probabilities, split.classes, chosen)
        if explain is not None:
            columns = columns.join(side_by_side(self._explained(split, probabilities, explain)))
        return named_rows(split.names, columns)

    def _require_explainable(self, top: int | None) -> None:
        if top is not None and not (isinstance(top, int | np.integer) and top > 0):
            raise HoldfairError(f"Ask for 1 or more reasons for each row, not {top!r}.")
        if not (self._explainable or any(isinstance(c, Text) for c in self._encoding.columns)):
            raise HoldfairError(
                "This model gives no column its own part of the score, and has no text whose words "
                "could be tried. To explain a table's rows, train --model trees or linear."
            )

    def _explained(self, split: Split, probabilities: Any, top: int | None) -> pd.DataFrame:
        toward, classes = probabilities.argmax(axis=1), self._encoding.classes
        if self._positive in classes or len(classes) == 2:
            toward[:] = classes.index(self._positive) if self._positive in classes else 1
        if model := self._explainable:
            found = explained(own_parts(model, split.columns, toward), top)
        else:
            found = explained(probed_parts(self._logits_of_probes, split.columns, toward), top)
        found.insert(1, "class", self.classes_[toward[found["row"]]])
        return found

    def _scored(self, rows: Rows) -> tuple[Split, NDArray[np.float32], Integers]:
        by = self._attributes
        if lacking := [name for name in by if not has_column(rows, name)]:
            raise HoldfairError(
                f"This run has a threshold for each group, and {rows.origin} has no column "
                f"{listing(lacking)}. Add it, or set one threshold with `holdfair decide`."
            )
        split, found = self._of_rows(rows, by)
        return split, found, self._chosen(found, split.groups)

    def _chosen(self, found: NDArray[np.float32], groups: Any = None) -> Integers:
        if not self._decision:
            return found.argmax(axis=1)
        return self._decision.classes_of(found, self._encoding.classes, groups)

    def _of_record(self, given: Any) -> NDArray[np.float32] | None:
        """The probabilities, if this is one row that can take the quick path."""
        if not (model := self._explainable) or (record := one_record(given)) is None:
            return None
        self._reader.watch(inputs := self._reader.read(record, cache(lambda: self._read(given))))
        return _probabilities(model.logits(model.inputs_of(inputs)))

    def _of_rows(self, rows: Rows, groups: tuple[str, ...] = ()) -> tuple[Split, Any]:
        split = self._encoding.apply(rows, groups, labelled=False, form=self._form)
        if split.columns is not None:
            self._reader.watch(split.columns)
        return split, self._of_split(split)

    def _of_split(self, split: Split) -> NDArray[np.float32]:
        if model := self._explainable:
            return _probabilities(model.logits(model.inputs_of(split.columns)))
        with _ONE_AT_A_TIME:
            split = as_encoded(split, self._encoder, self._recipe)
            if callable(self._fitted):
                return self._fitted(split)
        return _probabilities(self._fitted.logits(split.inputs()))

    def _logits_of_probes(self, columns: Expanding) -> Floats:
        ids, digests = np.arange(len(columns)), pd.util.hash_array(np.asarray(columns.texts))
        classes, groups = self._encoding.classes, pd.DataFrame(index=ids)
        with silenced():  # any warnings were already logged for the original row
            found = self._of_split(
                Split(columns, ids, digests, None, classes, groups, None, columns)
            )
        return np.log(found.clip(1e-38), dtype=float)

    def _read(
        self, given: Any, images: Location | None = None, stated: Layout | None = None
    ) -> Rows:
        """Read rows with the training layout, overridden by `stated`. Types are already known."""
        if not isinstance(given, pd.DataFrame) and (record := one_record(given)) is not None:
            given = [record]
        changes = {name: each for name, each in vars(stated or Layout()).items() if each}
        layout = replace(self._encoding.layout, types=None, **changes)
        rows = as_rows(given, "test", images, layout)
        if layout.id and not has_column(rows, layout.id):
            if len(rows) > 1:
                log.info("%s has no %r, so its rows go by their position.", rows.origin, layout.id)
            return replace(rows, layout=replace(rows.layout, id=None))
        return rows


def _probabilities(logits: Any) -> NDArray[np.float32]:
    """Softmax in float32, as in the run's stored predictions, so that thresholds agree."""
    return np.exp(log_softmax(logits, axis=1).astype(np.float32))


def as_encoded(split: Split, encoder: str | None, recipe: EncoderRecipe | None = None) -> Split:
    """With a frozen encoder's features in place of pixels or text, if there is an encoder."""
    if encoder is None or encoder == split.encoder:
        return split
    from holdfair.model.encoders.features import embedded

    return embedded(split, encoder, recipe)
