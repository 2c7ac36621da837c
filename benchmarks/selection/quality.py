"""What each way of selecting keeps, and how well a language model learns from it.

python -m benchmarks.selection.quality OUT                  the published tables
python -m benchmarks.selection.quality OUT --development    other seeds and held-out text

It needs HOLDFAIR_DATA. Results that OUT holds already are kept.
"""

import json
import sys
from itertools import product
from pathlib import Path

import numpy as np

import holdfair as hf
from benchmarks.selection.corpora import held_out, planted
from benchmarks.selection.judge import bits_a_byte
from benchmarks.selection.tables import publish_tables
from holdfair.core.files import write_json

TRAINING_BYTES = {"masakhanews": 1_000_000, "masc": 700_000}
METHODS = {
    "DSIR": {"scorer": "dsir", "repair": "none"},
    "loss difference": {"repair": "none"},
    "repaired": {"group": "group"},
    "repaired, no labels": {},
}
ARMS = {
    0.25: ["random", "junk-free", *METHODS],
    0.0: ["random", "repaired", "repaired, no labels"],
    0.7: ["random", "repaired, no labels"],
}
JUDGED = 0.25, 0.0


def chosen(arm, corpus, holdout, rows, seed):
    if arm in METHODS:
        corpus = corpus[["text", "group"]]
        return hf.select_text(corpus, holdout, keep_rows=rows, seed=seed, **METHODS[arm]).kept
    pool = corpus if arm == "random" else corpus[corpus["kind"] == ""]
    return np.random.default_rng([seed, len(arm)]).choice(pool.index, rows, replace=False)


def measure(name, seed, junk, arm, final):
    corpus, holdout = planted(name, seed, junk, final)
    rows = len(corpus) // (2 if junk in JUDGED else 4)
    is_kept = corpus.index.to_series().isin(chosen(arm, corpus, holdout, rows, seed))
    is_good = corpus["kind"] == ""
    result = {"corpus": name, "seed": seed, "junk": junk, "arm": arm}
    result["junk_kept"] = 1 - is_good[is_kept].mean()
    result["kinds"] = is_kept[~is_good].groupby(corpus["kind"]).mean().to_dict()
    result["good"] = is_kept[is_good].groupby(corpus["group"]).mean().to_dict()
    result["shares"] = corpus["group"].value_counts(normalize=True).to_dict()
    if junk in JUDGED:
        texts = corpus["text"][is_kept]
        result["bits"] = bits_a_byte(texts, held_out(name, final), TRAINING_BYTES[name], seed)
    return result


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    final, results = "--development" not in sys.argv, []
    seeds = (1, 2, 3) if final else (100, 101)
    cases = [(junk, arm) for junk, arms in ARMS.items() for arm in arms]
    for (junk, arm), name, seed in product(cases, TRAINING_BYTES, seeds):
        if not (path := Path(sys.argv[1], f"{name} {seed} {junk} {arm}.json")).exists():
            write_json(path, measure(name, seed, junk, arm, final))
        results.append(json.loads(path.read_text()))
    publish_tables(results)
