"""Corpora of passages with planted junk, their skewed holdouts, and held-out text."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.selection.junk import SEEN, UNSEEN, near_copy

PASSAGE = 600  # characters
MOST_ROWS = 10_000
HOLDOUTS = {
    "masakhanews": {"eng": 240, "fra": 30, "hau": 30},
    "masc": {"newspaper": 30, "non-fiction": 30, "govt-docs": 30, "essays": 30, "fiction": 5},
}
# Each group's documents are laid end to end and cut here, so only one can straddle a cut.
_PARTS = {"development": 0.10, "holdout": 0.22, "corpus": 0.88, "final": 1.0}


def _cut(text):
    passage = ""
    for word in text.split():
        passage += f" {word}"
        if len(passage) > PASSAGE:
            yield passage[1:]
            passage = ""
    if len(passage) > PASSAGE / 3:
        yield passage[1:]


@cache
def passages(name):
    table = pd.read_parquet(Path(os.environ["HOLDFAIR_DATA"], name, "all.parquet"))
    if name == "masc":
        table = table.groupby(["genre", "doc"])["text"].agg(" ".join).reset_index()
    table = table.rename(columns={"genre": "group", "language": "group"})
    table = table.drop_duplicates("text").sample(frac=1, random_state=0)
    table = table.assign(text=[list(_cut(text)) for text in table["text"]])
    table = table.explode("text", ignore_index=True).dropna(subset="text")
    by_group = table.groupby("group")["text"]
    place = by_group.cumcount() / by_group.transform("size")
    return table.assign(part=np.array(list(_PARTS))[np.searchsorted([*_PARTS.values()], place)])


def part(name, which):
    table = passages(name)
    return table.loc[table["part"] == which, ["text", "group"]]


def held_out(name, final, rows=60):
    table = part(name, "final" if final else "development").sample(frac=1, random_state=0)
    return table.groupby("group").head(rows)


def planted(name, seed, junk_share, final):
    """A corpus, whose column `kind` is empty for a good row, and its holdout."""
    rng = np.random.default_rng(seed)
    corpus = part(name, "corpus").sample(frac=1, random_state=seed)[:MOST_ROWS]
    kinds = SEEN + UNSEEN if final else SEEN
    texts, names = corpus["text"].tolist(), [""] * len(corpus)
    for rows in corpus.groupby("group").indices.values():
        for turn, row in enumerate(rows[: round(junk_share * len(rows))], rng.integers(len(kinds))):
            kind = kinds[turn % len(kinds)]
            source = rows[-1 - turn % 2] if kind is near_copy else row
            texts[row], names[row] = kind(texts[source], rng), kind.__name__
    corpus = corpus.assign(text=texts, kind=names).sample(frac=1, random_state=seed)
    trusted = part(name, "holdout").sample(frac=1, random_state=seed)
    wanted = trusted["group"].map(HOLDOUTS[name])
    holdout = trusted[trusted.groupby("group").cumcount() < wanted].sort_index()
    return corpus.reset_index(drop=True), holdout.reset_index(drop=True)
