"""What moved each row's score, what a model relies on, and which inputs stand in for a group."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from string import punctuation
from typing import Any

import numpy as np
import pandas as pd

from holdfair.core.progress import progress
from holdfair.core.seeds import probe_rows
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats, Integers
from holdfair.model.columns import Expanding, Text, term_counts
from holdfair.model.linear import Coefficients
from holdfair.model.trees import Forest

BASELINE, OTHERS, _LATER = "(baseline)", "(others)", "(later words)"
_ROWS_AT_ONCE = 1000
_MOST_PROBED_WORDS = 64  # of a text, since the cost grows with their square
_MOST_EXPLAINED, _MOST_ROWS_TIMES_TREES = 300, 30_000  # for a report, which must not slow a fit
_MOST_COMPARED, _MOST_BINS = 5000, 10


@dataclass(frozen=True)
class WeightedSum:
    """A weighted sum of models' logits. Its contributions are the same weighted sum of theirs."""

    parts: list[tuple[float, Forest | Coefficients]]

    @staticmethod
    def inputs_of(columns: Expanding) -> Any:
        return columns

    def logits(self, inputs: Expanding) -> Floats:
        return np.sum([w * each.logits(each.inputs_of(inputs)) for w, each in self.parts], axis=0)

    def contributions(self, columns: Expanding) -> Floats:
        return np.sum([w * each.contributions(columns) for w, each in self.parts], axis=0)


Explainable = Forest | Coefficients | WeightedSum


Part = tuple[str, str | None]  # a column, and any word of it
Parts = tuple[dict[Part, float], float]  # one row's contributions, and its baseline


def explained(rows: Iterable[Parts], top: int | None) -> pd.DataFrame:
    """A line for each of a row's contributions, the largest first."""
    lines = []
    for row, (found, baseline) in enumerate(rows):
        ranked = sorted(found.items(), key=lambda item: -abs(item[1]))
        if top is not None:
            ranked[top:] = [((OTHERS, None), sum(value for _, value in ranked[top:]))]
        lines += [(row, *key, value) for key, value in [*ranked, ((BASELINE, None), baseline)]]
    return pd.DataFrame(lines, columns=["row", "column", "word", "contribution"])


def own_parts(model: Explainable, inputs: Expanding, classes: Integers) -> Iterator[Parts]:
    """Each row's exact contributions to the score of its class, from the model itself."""
    for start in range(0, len(inputs), _ROWS_AT_ONCE):
        some, toward = inputs.take(part := slice(start, start + _ROWS_AT_ONCE)), classes[part]
        names = [(column.name, None) for column in some.columns]
        words = _words(model, some, toward) if isinstance(model, Coefficients) else iter(())
        for *values, baseline in _toward(model.contributions(some), toward).tolist():
            found: dict[Part, float] = dict(zip(names, values, strict=True))
            if of_words := next(words, None):
                del found[next(iter(of_words))[0], None]
                found |= of_words
            yield found, baseline


def probed_parts(
    logits_of: Callable[[Expanding], Floats], inputs: Expanding, classes: Integers
) -> Iterator[Parts]:
    """For any model of text: how far each word moves the score, as the text is built up.

    It is built from the front and from the back, and the two moves are averaged. That estimates
    Shapley values from two orders, in each of which the moves add up exactly.
    """
    place = next(i for i, column in enumerate(inputs.columns) if isinstance(column, Text))
    name = inputs.columns[place].name
    with progress("Explaining", len(inputs), "row") as bar:
        for row, text in enumerate(inputs.values[place]):
            words, later = np.split(np.array(text.split(), object), [_MOST_PROBED_WORDS])
            cuts = range(len(words) + 1)
            texts = [" ".join(part) for cut in cuts for part in (words[:cut], words[cut:])] + [text]
            probes = inputs.take(np.full(len(texts), row))
            probes.values[place] = np.array(texts, object)
            scores = _toward(logits_of(probes), classes[row])
            moves = (np.diff(scores[:-1:2]) - np.diff(scores[1::2])) / 2
            found = _by_word(name, words, moves)
            if len(later):
                found[name, _LATER] = scores[-1] - scores[1]
            yield found or {(name, None): 0.0}, scores[-1] - sum(found.values())
            bar.update()


