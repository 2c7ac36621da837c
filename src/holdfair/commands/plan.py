"""Choosing the training rows whose labels to check again."""

from typing import Any, Unpack

import numpy as np
import pandas as pd

from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError
from holdfair.core.objects import named_rows
from holdfair.core.options import Names, ReferenceOptions
from holdfair.core.progress import silenced
from holdfair.core.split import Split
from holdfair.core.values import as_categories
from holdfair.io.checks import PROBABILITY, ROUND
from holdfair.io.image_files import file_column
from holdfair.io.rows import Rows
from holdfair.io.sets import Sets
from holdfair.labels.checking.plan import CheckPlan
from holdfair.labels.label_model import FEWEST_TRAINING_ROWS, LabelModel, fit_label_model
from holdfair.labels.planning import group_shares, planned
from holdfair.runs.inputs import RunInputs


def plan_checks(
    train: Any,
    holdout: Any = None,
    *,
    budget: int,
    label: str | None = None,
    group: Names = (),
    show: Names = (),
    **options: Unpack[ReferenceOptions],
) -> CheckPlan:
    """Choose `budget` training rows to label again, as `holdfair plan --recheck` does.

    The groups that are furthest below their target get rows first, and within a group, doubtful
    labels are favoured. Once their labels are corrected, the chosen `rows` are a holdout as they
    are.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: The rows that were checked so far, if any.
        budget: The number of rows to check.
        label: The column of labels. A list, or a pattern such as `"by_*"`, names several sources.
        group: The column of groups, or several. By default, the classes are the groups.
        show: The columns that the checker sees. By default, they are the inputs.
        **options: Those of `fit_model`. `id` is needed.

    Returns:
        The plan, with the `rows` to check and each one's `inclusion_probability`. Its `save`
        writes a page, a workbook or Label Studio's tasks for the checker.

    Examples:
        >>> len(hf.plan_checks(people, budget=50, **columns).rows)
        50
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    if not sets.layout.id:
        raise HoldfairError(
            "Name the column of row ids with --id, so that the rows can be matched."
        )
    run = fitting_inputs(sets, given)
    shown = [sets.rows["train"].find(name) for name in np.array(show or (), object).ravel()]
    if budget < 1:
        raise HoldfairError(f"The budget is {budget} rows. Give at least 1.")
    if len(run.train) < FEWEST_TRAINING_ROWS:
        raise HoldfairError(f"With under {FEWEST_TRAINING_ROWS} training rows, check them all.")
    with silenced():  # a warning of too few checks is no use while planning more
        found = fit_label_model(*labelled_data(run), run.settings.seed, run.target)
    chosen, probabilities = planned(found, budget, run.settings.seed)
    number = int(np.max(found.data.sampling["round"].to_numpy(), initial=0)) + 1
    source = sets.rows["train"].take(run.train.ids[chosen]).in_memory()  # ids are file positions
    truth = sets.truth or str(sets.label)
    inputs = {each.name for each in run.encoding.columns}
    rows = _to_check(sets, run, chosen, source, {PROBABILITY: probabilities, ROUND: number})
    if shown:
        rows = rows.drop(columns=run.train.groups.columns.difference([sets.label, *shown]))
    shown = list(dict.fromkeys(shown)) or [name for name in source.columns if name in inputs]
    files = filter(None, [file_column(source.head, source.origin) if source.pictures else None])
    rows = rows.assign(**{n: source.table[n].array for n in (*shown, *files) if n not in rows})
    advice = (
        "Have the chosen rows checked in their order, whether or not their labels look right. Then "
        "give the answers as a --holdout, with the same --id, beside those of any earlier rounds."
    )
    classes = _spellings(sets, run)
    return CheckPlan(_counts(found, chosen), rows, (advice,), source, truth, classes, tuple(shown))


def _to_check(
    sets: Sets, run: RunInputs, chosen: Positions, source: Rows, design: dict[str, Any]
) -> pd.DataFrame:
    """Each row's names, groups and label, and how it was chosen."""
    split, label = run.train.take(chosen), str(sets.label)
    columns = dict(split.groups.drop(columns=label, errors="ignore").items())
    if not split.votes or len(split.votes.names) == 1:
        columns[label] = source.column(label).array if not split.votes else _only_votes(split)
    columns.setdefault(sets.truth or label, None)
    return named_rows(split.names, pd.DataFrame(columns | design, index=split.names.index))


def _spellings(sets: Sets, run: RunInputs) -> dict[str, str]:
    """Each class as the table spells it, since answers are renamed and banded again on reading."""
    train, label = sets.rows["train"], str(sets.label)
    values = pd.Series(as_categories(train.column(label)))
    spelled = values.groupby(train.labels(label), observed=True).first()
    return {name: spelled.get(name, name) for name in run.train.classes}


def _only_votes(split: Split) -> pd.Categorical:
    codes = np.full(len(split), -1)
    codes[split.votes.rows] = split.votes.labels
    return pd.Categorical.from_codes(codes, split.classes)


def _counts(found: LabelModel, chosen: Positions) -> pd.DataFrame:
    groups = found.data.groups_beside_classes
    held = groups[found.data.holdout_rows].value_counts().to_numpy()
    added = groups[chosen].value_counts().to_numpy()
    columns = {"group": groups.categories, "holdout_rows": held, "add": added, "wanted": added}
    table = pd.DataFrame(columns).assign(target_share=group_shares(found))
    return table.sort_values("add", ascending=False, kind="stable", ignore_index=True)
