"""`holdfair fit` as a scikit-learn classifier."""

# ruff: noqa: N803, N806 (scikit-learn names its inputs X)

from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils import Tags, _safe_indexing, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from holdfair.commands.estimator_data import (
    estimator_data,
    estimator_inputs,
    estimator_labels,
    sampling_of,
    with_ids,
)
from holdfair.core.attributes import attribute_frame
from holdfair.core.errors import HoldfairError
from holdfair.core.objects import is_frame, is_sparse, to_array, to_column, to_frame
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import fit_label_model
from holdfair.labels.rates import with_findings
from holdfair.model.estimator import Estimator
from holdfair.runs.reference import Reference, kept_reference


class HoldoutClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits `estimator` on labels that the trusted rows corrected, if that beats fitting it plainly.

    `estimator` is any classifier or pipeline with `predict_proba` and `sample_weight`, and gets `X`
    untouched; the default is scikit-learn's histogram boosting. `target` gives the groups' shares
    in the population, by which the two ways are compared.

    After `fit`, `estimator_` is the model, and `method_` is `"relabel"` or `"plain"`. `reference_`
    has the labels that it was trained on, and in its `details` what was tried.
    """

    reference_: Reference | None

    def __init__(
        self,
        estimator: Any = None,
        *,
        target: Any = "auto",
        random_state: int = 0,
        drawn: str | None = None,
    ) -> None:
        self.drawn = drawn
        self.estimator, self.target, self.random_state = estimator, target, random_state

    def fit(
        self,
        X: Any,
        y: Any,
        trusted: Any = None,
        sensitive_features: Any = None,
        ids: Any = None,
        *,
        truth: Any = None,
        inclusion_probability: Any = None,
    ) -> Self:
        """`trusted` is true for the rows of the holdout. Without any, this is a plain fit.

        They are rows of `X`, so that a pipeline transforms them and a search splits them with the
        others. `sensitive_features` gives each row's group. A row that was checked again is in `X`
        twice, once with each label, and has the same entry of `ids` both times.
        """
        if truth is not None:
            return self._fit_on_checks(
                _readable(X), y, truth, sensitive_features, inclusion_probability
            )
        labels = column_or_1d(_readable(y), warn=True)
        check_classification_targets(labels)
        labels = estimator_labels(labels, "y") if len(labels) else labels
        is_trusted = (
            np.zeros(len(labels), bool) if trusted is None else to_array(trusted, "trusted")
        )
        if is_trusted.shape != labels.shape or not np.isin(is_trusted, [0, 1]).all():
            raise HoldfairError(
                f"`trusted` must be true or false for each of {len(labels):,} rows."
            )
        X = _readable(X)
        self.classes_, self.reference_, self.method_ = np.unique(labels), None, "plain"
        if is_trusted.all() or not is_trusted.any():
            self.estimator_ = self._learner.clone().fit(X, self.classes_.searchsorted(labels))
            return self
        sides = np.flatnonzero(is_trusted == 0), np.flatnonzero(is_trusted)
        chances = (
            None
            if inclusion_probability is None
            else to_array(inclusion_probability, "inclusion_probability")[sides[1]]
        )
        return self._fit(self._labelled(X, labels, sensitive_features, ids, sides), chances)

    def _fit_on_checks(self, X: Any, y: Any, truth: Any, groups: Any, chances: Any) -> Self:
        truth, y = (
            to_column(truth, "truth"),
            to_frame(y, "y") if is_frame(y) else to_column(y, "y").to_frame(),
        )
        if len(truth) != len(y) or not len(known := np.flatnonzero(truth.notna())):
            raise HoldfairError(
                "`truth` needs an entry for each row, blank where it is unchecked, and not all "
                "blank."
            )
        frame, ids = None if groups is None else attribute_frame(groups, len(y)), np.arange(len(y))
        sets = (X, y), (_safe_indexing(indexable(X)[0], known), truth.iloc[known].convert_dtypes())
        both = frame, None if frame is None else frame.iloc[known]
        learner, train, holdout = estimator_data(self._model, sets, both, self.random_state)
        self.classes_, data = learner.labels, with_ids(LabelledData.of(train, holdout), ids, known)
        return self._fit(
            data, None if chances is None else to_array(chances, "inclusion_probability")[known]
        )

    def _fit(self, data: LabelledData, chances: Any) -> Self:
        sampling = sampling_of(len(data.holdout), chances, None, self.drawn)
        data = replace(data, holdout=replace(data.holdout, sampling=sampling))
        fit = partial(fit_label_model, data, self._learner, self.random_state, self.target)
        sets = data.train, data.holdout
        self.reference_ = kept_reference(
            "chosen_label", *sets, "none", lambda: with_findings(fit())
        )
        self.method_ = self.reference_.details["relabelling"]["applied"]
        given = data.training_set(self.reference_.values, self.reference_.details)
        self.estimator_ = self._learner.fitted_clone(given.rows, given.targets, given.weights)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """By row, and by the classes in `classes_`."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(_readable(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]

    def __getattr__(self, name: str) -> Any:
        if name in ("n_features_in_", "feature_names_in_"):
            return getattr(self.estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), input_tags=get_tags(self._model).input_tags)

    @property
    def _model(self) -> Any:
        return HistGradientBoostingClassifier() if self.estimator is None else self.estimator

    @property
    def _learner(self) -> Estimator:
        """Its clones see the classes as numbers from 0, which XGBoost needs."""
        return Estimator(self._model, np.arange(len(self.classes_)), self.random_state)

    def _labelled(
        self, X: Any, labels: Any, groups: Any, ids: Any, sides: tuple[Any, Any]
    ) -> LabelledData:
        self._learner.require_weights("relabelling")
        X, labels, ids = indexable(X, labels, None if ids is None else to_column(ids, "ids"))
        frame = None if groups is None else attribute_frame(groups, len(labels))
        inputs, classes, groups, ids = (
            tuple(None if each is None else _safe_indexing(each, rows) for rows in sides)
            for each in (X, labels, frame, ids)
        )
        sets = (inputs[0], classes[0]), (inputs[1], classes[1])
        _, train, holdout = estimator_data(self._model, sets, groups, self.random_state)
        return with_ids(LabelledData(train, holdout), *ids)


def _readable(given: Any) -> Any:
    """What scikit-learn knows is left for it to judge."""
    is_known = given is None or is_sparse(given) or isinstance(given, list | tuple | np.ndarray)
    return given if is_known else estimator_inputs(given, "X")