def side_by_side(lines: pd.DataFrame) -> pd.DataFrame:
    """Pivot the explanation lines to one line per row, with a pair of columns for each reason."""
    is_rest = lines.groupby("row").cumcount(ascending=False) < 2  # the others, and the baseline
    named, rest = lines[~is_rest], lines[is_rest].groupby("row")
    words = (": " + named["word"].astype("string")).fillna("")
    named = named.assign(reason=named["column"] + words).set_index("row")
    columns = {"explained_class": rest["class"].first()}
    for place, each in named.groupby(named.groupby("row").cumcount() + 1):
        columns |= {f"{name}_{place}": each[name] for name in ("reason", "contribution")}
    return pd.DataFrame(columns | {"rest_of_score": rest["contribution"].sum()})


def _toward(by_class: Floats, classes: Any) -> Floats:
    """The score of each row's class, less the other classes' mean. For two, it is the log-odds."""
    count = by_class.shape[-1]
    contrasts = (count * np.eye(count)[classes] - 1) / (count - 1)
    return np.einsum("...ik,...k->...i", by_class, contrasts)


def _words(
    model: Coefficients, inputs: Expanding, classes: Integers
) -> Iterator[dict[Part, float]]:
    """Each word's contribution: that of its own n-grams, plus half of each word pair's it is in."""
    name = next((column.name for column in inputs.columns if isinstance(column, Text)), "")
    for text, toward in zip(() if inputs.texts is None else inputs.texts, classes, strict=False):
        words = text.lower().split()
        counts = term_counts(np.array([text, *words, *map(" ".join, pairwise(words))], object))
        scores = _toward(model.shares_of_first(counts), toward)
        alone, together = scores[1 : len(words) + 1], scores[len(words) + 1 :]
        halves = np.pad(together - alone[:-1] - alone[1:], 1) / 2
        yield _by_word(name, words, alone + halves[:-1] + halves[1:])


def _by_word(column: str, words: Iterable[str], moves: Floats) -> dict[Part, float]:
    found = defaultdict[Part, float](float)
    for word, move in zip(words, moves, strict=True):
        found[column, (word.strip(punctuation) or word).lower()] += move
    return found


def reliance(model: Any, rows: Split, attributes: tuple[str, ...]) -> pd.DataFrame:
    """Each input's share of the total contribution, and the attribute most associated with it."""
    if not isinstance(model, Explainable) or rows.columns is None:
        return pd.DataFrame()
    parts = [each for _, each in model.parts] if isinstance(model, WeightedSum) else [model]
    trees = sum(each.booster.num_trees() for each in parts if isinstance(each, Forest)) or 1
    most = int(np.clip(_MOST_ROWS_TIMES_TREES // trees, 30, _MOST_EXPLAINED))
    moves = model.contributions(rows.columns.take(rows.ids[probe_rows(len(rows), 0, most)]))[:, :-1]
    moves = moves - moves.mean(axis=0)  # what all rows get alike is part of the baseline
    sizes = np.abs(moves - moves.mean(axis=2, keepdims=True)).mean(axis=(0, 2))
    sample = rows.take(probe_rows(len(rows), 0, _MOST_COMPARED))
    inputs, lines = rows.columns.take(sample.ids), []
    for column, values, size in zip(inputs.columns, inputs.values, sizes, strict=True):
        names = () if isinstance(column, Text) else attributes
        ties = [(_association(values, sample.groups[name].array), name) for name in names]
        lines.append((column.name, size / (sizes.sum() or 1), *max(ties, default=(0.0, ""))))
    found = pd.DataFrame(lines, columns=["column", "share", "association", "attribute"])
    return found.round(4).sort_values("share", ascending=False, kind="stable")


def _association(values: Any, groups: pd.Categorical) -> float:
    """Cramér's V, less what chance gives (Bergsma, 2013). Numbers are cut into tenths."""
    if not isinstance(values, pd.Categorical):
        values = pd.Series(values).rank(method="min") * _MOST_BINS // (len(values) + 1)
    first, second = (pd.factorize(each, use_na_sentinel=False)[0] for each in (values, groups))
    cells, counts = np.unique(first * len(second) + second, return_counts=True)
    margins = np.bincount(first)[cells // len(second)] * np.bincount(second)[cells % len(second)]
    free, rows = np.array([first.max(), second.max()]), max(len(first) - 1, 1)
    excess = np.sum(counts**2 / margins) - 1 - free.prod() / rows
    most = np.min(free - free**2 / rows)
    return float(np.sqrt(np.clip(excess / most, 0, 1))) if most > 0 else 0.0
