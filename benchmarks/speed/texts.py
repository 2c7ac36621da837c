"""`fit` on text against cleanlab, as whole commands. Run nothing else meanwhile.

python -m benchmarks.speed.texts DATA
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.tables import publish

CHECKS, TEXTS = 300, (8000, 30_000)
FLAGS = "--label=y", "--truth=truth", "--drawn=random", "--text=text"
CLEANLAB = """
import sys, pandas as pd
from cleanlab.classification import CleanLearning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union
train, test = map(pd.read_parquet, sys.argv[1:3])
kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 5)}
terms = make_union(*(TfidfVectorizer(sublinear_tf=True, **kind) for kind in kinds))
model = CleanLearning(LogisticRegression(), seed=0)
model.fit(terms.fit_transform(train.text), pd.factorize(train.y, sort=True)[0])
model.predict(terms.transform(test.text))
"""


def write_tables(data, folder):
    rng = np.random.default_rng(0)
    news = pd.read_parquet(data / "noisyag/train.parquet").sample(frac=1, random_state=0)
    # There are 10,000 items. The others end in the second half of another of their class.
    words = pd.concat([news] * 2, ignore_index=True).assign(text=lambda rows: rows.text.str.split())
    others = words.groupby("clean")["text"].transform(lambda each: rng.permutation(each.values))
    pairs = zip(words["text"], others, strict=True)
    spliced = [" ".join(own[: len(own) // 2] + other[len(other) // 2 :]) for own, other in pairs]
    news = pd.concat([news, words.assign(text=spliced)], ignore_index=True)
    for size in TEXTS:
        rows = news[:size].rename(columns={"noisy": "y"})
        rows[["text", "y"]].assign(truth=rows["clean"][:CHECKS]).to_parquet(
            folder / f"{size}.parquet"
        )
    news = pd.read_parquet(data / "noisyag/test.parquet")[:2000]
    news[["text", "clean"]].rename(columns={"clean": "truth"}).to_parquet(folder / "test.parquet")


def timed(data, folder):
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_tables, data, folder).result()
    for size in TEXTS:
        train, test = folder / f"{size}.parquet", folder / "test.parquet"
        files = f"--train={train}", f"--test={test}", f"--out={folder / str(size)}"
        yield f"`fit`, {size:,} texts", *run(*HOLDFAIR, "fit", *FLAGS, *files)
        yield f"cleanlab, {size:,} texts", *run("-c", CLEANLAB, train, test)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        found = list(timed(Path(sys.argv[1]), Path(scratch)))
    frame = pd.DataFrame(found, columns=["command", "seconds", "peak GB"])
    publish("text-speed", frame.round({"seconds": 1, "peak GB": 2}))
