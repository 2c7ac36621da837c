"""Choosing the training rows whose labels to check again."""

from collections import Counter
from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.audit.planning import Plan, turns_of
from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.core.containers import named_rows
from holdfair.core.errors import HoldfairError
from holdfair.core.options import Names, ReferenceOptions
from holdfair.io.sets import Sets
from holdfair.io.targets import Target, target_shares
from holdfair.labels.data import LabelledData
from holdfair.labels.objections import FEWEST_TRAINING_ROWS
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.second_checks import doubt_levels
from holdfair.model.learner import Learner

# Of being chosen, by level of doubt. Rows that look right need some checks too, or nothing would be
# known of them. Steps on the estimator's own strata let it undo these odds exactly.
_ODDS = np.array([1.0, 3.0, 6.0, 10.0])


def plan_checks(
    train: Any,
    holdout: Any = None,
    *,
    budget: int,
    label: str | None = None,
    group: Names = (),
    **options: Unpack[ReferenceOptions],
) -> Plan:
    """Choose `budget` training rows to label again, as `holdfair plan --recheck` does.

    The groups that are furthest below their target get rows first, and within a group, doubtful
    labels are favoured. Once their labels are corrected, the chosen `rows` are a holdout as they
    are. The arguments are those of `fit_model`, and `id` is needed.
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    if not sets.layout.id:
        raise HoldfairError(
            "Name the column of row ids with --id, so that the rows can be matched."
        )
    job = fitting_inputs(sets, given)
    if len(job.train) < FEWEST_TRAINING_ROWS:
        raise HoldfairError(f"With under {FEWEST_TRAINING_ROWS} training rows, check them all.")
    table, chosen = checks_of(*labelled_data(job), budget, job.settings.seed, job.target)
    groups = job.train.groups.drop(columns=job.encoding.label, errors="ignore")
    labels = pd.Categorical.from_codes(job.train.labels, job.train.classes)
    rows = named_rows(job.train.names, groups.assign(**{str(job.encoding.label): labels}))
    advice = (
        f"Correct the column {job.encoding.label!r} in the chosen rows, and keep those that were "
        "right too. Then give them as the holdout, with the same --id."
    )
    return Plan(table, rows.iloc[chosen].reset_index(drop=True), (advice,))


def checks_of(
    data: LabelledData, learner: Learner, budget: int, seed: int, target: Target
) -> tuple[pd.DataFrame, list[int]]:
    """The table of a `Plan`, and the rows in order of priority."""
    rows, groups = data.train_rows, data.groups_beside_classes
    shares = dict.fromkeys(groups.categories, 1.0)
    if not data.groups_are_labels:
        frame = data.attributes_beside_classes
        shares = target_shares(target, frame.iloc[rows], frame.iloc[data.holdout_rows])
    odds = _ODDS[doubt_levels(OutOfFold.of(data, learner, seed).scores[rows], data.labels[rows])]
    order = np.argsort(np.random.default_rng(seed).exponential(1 / odds))
    order = order[~np.isin(order, data.originals)]
    held, left = (groups[each].value_counts().to_dict() for each in (data.holdout_rows, order))
    turns, wanted = (turns_of(held, shares, budget, available) for available in (left, None))
    queues = {name: iter(order[groups[order] == name].tolist()) for name in set(turns)}
    added, ideal = Counter(turns), Counter(wanted)
    table = pd.DataFrame(
        [
            (name, held[name], added[name], ideal[name], shares[name])
            for name in {**ideal, **shares}
        ],
        columns=["group", "holdout_rows", "add", "wanted", "target_share"],
    )
    return table, [next(queues[name]) for name in turns]
