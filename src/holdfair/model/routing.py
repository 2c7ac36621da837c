"""Getting sample weights to the classifiers inside a user's pipeline or meta-estimator."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from sklearn import config_context, get_config
from sklearn.base import is_classifier
from sklearn.ensemble import BaseEnsemble
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

WEIGHT = "sample_weight"


def classifiers_in(model: Any) -> list[Any]:
    """The model, and every classifier that its decisions rest on, outermost first."""
    return [model, *(found for each in _wrapped(model) for found in classifiers_in(each))]


def ignoring_weights(model: Any) -> list[Any]:
    """The classifiers in the model that would learn without regard to weights."""
    learning = [each for each in _wrapped(model) if not isinstance(each, FrozenEstimator)]
    if learning and not isinstance(model, BaseEnsemble):  # bagging draws rows by their weights
        return [found for each in learning for found in ignoring_weights(each)]
    return [] if has_fit_parameter(model, WEIGHT) else [model]


def fit_weighted(model: Any, inputs: Any, labels: Any, weights: Any, given: dict[str, Any]) -> Any:
    """Fit a clone. Any weights among the `given` arguments are multiplied by these.

    Many meta-estimators take weights only under metadata routing, so it is used where it can be.
    Arguments that a user wrote for a fit without it, such as `step__name`, rule it out.
    """
    may_route = get_config()["enable_metadata_routing"] or given.keys() <= {WEIGHT}
    with config_context(enable_metadata_routing=True):
        is_routed = may_route and _request_weights(model)
    keyword = WEIGHT if is_routed else _unrouted_keyword(model)
    with config_context(enable_metadata_routing=is_routed):
        return model.fit(inputs, labels, **given | {keyword: weights * given.get(keyword, 1)})


def _request_weights(model: Any) -> bool:
    """Have its classifiers and their scorers ask for weights. Returns whether routing works."""
    deciding = classifiers_in(model)
    with suppress(NotImplementedError):  # AdaBoost has no routing
        for part in _parts(model):
            routing, decides = get_routing_for_object(part), any(part is c for c in deciding)
            is_router = isinstance(routing, MetadataRouter)
            for method in "fit", "score":
                is_unset = is_router or getattr(routing, method).requests.get(WEIGHT) is None
                if (decides or is_unset) and not isinstance(part, FrozenEstimator):
                    with suppress(AttributeError, TypeError):  # the method takes no weights
                        getattr(part, f"set_{method}_request")(sample_weight=decides)
            if is_router and "scoring" in part.get_params(deep=False):
                # A search's default is its estimator's `score`. The others' is accuracy.
                is_accuracy = is_classifier(part) and not isinstance(part, BaseSearchCV)
                is_default = is_accuracy and part.scoring in (None, "warn")
                part.set_params(scoring=_weighted("accuracy" if is_default else part.scoring))
        return bool(get_routing_for_object(model).consumes("fit", [WEIGHT]))
    return False


def _weighted(scoring: Any) -> Any:
    if isinstance(scoring, list | tuple | set):
        scoring = {name: name for name in scoring}
    if isinstance(scoring, Mapping):
        return {name: _weighted(each) for name, each in scoring.items()}
    scorer = get_scorer(scoring) if scoring in get_scorer_names() else scoring
    can_ask = hasattr(scorer, "set_score_request")  # a plain function cannot
    return scorer.set_score_request(sample_weight=True) if can_ask else scorer


def _unrouted_keyword(model: Any) -> str:
    if isinstance(model, Pipeline):
        return f"{model.steps[-1][0]}__{_unrouted_keyword(model[-1])}"
    return _unrouted_keyword(model.estimator) if isinstance(model, BaseSearchCV) else WEIGHT


def _wrapped(model: Any) -> list[Any]:
    return [model[-1]] if isinstance(model, Pipeline) else [*filter(is_classifier, _inside(model))]


def _parts(model: Any) -> list[Any]:
    return [model, *(part for each in _inside(model) for part in _parts(each))]


def _inside(model: Any) -> Iterator[Any]:
    """The estimators among its parameters. A frozen one's are skipped, as they are not cloned."""
    values = [] if isinstance(model, FrozenEstimator) else [model.get_params(deep=False)]
    for value in values:
        if isinstance(value, Mapping | list | tuple):
            values.extend(value.values() if isinstance(value, Mapping) else value)
        elif hasattr(value, "__sklearn_tags__") and not isinstance(value, type):
            yield value
