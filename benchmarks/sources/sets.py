"""Six sets with several sources of labels, and a trusted label for every row."""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from benchmarks.designs.sets import text_features
from holdfair.core.split import Split
from holdfair.io.rows import Rows
from holdfair.io.votes import Votes, read_votes
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import LabelModel
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.model.linear import Linear

GROUPS = {
    "media_bias_llm": "leaning",
    "politeness": "hedge",
    "trec_rules": None,
    "media_bias_crowd": "leaning",
    "xstest_refusal": "prompt_type",
    "movie_crowd": None,
}
SETTLED_ON = list(GROUPS)[:3]


@dataclass
class Set:
    name: str
    frame: pd.DataFrame  # the table, with a column for each source
    table: Split
    truth: np.ndarray
    test: Split

    @property
    def votes(self) -> Votes:
        return self.table.votes

    @cached_property
    def unchecked(self):
        return LabelledData.of(self.table, self.checked(np.arange(0)))

    @cached_property
    def out_of_fold(self):
        return OutOfFold.of(self.unchecked, Linear(), 0)

    @property
    def size(self):
        return len(self.table)

    def checked(self, rows):
        return replace(self.table.take(rows), labels=self.truth[rows], votes=None)

    def label_model(self, rows, sampling=None):
        data = replace(self.unchecked, holdout=replace(self.checked(rows), sampling=sampling))
        return LabelModel(data, self.out_of_fold.take(np.append(np.arange(self.size), rows)))


def frames(name, folder):
    """The table, and the test rows."""
    frame = pd.read_parquet(folder / f"sources/{name}.parquet").sample(frac=1, random_state=0)
    frame = frame.drop(columns=frame.filter(like="by_annotator").columns)  # they made the truth
    is_test = (
        frame["split"] != "train" if "split" in frame else np.arange(len(frame)) < len(frame) // 5
    )
    return frame[~is_test].reset_index(drop=True), frame[is_test][:1500]


def load(name, folder, cache, seed=None):
    """With a `seed`, the test rows are drawn anew, and so are just like the table's."""
    table, test = frames(name, folder)
    frame, size = pd.concat([table, test], ignore_index=True), len(table)
    if not (path := cache / f"{name}.pickle").exists():  # the benchmark's own file
        path.write_bytes(pickle.dumps(text_features(frame["text"])))
    features = pickle.loads(path.read_bytes())
    if seed is not None:
        order = np.random.default_rng([seed, 1]).permutation(len(frame))
        frame, features = frame.iloc[order].reset_index(drop=True), features[order]
    sources = list(frame.filter(regex="^by_"))
    confidence = {
        each.replace("confidence", "by"): each for each in frame.filter(regex="^confidence_")
    }
    votes = read_votes(Rows(name, frame[:size]), sources, None, confidence, ())[1]
    true = pd.Index(votes.classes).get_indexer(Rows(name, frame).labels("clean").astype(str))
    ids, marks = np.arange(len(frame)), pd.util.hash_array(frame["text"].to_numpy(object))
    groups = pd.DataFrame(
        {"group": frame[GROUPS[name]].astype(str) if GROUPS[name] else ["all"] * len(frame)}
    )
    keys = (ids + 1).astype(np.uint64)
    rows = Split(
        features,
        ids,
        marks,
        true,
        votes.classes,
        groups.astype("category"),
        keys=keys,
    )
    table = replace(rows.take(ids[:size]), labels=votes.likeliest(), votes=votes)
    return Set(name, frame[:size], table, true[:size], rows.take(ids[size:]))
