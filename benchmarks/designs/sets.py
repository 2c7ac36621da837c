"""The benchmark's tables. Each is small enough to be fitted thousands of times on one core.

A set has a table with given labels, a pool from which separate holdouts are drawn, and test rows.
Every row also has a made-up site, period and person, for the designs that need them.
"""

import pickle
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from holdfair.core.split import Split
from holdfair.labels.data import LabelledData
from holdfair.labels.out_of_fold import OutOfFold, out_of_fold
from holdfair.model.linear import Linear
from holdfair.model.trees import Trees

ADULT = (
    "age workclass fnlwgt education years marital occupation relationship race sex gain loss "
    "hours country y"
)
TABLE_ROWS, POOL_ROWS, SITES = 10_000, 8000, 12
TEXTS = {"trec": 150, "afrisenti": 300, "hausa": 100, "noisyag": 200}  # with their checks
IMAGES = {"cifar-coarse": 500}
TABLES = ["adult", "bank-blind", "bank", "adult-blind"]
EVERY_SET = [*TEXTS, *IMAGES, *TABLES]
SETTLED_ON = ["trec", "afrisenti", "cifar-coarse", "adult", "bank-blind"]


@dataclass
class Set:
    name: str
    rows: Split  # the table, the pool and the test rows, with their true labels
    given: np.ndarray  # the table's labels
    pool: np.ndarray
    test: np.ndarray
    learner: object
    checks: int
    sites: np.ndarray
    wronged: str | None = None

    @property
    def size(self):
        return len(self.given)

    @cached_property
    def table(self):
        return replace(self.rows.take(np.arange(self.size)), labels=self.given)

    @cached_property
    def out_of_fold(self):
        """Once for the table and the whole pool, since no check has a part in it."""
        data = LabelledData(self.table, self.rows.take(self.pool))
        return OutOfFold.from_scores(data, out_of_fold(data, self.learner, 0), 0)

    @cached_property
    def plain(self):
        return self.predictions(self.learner.fit(self.table))

    @cached_property
    def on_true_labels(self):
        return self.predictions(self.learner.fit(self.rows.take(np.arange(self.size))))

    def predictions(self, model):
        return model.log_probabilities(self.rows.take(self.test))

    def figures(self, scores):
        true, guesses = self.rows.labels[self.test], scores.argmax(axis=1)
        found = {
            "accuracy": np.mean(guesses == true),
            "loss": -scores[range(len(true)), true].mean(),
        }
        if self.wronged:
            ours = (self.rows.groups["group"] == self.wronged).to_numpy()[self.test]
            found |= {
                "tpr": guesses[ours & (true == 1)].mean(),
                "fpr": guesses[ours & (true == 0)].mean(),
            }
        return found


def kinds_of_labels(name):
    if name not in TABLES:
        return ["noisy", "clean"]
    return ["missed", "invented", "clean", *["even"] * (name in ("adult", "bank"))]


def load(name, labels, folder, cache, seed=None):
    """With a `seed`, the rows are dealt anew, so that no draw shares plain training's luck."""
    if not (path := cache / f"{name}.pickle").exists():  # the benchmark's own file
        read = (
            _table
            if name in (*TABLES, "readmission", "adult-minority")
            else _images
            if name in IMAGES
            else _texts
        )
        path.write_bytes(pickle.dumps(read(name, folder)))
    inputs, frame, size, pooled = pickle.loads(path.read_bytes())
    if seed is not None:
        order = np.arange(len(frame))
        usable = order[frame.get("noisy", frame["clean"]).isin(frame["clean"])]
        order[usable] = np.random.default_rng([seed, 1]).permutation(usable)
        inputs, frame = inputs.take(order, axis=0), frame.iloc[order].reset_index(drop=True)
    true, classes = pd.factorize(frame["clean"], sort=True)
    given, wronged = (
        true[:size].copy(),
        {"adult": "Female", "bank": "single", "readmission": "AfricanAmerican"}.get(
            name.split("-")[0]
        ),
    )
    wronged = "minority" if name == "adult-minority" else wronged
    chance, ours = (
        np.random.default_rng(0).random(size),
        (frame["group"] == wronged).to_numpy()[:size],
    )
    if labels == "noisy":
        given = classes.get_indexer(frame["noisy"][:size])
    elif labels == "even":
        given ^= chance < 0.1
    elif labels != "clean":
        was, share = (1, 0.5) if labels == "missed" else (0, 0.2)
        given[ours & (given == was) & (chance < share)] = 1 - was
    ids = np.arange(len(frame))
    groups = frame[["group"]].astype("category").reset_index(drop=True)
    marks = (ids + 1).astype(np.uint64)
    rows = Split(
        inputs, ids, pd.util.hash_array(marks), true, tuple(map(str, classes)), groups, keys=marks
    )
    learner = Linear() if name in (*TEXTS, *IMAGES) else Trees()
    checks = (TEXTS | IMAGES).get(name, 600)
    pool, test = ids[size : size + pooled], ids[size + pooled :]
    return Set(name, rows, given, pool, test, learner, checks, frame["site"].to_numpy(), wronged)


