"""`holdfair fit` as a scikit-learn classifier."""

# ruff: noqa: N803, N806 (scikit-learn names its inputs X)

from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.utils import Tags, check_random_state, get_tags, indexable
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from holdfair.commands.estimator_data import (
    are_sources,
    estimator_data,
    estimator_inputs,
    estimator_labels,
    sampling_of,
    with_ids,
)
from holdfair.core.attributes import attribute_frame
from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.objects import is_frame, is_sparse, rows_of, to_array, to_column, to_frame
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import fit_label_model
from holdfair.labels.rates import with_findings
from holdfair.model.estimator import Estimator
from holdfair.runs.reference import Reference, kept_reference


class HoldoutClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Fits `estimator` on labels that the trusted rows corrected, if that beats fitting it plainly.

    After `fit`, `estimator_` is the model, and `method_` is `"relabel"` or `"plain"`. `reference_`
    has the labels that it was trained on, and in its `details` what was tried.

    Args:
        estimator: A classifier or pipeline that gives probabilities and takes sample weights. It
            gets `X` and your classes untouched. The default is scikit-learn's histogram boosting.
        target: The groups' shares in the population, by which the two ways are compared.
        random_state: Fixes the folds, and any part of `estimator` that has no seed.
        drawn: How the trusted rows were chosen, if they have no `inclusion_probability`.

    Examples:
        >>> from sklearn.linear_model import LogisticRegression
        >>> model, truth = hf.HoldoutClassifier(LogisticRegression()), true.where(true.index < 120)
        >>> model.fit(people[["score"]], people["hired"], truth=truth).method_
        'relabel'
    """

    reference_: Reference | None

    def __init__(
        self,
        estimator: Any = None,
        *,
        target: Any = "auto",
        random_state: Any = 0,
        drawn: str | None = None,
    ) -> None:
        self.estimator, self.target = estimator, target
        self.random_state, self.drawn = random_state, drawn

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
        sample_weight: Any = None,
        **arguments: Any,
    ) -> Self:
        """Fit on all of the rows. With none trusted, this is the estimator's own fit.

        Args:
            X: The inputs. They include the trusted rows, so that a pipeline transforms those and
                a search splits them with the others.
            y: Each row's label. With `truth`, it may be a frame with a column for each source.
            trusted: True for each row whose label is trusted.
            sensitive_features: Each row's group.
            ids: With `trusted`, a row that was checked again is in `X` twice, under one id.
            truth: In place of `trusted`: each row's trusted label, or a blank if it is unchecked.
            inclusion_probability: The chance that each row had of being checked.
            sample_weight: Each row's weight in every fit of the estimator.
            **arguments: For the estimator's `fit`, such as `eval_set`.

        Returns:
            This classifier.
        """
        X = _readable(X)
        arguments |= {} if sample_weight is None else {"sample_weight": sample_weight}
        if truth is None:
            y = truth = _labels(y)
            rows, checked = _sides(trusted, len(y))
            if not len(rows) or not len(checked):
                return self._fit_alone(X, y, arguments)
        elif trusted is not None or ids is not None:
            raise HoldfairError("`truth` says which rows were checked. Give no `trusted` or `ids`.")
        else:
            y, truth, checked = _with_truth(y, truth)
            ids = rows = np.arange(len(y))
        if get_tags(self._model).input_tags.pairwise:
            raise HoldfairError("Relabelling needs each row's own inputs. `X` cannot be a kernel.")
        ids, chances = _column(ids, "ids"), _column(inclusion_probability, "inclusion_probability")
        X, y, ids, chances = indexable(estimator_inputs(X, "X"), y, ids, chances)
        frame = None if sensitive_features is None else attribute_frame(sensitive_features, len(y))
        sets = (rows_of(X, rows), rows_of(y, rows)), (rows_of(X, checked), rows_of(truth, checked))
        groups, seed = (_taken(frame, rows), _taken(frame, checked)), self._drawn_seed()
        learner, train, holdout = estimator_data(self._model, sets, groups, seed)
        # Both sets are rows of `X`, so that each fit can take its own rows' arguments.
        sampling = sampling_of(len(checked), _taken(chances, checked), None, self.drawn)
        train = replace(train, source=X, ids=rows, given_names=train.names)
        holdout = replace(holdout, source=X, ids=checked, sampling=sampling)
        data = with_ids(LabelledData.of(train, holdout), _taken(ids, rows), _taken(ids, checked))
        by_row = _row_arguments(arguments, len(y))
        learner = replace(learner, arguments=arguments, row_arguments=by_row)
        return self._fit_corrected(data, learner, seed)

    def _fit_alone(self, X: Any, y: NDArray[Any], arguments: dict[str, Any]) -> Self:
        seed = None if self.random_state is None else self._drawn_seed()
        learner = Estimator(self._model, np.unique(y), seed, arguments)
        self.estimator_, self._is_numbered = learner.fitted_alone(X, y), learner.is_numbered
        self.classes_ = learner.labels if self._is_numbered else self.estimator_.classes_
        self.reference_, self.method_ = None, "plain"
        return self

    def _fit_corrected(self, data: LabelledData, learner: Estimator, seed: int) -> Self:
        learner.require_weights("relabelling")
        found = with_findings(fit_label_model(data, learner, seed, self.target))
        reference = kept_reference("chosen_label", data.train, data.holdout, "none", lambda: found)
        given = data.training_set(reference.values, reference.details)
        self.estimator_ = learner.fitted_clone(given.rows, given.targets, given.weights)
        self.classes_, self._is_numbered = learner.labels, learner.is_numbered
        self.reference_, self.method_ = reference, reference.details["relabelling"]["applied"]
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """By row, and by the classes in `classes_`."""
        check_is_fitted(self)
        return self.estimator_.predict_proba(_readable(X))

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class, as the estimator decides it."""
        check_is_fitted(self)
        decided = self.estimator_.predict(_readable(X))
        return self.classes_[decided] if self._is_numbered else decided

    def __getattr__(self, name: str) -> Any:
        if name in ("n_features_in_", "feature_names_in_"):
            return getattr(self.estimator_, name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")

    def __sklearn_tags__(self) -> Tags:
        return replace(super().__sklearn_tags__(), input_tags=get_tags(self._model).input_tags)

    @property
    def _model(self) -> Any:
        return HistGradientBoostingClassifier() if self.estimator is None else self.estimator

    def _drawn_seed(self) -> int:
        state = self.random_state
        return int(state if isinstance(state, Integral) else check_random_state(state).randint(1e9))


def _labels(y: Any) -> NDArray[Any]:
    if are_sources(y):
        raise HoldfairError("`y` has several sources, or blanks. Give the checks as `truth`.")
    check_classification_targets(labels := column_or_1d(_readable(y), warn=True))
    return estimator_labels(labels, "y") if len(labels) else labels


def _sides(trusted: Any, rows: int) -> tuple[Positions, Positions]:
    """The doubtful rows, and the trusted ones."""
    is_trusted = np.zeros(rows, bool) if trusted is None else to_array(trusted, "trusted")
    if is_trusted.shape != (rows,) or not np.isin(is_trusted, [0, 1]).all():
        raise HoldfairError(f"`trusted` must be true or false for each of {rows:,} rows.")
    return np.flatnonzero(is_trusted == 0), np.flatnonzero(is_trusted)


def _with_truth(y: Any, truth: Any) -> tuple[pd.DataFrame, pd.Series, Positions]:
    """A column for each source, the trusted labels, and the rows that have one."""
    sources = to_frame(y, "y") if is_frame(y) else to_column(y, "y").to_frame()
    truth = to_column(truth, "truth").convert_dtypes()
    if len(truth) != len(sources) or truth.isna().all():
        raise HoldfairError(
            f"`truth` needs an entry for each of {len(sources):,} rows, blank where it is "
            "unchecked, and not all blank."
        )
    return sources, truth, np.flatnonzero(truth.notna())


def _row_arguments(arguments: dict[str, Any], rows: int) -> dict[str, Any]:
    """As in scikit-learn's searches, an argument with an entry for each row goes with the rows."""
    sized = {k: v for k, v in arguments.items() if hasattr(v, "__len__") and not np.isscalar(v)}
    return {k: to_array(v, k) for k, v in sized.items() if not is_sparse(v) and len(v) == rows}


def _column(given: Any, name: str) -> pd.Series | None:
    return None if given is None else to_column(given, name)


def _taken(given: Any, rows: Positions) -> Any:
    return None if given is None else rows_of(given, rows)


def _readable(given: Any) -> Any:
    """Convert only the types that scikit-learn may not read, and leave validation to it."""
    is_known = given is None or is_sparse(given) or isinstance(given, list | tuple | np.ndarray)
    return given if is_known else estimator_inputs(given, "X")
