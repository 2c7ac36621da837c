"""The articles, problems and tables that make up the corpora of the benchmarks of selection."""

import json
import zipfile

import pandas as pd

from benchmarks.data.cells import read_table

NEWS_LANGUAGES = "amh eng fra hau ibo lin lug orm pcm run sna som swa tir xho yor"


def masakhanews(*files):
    """Each file lies in a folder that is named for its language."""
    parts = (read_table(file, sep="\t").assign(language=file.parent.name) for file in files)
    return {"all.parquet": pd.concat(parts, ignore_index=True)[["language", "category", "text"]]}


def masc(file):
    """NLTK's copy has a sentence on each line, as `word_TAG word_TAG`."""
    with zipfile.ZipFile(file) as archive:

        def lines(name):
            return filter(str.strip, archive.read(f"masc_tagged/{name}").decode().split("\n"))

        rows = [
            (doc, genre, " ".join(token.rsplit("_", 1)[0] for token in sentence.split()))
            for doc, genre in map(str.split, lines("categories.txt"))
            for sentence in lines(doc)
        ]
    return {"all.parquet": pd.DataFrame(rows, columns=["doc", "genre", "text"])}


def gsm8k(file):
    return pd.DataFrame(map(json.loads, file.read_bytes().splitlines()))[["question", "answer"]]


def compas(file):
    """Two of these names stand twice in ProPublica's header, and both columns of each are kept."""
    rows = read_table(file, header=None)
    rows = rows[1:].set_axis(rows.iloc[0].tolist(), axis=1)
    kept = rows.columns.isin(["race", "decile_score", "priors_count", "two_year_recid"])
    if kept.sum() != 6:
        raise ValueError("it lacks some of the columns of race, scores, priors and recidivism")
    return rows.loc[:, kept].to_csv(index=False, lineterminator="\r\n").encode()