def text_features(texts, width=256):
    """TF-IDF of words and of runs of letters, reduced so that a fit takes a tenth of a second."""
    from scipy import sparse

    kinds = {"ngram_range": (1, 2)}, {"analyzer": "char_wb", "ngram_range": (2, 4)}
    parts = [
        TfidfVectorizer(min_df=3, sublinear_tf=True, dtype=np.float32, **k).fit_transform(texts)
        for k in kinds
    ]
    return TruncatedSVD(width, n_iter=2, random_state=0).fit_transform(sparse.hstack(parts, "csr"))


def _texts(name, folder):
    paths = sorted((folder / name).glob("*.parquet"), key=lambda path: path.stem != "train")
    frames = [pd.read_parquet(path).sample(frac=1, random_state=0) for path in paths]
    frame = pd.concat(frames).drop_duplicates("text")[:14_000].reset_index(drop=True)
    size = min(6000, int(0.6 * len(frames[0])))
    frame["group"] = frame.get("language", "all")
    inputs = text_features(frame["text"])
    return inputs, _with_sites(frame, inputs), size, (len(frame) - size) // 2


def _images(name, folder):
    from holdfair.core.settings import DEFAULT_ENCODER, Settings
    from holdfair.io.reading import as_rows
    from holdfair.model.encoding import Encoding
    from holdfair.model.model import as_encoded

    some = np.sort(np.random.default_rng(0).permutation(50_000)[:11_000])
    rows = as_rows(folder / "cifar100", "train").take(some)
    split = Encoding.fit(rows, None, (), Settings(encoder=DEFAULT_ENCODER)).apply(rows)
    order = np.random.default_rng(0).permutation(len(some))
    inputs = np.asarray(as_encoded(split, DEFAULT_ENCODER).inputs())[order]
    inputs = TruncatedSVD(128, random_state=0).fit_transform(inputs - inputs.mean(axis=0))
    labels = pd.read_parquet(folder / "cifar100n/labels.parquet").iloc[some[order]]
    frame = labels.rename(columns={"clean_coarse": "clean", "noisy_coarse": "noisy"}).assign(
        group="all"
    )
    return inputs, _with_sites(frame.reset_index(drop=True), inputs), 5000, 3000


def _table(name, folder):
    if name.startswith("adult"):
        files = [(folder / "adult/adult.data", 0), (folder / "adult/adult.test", 1)]
        read = {"names": ADULT.split(), "skipinitialspace": True}
        frame, group = pd.concat([pd.read_csv(p, skiprows=n, **read) for p, n in files]), "sex"
        if name == "adult-minority":  # a tenth of the rows
            frame["sex"] = np.where(frame["race"] == "Black", "minority", "majority")
    elif name == "readmission":
        frame = pd.read_parquet(folder / "more/readmission.parquet").drop_duplicates("patient_nbr")
        frame = frame[frame["race"].isin(["AfricanAmerican", "Caucasian"])].rename(
            columns={"payer_code": "job"}
        )
        frame, group = frame.assign(y=(frame["readmitted"] == "<30").astype(str)), "race"
        frame = frame.drop(columns=["readmitted", "encounter_id", "patient_nbr"])
    else:
        frame, group = pd.read_csv(folder / "bank/bank-full.csv", sep=";"), "marital"
    frame = frame.sample(frac=1, random_state=0)[: TABLE_ROWS + POOL_ROWS + 12_000].reset_index(
        drop=True
    )
    inputs = frame.drop(columns=["y", group] if name.endswith("blind") else "y")
    kinds = {c: "float32" if inputs[c].dtype.kind == "i" else "category" for c in inputs}
    sites = pd.factorize(frame["occupation" if group == "sex" else "job"])[0]
    known = pd.DataFrame(
        {"clean": frame["y"].str.rstrip("."), "group": frame[group], "site": sites}
    )
    return inputs.astype(kinds), known, TABLE_ROWS, POOL_ROWS * (name != "readmission")


def _with_sites(frame, inputs):
    return frame.assign(site=MiniBatchKMeans(SITES, random_state=0).fit_predict(inputs[:, :30]))
