"""DSIR's weights against the data-selection package's, and how far a holdout's topic steers.

python -m benchmarks.selection.scorers    it needs HOLDFAIR_DATA
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.stats import spearmanr

import holdfair as hf
from benchmarks.selection.corpora import HOLDOUTS, passages, planted
from benchmarks.tables import publish
from holdfair.corpus.scorers.dsir import fit_dsir
from holdfair.corpus.texts import Texts

ROWS = 3000


def agreement(name):
    from data_selection import HashedNgramDSIR

    corpus, holdout = (table[:ROWS] for table in planted(name, 1, 0.25, final=True))
    with TemporaryDirectory() as scratch:
        paths = [str(Path(scratch, f"{role}.jsonl")) for role in ("corpus", "holdout")]
        for table, path in zip((corpus, holdout), paths, strict=True):
            table.to_json(path, orient="records", lines=True)
        package = HashedNgramDSIR(paths[:1], paths[1:], cache_dir=scratch, num_proc=1)
        package.fit_importance_estimator()
        package.compute_importance_weights()
        theirs = np.load(Path(scratch, "log_importance_weights/0.npy"))
    texts, trusted = (Texts.of(table["text"]) for table in (corpus, holdout))
    fits = {"all rows": texts, "a fifth of them": texts.take(np.arange(ROWS // 5))}
    return {
        fit: f"{spearmanr(fit_dsir(trusted, sample).scores(texts), theirs).statistic:.4f}"
        for fit, sample in fits.items()
    }


def steering(**options):
    """A holdout of English sport. A seventh of some English and Hausa passages is kept."""
    table = passages("masakhanews").query("group in ['eng', 'hau']")
    table = table.assign(sport=table["category"] == "sports")
    corpus = table.query("part == 'corpus'").sample(4000, random_state=1)
    holdout = table.query("part in ['holdout', 'final'] and group == 'eng' and sport")[:150]
    if options:
        kept = hf.select_text(corpus[["text"]], holdout[["text"]], keep=1 / 7, seed=1, **options)
        corpus = corpus.iloc[kept.kept]
    sport = corpus.groupby("group")["sport"].mean().map("{:.0%}".format)
    hausa = f"{(corpus['group'] == 'hau').mean():.0%}"
    return {"Hausa": hausa, "sport, of English": sport["eng"], "sport, of Hausa": sport.get("hau")}


os.environ["TQDM_DISABLE"] = "1"
print("Rank correlation, by what DSIR is fitted on:", {name: agreement(name) for name in HOLDOUTS})
ways = {
    "the corpus": {},
    "loss difference": {"repair": "none"},
    "repaired": {"scorer": "ngram"},
    "repaired, DSIR": {"scorer": "dsir"},
}
shares = pd.DataFrame({name: steering(**options) for name, options in ways.items()})
publish("selection-steering", shares.reset_index(names="share"))
