"""Sets whose training rows have the label that they were given, `noisy`, and a true one."""

import json

import numpy as np
import pandas as pd

from benchmarks.data.cells import read_table, require_same_rows

LANGUAGES = "hausa", "kinyarwanda", "morrocan_arabic", "portuguese", "twi", "xithonga"
_VOTES = ["label_1", "label_2", "label_3"]


def noisyag(train, test):
    def rows(file):
        table = read_table(file).astype({"gt": "int64", "label": "int64"})
        return table.rename(columns={"gt": "clean", "label": "noisy"})[["text", "clean", "noisy"]]

    return {"train.parquet": rows(train), "test.parquet": rows(test).drop(columns="noisy")}


def trec(train, dev, test):
    """`major` is the rules' vote, or -1 where none fired."""

    def rows(file):
        table = pd.DataFrame(json.loads(file.read_bytes()))[["text", "label", "major"]]
        return table.rename(columns={"label": "clean", "major": "noisy"})

    return {"train.parquet": rows(train), "dev.parquet": rows(dev), "test.parquet": rows(test)}


def hausa(train, by_keywords, dev, test):
    def rows(file):
        table = read_table(file, sep="\t")[["news_title", "label"]]
        return table.rename(columns={"news_title": "text", "label": "clean"})

    true, given = rows(train), rows(by_keywords)
    require_same_rows(true["text"], given["text"])
    return {
        "train.parquet": true.assign(noisy=given["clean"]),
        "dev.parquet": rows(dev),
        "test.parquet": rows(test),
    }


def afrisenti(*files):
    return {"all.parquet": pd.concat(map(_posts, LANGUAGES, files), ignore_index=True)}


def _posts(language, file):
    """The posts that three annotators each called positive, negative or neutral, and two alike."""
    rows = read_table(file)
    rows[_VOTES] = rows[_VOTES].map(str.lower)
    rows = rows[rows[_VOTES].isin(["positive", "negative", "neutral"]).all(axis=1)]
    rows = rows.drop_duplicates("text")
    votes = rows[_VOTES].to_numpy()
    annotator = np.random.default_rng(0).integers(3, size=len(rows))
    rows = rows.assign(
        language=language,
        clean=np.sort(votes)[:, 1],  # two equal votes always take the middle place
        noisy=votes[np.arange(len(rows)), annotator],
    )
    has_majority = rows[_VOTES].nunique(axis=1) < 3
    return rows.loc[has_majority, ["text", "language", "clean", "noisy", *_VOTES]]
