"""The command `labels`, for Python."""

from collections.abc import Iterator
from math import ceil
from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.commands.inputs import fitting_job
from holdfair.core.containers import named_rows
from holdfair.core.options import Names, ReferenceOptions
from holdfair.guided.references.fitting import problem_of
from holdfair.io.sets import Sets
from holdfair.labels import Relabelling
from holdfair.labels.biases import biased
from holdfair.labels.rates import GroupRates, Interval, group_rates
from holdfair.labels.result import SIDES, Bias, GroupLabels, LabelCheck
from holdfair.metrics.estimates import ALPHA, Estimate, Floats

_TOO_WIDE, _WANTED_MARGIN = 0.4, 0.1


def check_labels(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = (),
    **options: Unpack[ReferenceOptions],
) -> LabelCheck:
    """Estimate whose training labels are wrong, and which, as `holdfair labels` does.

    The arguments are those of `fit_model`. With `id`, holdout rows that are training rows with a
    second label are recognised, and give much narrower intervals.
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    job = fitting_job(sets, given, guide="relabel")
    job.require_labels()
    positive = job.positive_id
    return label_check(Relabelling.of(problem_of(job)), positive)


def label_check(found: Relabelling, positive: int | None) -> LabelCheck:
    train, soft = found.problem.train, found.labels()[0]
    rates, labels = group_rates(found, soft), found.problem.labels[: len(train)]
    positive = positive if rates[0].of_class else None
    groups = tuple(_group(each, positive, labels, soft, train.classes) for each in rates)
    biases = () if found.problem.groups_are_labels else tuple(_biases(rates, positive))
    wrong = 1 - soft[np.arange(len(train)), labels]
    urgency = np.where(np.isin(found.problem.train_rows, found.problem.originals), -1, wrong)
    columns = {
        "label": pd.Categorical.from_codes(labels, train.classes),
        "suggested": pd.Categorical.from_codes(soft.argmax(axis=1), train.classes),
        "probability_wrong": wrong.clip(0, 1),
        "rank": np.argsort(-urgency, kind="stable").argsort() + 1,
        **{f"probability_of_{name}": soft[:, each] for each, name in enumerate(train.classes)},
    }
    rows = named_rows(train.names, pd.DataFrame(columns))
    name = None if positive is None else train.classes[positive]
    return LabelCheck(groups, biases, name, tuple(found.notes()), rows)


def _intervals(rates: GroupRates, positive: int | None) -> dict[str, Interval]:
    if positive is None:
        return {"wrong": rates.wrong}
    return dict(zip(SIDES, [rates.of_class[positive], rates.of_class[1 - positive]], strict=True))


def _group(
    rates: GroupRates, positive: int | None, labels: Any, soft: Any, classes: tuple[str, ...]
) -> GroupLabels:
    estimates = {name: each(ALPHA) for name, each in _intervals(rates, positive).items()}
    wrong, labels, soft = rates.wrong(ALPHA), labels[rates.rows], soft[rates.rows]
    shares = [1.0] if positive is None else soft.mean(axis=0)[[positive, 1 - positive]]
    needed = max(map(_rows_needed, estimates.values(), shares))
    more = max(needed - rates.checked_again, needed // 4)
    mistakes: Floats = np.zeros((len(classes), len(classes)))
    np.add.at(mistakes, labels, soft)
    np.fill_diagonal(mistakes, 0)
    given, true = divmod(int(mistakes.argmax()), len(classes))
    return GroupLabels(
        rates.group,
        len(rates.rows),
        rates.holdout_rows,
        rates.checked_again,
        rates.disagreeing,
        wrong,
        estimates.get("missed_positives"),
        estimates.get("false_positives"),
        {"label": classes[given], "suggested": classes[true]} if wrong.low > 0 else None,
        min(more, len(rates.rows) - rates.checked_again),
    )


def _rows_needed(estimate: Estimate, share: float) -> int:
    """To count a rate among this share of the rows to within the margin, if it is in doubt."""
    if estimate.high - estimate.low <= _TOO_WIDE:
        return 0
    rate = float(np.clip(0.5, estimate.low, estimate.high))
    return 10 * ceil(rate * (1 - rate) * (1.96 / _WANTED_MARGIN) ** 2 / max(share, 1e-6) / 10)


def _biases(groups: list[GroupRates], positive: int | None) -> Iterator[Bias]:
    for rate in _intervals(groups[0], positive):
        intervals = {each.group: _intervals(each, positive)[rate] for each in groups}
        yield from (Bias(group, best, rate) for group, best in biased(intervals))
