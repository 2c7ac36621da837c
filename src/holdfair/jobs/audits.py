"""The audits that learn from the rows: the forecast, and the regions."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from holdfair.audit import Audit, audit_counts
from holdfair.audit.holdout import audit_sets
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.models import DEFAULT_ENCODER
from holdfair.core.options import ColumnOptions, Names, ReferenceOptions
from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.data.encoding import Encoding
from holdfair.data.sets import Sets
from holdfair.jobs.forecast import capped, forecast_of, with_forecast
from holdfair.jobs.inputs import job_of
from holdfair.jobs.job import as_encoded
from holdfair.learners.estimator import is_estimator
from holdfair.metrics.classes import positive_class
from holdfair.references.estimator_data import as_pairs, estimator_problem
from holdfair.references.proxy_runs import selected_in_rounds


def forecast_harm(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = None,
    groups: Any = None,
    holdout_groups: Any = None,
    **options: Unpack[ReferenceOptions],
) -> Audit:
    """An audit with each group's expected change in recall, as `holdfair audit --forecast` gives.

    The arguments are those of `train_model`, and describe the run to forecast.

    `model` may also be a scikit-learn classifier, which gets its inputs untouched. Each set
    is then a data frame with the column `label`, or a pair `(X, y)` whose rows' groups are in
    `groups` and `holdout_groups`. It has a use for `positive`, `target` and `seed`.
    """
    if is_estimator(options.get("model")):
        pairs = as_pairs(train, holdout, label, group, (groups, holdout_groups))
        return _forecast_with(*pairs, **options)
    if groups is not None or holdout_groups is not None:
        raise HoldfairError("`groups` is for an estimator. Name the groups' columns with `group`.")
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    return full_audit(sets, given, forecast=True)[0]


def find_regions(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = None,
    encoder: str | None = None,
    **columns: Unpack[ColumnOptions],
) -> Audit:
    """An audit with the `regions` that the holdout leaves bare, as `holdfair audit --regions`."""
    sets, given = Sets.of(train, holdout, label=label, group=group, encoder=encoder, **columns)
    return full_audit(sets, given, regions=True)[0]


def full_audit(
    sets: Sets, given: Mapping[str, Any], *, forecast: bool = False, regions: bool = False
) -> tuple[Audit, Any]:
    """Beside the table or the pixels that any regions' examples are in."""
    audit = audit_sets(sets)
    if forecast:
        audit = with_forecast(audit, job_of(sets, given))
    return _with_regions(audit, sets, given.get("encoder")) if regions else (audit, None)


def _forecast_with(sets: Any, groups: Any, model: Any = None, **options: Any) -> Audit:
    positive, target = options.pop("positive", None), options.pop("target", "auto")
    settings = Settings(repair="none", seed=options.pop("seed", 0))
    if options:
        log.warning("An estimator has no use for %s.", listing(options))
    problem = estimator_problem(model, sets, groups, settings, target)
    train, holdout = problem.train, problem.holdout
    trained, held = (np.array(train.classes)[each.labels] for each in (train, holdout))
    audit = audit_counts(train.groups, holdout.groups, trained, held, target)
    name = positive_class(train.classes, positive, all(each is None for each in groups))
    small = replace(problem, train=capped(train, settings.seed))
    return forecast_of(
        audit, small, selected_in_rounds, train.classes.index(name) if name else None
    )


def _with_regions(audit: Audit, sets: Sets, encoder: str | None) -> tuple[Audit, Any]:
    from holdfair.audit.regions import uncovered_regions

    train, label = sets.rows["train"], sets.label
    encoder = encoder or (DEFAULT_ENCODER if train.pictures else None)
    encoding = Encoding.fit(train, label, sets.groups, Settings(encoder=encoder))
    ours, theirs = encoding.apply(train), encoding.apply(sets.rows["holdout"])
    examples = ours.source if ours.holds_images else train.in_memory().table
    features = [as_encoded(split, encoder).source[:] for split in (ours, theirs)]
    labels = [np.array(s.classes)[s.labels] if label else None for s in (ours, theirs)]
    regions = uncovered_regions(*features, *labels, angular=bool(encoder))
    return audit.with_regions(regions), examples
