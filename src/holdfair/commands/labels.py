"""The command `labels`, for Python."""

from collections.abc import Callable, Iterator
from math import ceil
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.commands.estimator_data import estimator_data, with_ids
from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.core.containers import named_rows
from holdfair.core.errors import HoldfairError
from holdfair.core.options import Names, ReferenceOptions
from holdfair.core.settings import Settings
from holdfair.io.sets import Sets
from holdfair.labels.biases import biased
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import LabelModel, fit_label_model
from holdfair.labels.rates import GroupRates, Interval, group_rates
from holdfair.labels.result import SIDES, Bias, GroupLabels, LabelCheck
from holdfair.metrics.estimates import ALPHA, Estimate, Floats
from holdfair.model.estimator import is_estimator
from holdfair.model.learner import Learner
from holdfair.runs.reference import Reference, Values, kept_reference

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
    run = fitting_inputs(sets, given)
    if run.holdout is None:
        raise HoldfairError("Give the checked rows with --holdout.")
    positive = run.positive_id
    return label_check(fit_label_model(*labelled_data(run), run.settings.seed), positive)


def label_check(found: LabelModel, positive: int | None) -> LabelCheck:
    train, soft = found.data.train, found.labels()[0]
    rates, labels = group_rates(found, soft), found.data.labels[: len(train)]
    positive = positive if rates[0].of_class else None
    groups = tuple(_group(each, positive, labels, soft, train.classes) for each in rates)
    biases = () if found.data.groups_are_labels else tuple(_biases(rates, positive))
    wrong = 1 - soft[np.arange(len(train)), labels]
    urgency = np.where(np.isin(found.data.train_rows, found.data.originals), -1, wrong)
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


def fit_labels(
    make_model: Any,
    train: Any,
    holdout: Any,
    *,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    groups: Any = None,
    holdout_groups: Any = None,
    ids: Any = None,
    holdout_ids: Any = None,
    steps: int = 1000,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: Any = None,
    path: str | PathLike[str] | None = None,
) -> Reference:
    """Correct the training labels by the holdout's. The result's `values` are soft labels.

    Train on them with `Relabel`, or with any tool that takes probabilities as targets. Where the
    holdout has training rows that were checked again, give each row's id in `ids` and
    `holdout_ids`. The other arguments are those of `fit_reference`. Four models are fitted.
    """
    sets, both, saved = (train, holdout), (groups, holdout_groups), Path(path) if path else None
    learner: Learner
    if is_estimator(make_model):
        learner, *splits = estimator_data(make_model, sets, both, seed)
        data = LabelledData(*splits)
    else:
        from holdfair.commands.own_data import users_network
        from holdfair.guided.references.user_data import flat_inputs, matched, network_splits

        settings = Settings(
            steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed
        )
        learner = network = users_network(make_model, settings, device)
        pair = network_splits(network, sets, both, collate_fn, saved)
        data = LabelledData(*pair, flat_inputs(matched(sets)))
    data = with_ids(data, ids, holdout_ids)

    def fit() -> Values:
        return fit_label_model(data, learner, seed).stored(corrected=True)

    return kept_reference("soft_label", data.train, data.holdout, "none", fit, saved)
