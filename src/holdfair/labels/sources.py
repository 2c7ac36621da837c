"""How good each source of labels is, and which rows' labels can be accepted unchecked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.errors import HoldfairError
from holdfair.core.seeds import probe_rows
from holdfair.io.votes import Votes
from holdfair.labels.consensus import Consensus
from holdfair.labels.label_model import LabelModel
from holdfair.labels.rates import LabelRates, commonest_mistakes
from holdfair.metrics.counts import Counts, Grouping, Mask
from holdfair.metrics.estimates import ALPHA, Estimate, Integers
from holdfair.metrics.survey import Survey

_MOST_VOTES, _MOST_CELLS = 400_000, 20_000  # caps on sampled votes, and on breakdown cells
_CUTS, _RISK = 20, 0.1  # cut-offs tried; the chance that any group exceeds the stated error


@dataclass(frozen=True)
class Source:
    """One source of labels. It labelled the share `coverage` of the rows, with this `accuracy`.

    `by_class` is its accuracy on each true class's rows, `by_group` on each group's, and
    `by_confidence` in bands from its least sure labels to its surest. `fails` names a group where
    it does worse than elsewhere beyond chance, and `repeats` an earlier source that nearly always
    agrees with it. One that is constant, or no better than chance, `adds_nothing`.
    """

    source: str
    coverage: float
    accuracy: Estimate
    by_class: dict[str, Estimate]
    by_group: dict[str, Estimate]
    by_confidence: list[Estimate]
    commonest_mistake: dict[str, str] | None
    fails: str | None
    repeats: str | None
    adds_nothing: bool


def sources_of(found: LabelModel, name: str) -> Iterator[Source]:
    """Measure each label source. If there is only a plain label column, `name` names it."""
    data, size = found.data, len(found.data.train)
    classes, labels = data.train.classes, data.labels[data.train_rows].astype(np.int16)
    one = size, (name,), classes, np.arange(size, dtype=np.int32), np.zeros(size, np.int32), labels
    consensus = data.consensus or Consensus(Votes(*one))
    votes, count = consensus.votes, len(consensus.votes.names)
    entries, survey = _of_votes(found, votes)
    rows = votes.rows[entries]
    sources = votes.sources[entries].astype(np.int64)
    said = votes.labels[entries].astype(np.int64)
    groups = data.groups_beside_classes
    people = None if data.train.entities is None else data.families[rows]

    def accuracy(
        parts: Integers,
        size: int,
        of: Any = said,
        among: tuple[Any, Any] = (1, 1),
        of_new_rows: bool = False,
    ) -> Counts:
        """Accuracy counts for each source and part. They are empty if no sample was checked."""
        grouping = Grouping(sources * size + parts, count * size, people)
        if not survey:
            return Counts.independent(*np.zeros((2, grouping.size)))
        hits = among[0] * (said == of), 0
        return replace(survey, of_new_rows=of_new_rows).counts(grouping, of, hits, among)

    overall = accuracy(0 * sources, 1).estimates()
    names = groups.categories
    bands = consensus.bands[entries]
    names = names if 1 < len(names) <= _MOST_CELLS / count else names[:0]
    cells = groups.codes[rows] if len(names) else 0 * sources, max(len(names), 1)
    # Compare groups as samples of a population, since even a census has chance differences.
    by_group = accuracy(*cells)
    compared = accuracy(*cells, of_new_rows=True) if len(names) else by_group
    told = classes if count * len(classes) <= _MOST_CELLS else ()
    by_class = {c: accuracy(0 * sources, 1, i, (1, 0)).estimates() for i, c in enumerate(told)}
    width = int(bands.max(initial=-1)) + 1
    by_band = accuracy(bands.clip(0), max(width, 1), among=(bands >= 0,) * 2)
    mistakes = commonest_mistakes(found.soft_labels()[rows], said, sources)
    for source, covered in enumerate(np.bincount(votes.sources, minlength=count) / size):
        ours = slice(source * len(names), (source + 1) * len(names))
        sure = by_band[source * width : (source + 1) * width]
        given, true = mistakes.get(source, (0, 0))
        mistake = {"label": classes[given], "suggested": classes[true]}
        first = consensus.repeats[source]
        yield Source(
            votes.names[source],
            float(covered),
            overall[source],
            {label: each[source] for label, each in by_class.items()},
            dict(zip(names, by_group[ours].estimates(), strict=True)),
            sure[sure.rows > 0].estimates(),
            mistake if overall[source].high < 1 else None,
            _failed(compared[ours], names, count),
            votes.names[first] if first != source else None,
            bool(consensus.weights[source] == 0),
        )


def accepted(found: LabelModel, error: float) -> tuple[Mask, dict[str, Any]]:
    """Each group's surest rows, as many as keep the share of wrong suggestions under `error`.

    That share's upper bound decides, so it holds although the cut is chosen on the same checks.
    """
    if not 0 < error < 1:
        raise HoldfairError(f"max_error is {error:g}. Give a share, such as 0.05.")
    data, survey = found.data, found.survey()
    if not survey or survey.population:
        raise HoldfairError(
            "Accepting rows at a stated error needs a sample of them to have been checked. Check "
            "the rows that `holdfair plan --recheck` chooses."
        )
    rates = LabelRates(found, data.groups_beside_classes)
    suggested = found.probabilities.argmax(axis=1)
    grouping, sure = rates.grouping, pd.Series(found.probabilities.max(axis=1))
    ranks = sure.groupby(grouping.codes).rank(ascending=False, method="max", pct=True).to_numpy()
    is_checked, cuts = data.is_rechecked, np.zeros(grouping.size)
    is_wrong = is_checked & (found.soft_labels().argmax(axis=1) != suggested)
    alpha = 2 * min(ALPHA, _RISK / np.count_nonzero(grouping.rows))  # only the upper end counts
    for cut in np.arange(1, _CUTS + 1) / _CUTS:
        within = ranks <= cut
        high = survey.counts(grouping, suggested, (0, within), (within, within)).interval(alpha)[1]
        # The bound applies to the unchecked rows, so subtract the mistakes that checks found.
        hidden = high * grouping.total(within) - grouping.total(within & is_wrong)
        cuts[hidden <= error * grouping.total(within & ~is_checked)] = cut
    is_accepted = (ranks <= cuts[grouping.codes]) & ~is_checked
    taken, left = grouping.total(is_accepted), grouping.total(~is_accepted & ~is_checked)
    groups = [
        {"group": name, "accepted": int(taken[group]), "to_check": int(left[group])}
        for group, name in enumerate(rates.groups.categories)
        if grouping.rows[group]
    ]
    return is_accepted | is_checked, {"max_error": error, "groups": groups}


def _of_votes(found: LabelModel, votes: Votes) -> tuple[Integers, Survey | None]:
    """A sample of the votes, with all those of checked rows, and a survey whose units they are."""
    survey, most = found.survey(), votes.size * _MOST_VOTES // len(votes.rows)
    rows = probe_rows(votes.size, 0, most)
    if not survey or survey.population:
        return votes.entries(rows)[0], None
    rows = np.union1d(rows, survey.rows)
    entries = votes.entries(rows)[0]
    checks = pd.Index(survey.rows).get_indexer(votes.rows[entries])
    places = np.flatnonzero(checks >= 0)
    part = (len(rows) - len(survey.rows)) / max(votes.size - len(survey.rows), 1)
    return entries, replace(
        survey,
        rows=places,
        classes=survey.classes[checks[places]],
        weights=1 + (survey.weights[checks[places]] - 1) * part,
        probabilities=found.probabilities[votes.rows[entries]],
    )


def _failed(counts: Counts, names: pd.Index, sources: int) -> str | None:
    if not counts.rows.any():
        return None
    behind = np.nan_to_num(counts.rest.minus(counts, ALPHA / (len(names) * sources))[1], nan=-1)
    return names[behind.argmax()] if behind.max() > 0 else None
