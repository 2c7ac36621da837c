import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from holdfair.core.split import Split
from holdfair.model.columns import term_counts
from holdfair.model.linear import Linear, Scaling


def test_it_is_scikit_learns_regression_on_scaled_rows():
    rng, ids = np.random.default_rng(0), np.arange(300)
    inputs, weights = np.float32(7 + 5 * rng.normal(size=(300, 4))), rng.uniform(0.2, 1.8, 300)
    labels = (inputs[:, :3] + 4 * rng.normal(size=(300, 3))).argmax(axis=1)
    rows = Split(inputs, ids, ids.astype("u8"), labels, tuple("abc"), pd.DataFrame(index=ids))
    ours = Linear(penalty=0.5).fit(rows, weights=weights).log_probabilities(rows)
    scaled = (inputs - inputs.mean(axis=0)) / np.sqrt(inputs.var(axis=0).sum())
    theirs = LogisticRegression(C=2, tol=1e-8).fit(scaled, labels, weights / weights.mean())
    np.testing.assert_allclose(np.exp(ours), theirs.predict_proba(scaled), atol=2e-3)


def test_a_penalty_that_a_sample_chose_is_fitted_on_every_row(monkeypatch):
    monkeypatch.setattr("holdfair.model.linear._MOST_SEARCHED", 0)
    monkeypatch.setattr("holdfair.model.linear._FEWEST_SEARCHED_ROWS", 100)
    rng, ids = np.random.default_rng(0), np.arange(900)
    inputs = np.float32(rng.normal(size=(900, 4)))
    labels = (inputs[:, :3] + rng.normal(size=(900, 3))).argmax(axis=1)
    rows = Split(inputs, ids, ids.astype("u8"), labels, tuple("abc"), pd.DataFrame(index=ids))
    fitted, checked = rows.take(ids[:600]), rows.take(ids[600:])
    ours = Linear().fit(fitted, check_on=checked)
    scaled = (inputs[:600] - inputs[:600].mean(axis=0)) / np.sqrt(inputs[:600].var(axis=0).sum())
    theirs = LogisticRegression(C=1 / ours.details["penalty"], tol=1e-8).fit(scaled, labels[:600])
    found = np.exp(ours.log_probabilities(fitted))
    np.testing.assert_allclose(found, theirs.predict_proba(scaled), atol=2e-3)


def test_its_tf_idf_is_scikit_learns():
    texts = np.array(["a cat, a hat", "the cat sat!", "dogs sat", "the new hats"], object)
    scaling = Scaling.fit(term_counts(texts[:3]))
    ours, products = scaling(term_counts(texts)), 0
    for terms in {"token_pattern": r"\w+|[^\w\s]"}, {"analyzer": "char_wb", "ngram_range": (2, 5)}:
        vectoriser = TfidfVectorizer(**{"ngram_range": (1, 2)} | terms, sublinear_tf=True)
        theirs = vectoriser.fit(texts[:3]).transform(texts)
        products += (theirs @ theirs.T).toarray() / 2
    np.testing.assert_allclose((ours @ ours.T).toarray(), products, atol=1e-6)


def test_soft_labels_that_are_almost_hard_get_the_penalty_of_hard_ones():
    rng, ids = np.random.default_rng(0), np.arange(3000)
    inputs = np.float32(rng.normal(size=(3000, 60)))
    labels = (inputs[:, :3] + 2.5 * rng.normal(size=(3000, 3))).argmax(axis=1)
    rows = Split(inputs, ids, ids.astype("u8"), labels, tuple("abc"), pd.DataFrame(index=ids))
    soft = Linear().fit(rows, targets=0.999 * np.eye(3)[labels] + 0.001 / 3)
    assert soft.details == Linear().fit(rows).details
    assert soft.details["penalty"] < 10  # the strongest


def test_term_counts_are_scikit_learns():
    from sklearn.feature_extraction.text import HashingVectorizer

    from holdfair.model.columns import TERMS, term_counts

    texts = ["", "  ", "The cat,\tthe  CAT\u00a0sat", "a", "ΟΔΟΣ İyi 東京\u2003タワー", "cat cat"]
    counting = {"n_features": TERMS // 2, "alternate_sign": False, "norm": None}
    theirs = HashingVectorizer(analyzer="char_wb", ngram_range=(2, 5), **counting).transform(texts)
    ours = term_counts(np.array(texts, object))[:, TERMS // 2 :]
    for part in "indptr", "indices", "data":
        np.testing.assert_array_equal(getattr(ours, part), getattr(theirs, part))


def test_merged_terms_and_blocks_of_rows_give_the_weights_of_the_plain_matrix(monkeypatch):
    from scipy import sparse
    from scipy.special import log_softmax

    from holdfair.model.ridge import RidgeSolver

    features = sparse.csr_array(sparse.random(60, 400, 0.02, dtype="f4", random_state=0))
    wanted = np.eye(3, dtype="f4")[np.arange(60) % 3]

    def loss(logits):
        fitted = log_softmax(logits, axis=1)
        return -np.sum(wanted * fitted), np.exp(fitted) - wanted

    monkeypatch.setattr("holdfair.model.ridge._LEAST_IN_BLOCK", 150)
    merged = RidgeSolver.of(features)
    apart = RidgeSolver([features], None, np.full(400, merged.squares[0]), features.mean(axis=0))
    assert len(merged.blocks) == 3 and merged.blocks[0].shape[1] < 250
    ours, theirs = (each.solved(loss, 0.1, np.zeros((401, 3), "f4")) for each in (merged, apart))
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_nearly_even_soft_labels_are_still_followed():
    rng, ids = np.random.default_rng(0), np.arange(1000)
    labels = rng.integers(3, size=1000)
    inputs = np.float32(rng.normal(size=(1000, 200)) + 3 * np.eye(200)[labels])
    rows = Split(inputs, ids, ids.astype("u8"), labels, tuple("abc"), pd.DataFrame(index=ids))
    targets = 0.2 * np.eye(3)[labels] + [0.34, 0.23, 0.23]
    chosen, loose = (
        np.mean(learner.fit(rows, targets=targets).log_probabilities(rows).argmax(axis=1) == labels)
        for learner in (Linear(), Linear(penalty=0.1))
    )
    assert chosen > 0.9 * loose > 0.7  # a strong penalty gives every row the first class


@pytest.mark.parametrize("classes", [2, 3, 7])
def test_sparse_features_get_scikit_learns_regression(classes, monkeypatch):
    monkeypatch.setattr("holdfair.model.ridge._LEAST_GAIN", 1e-8)  # as close as its `tol`
    rng = np.random.default_rng(0)
    words = rng.integers(60, size=(400, 6))
    labels = np.where(rng.random(400) < 0.8, words[:, 0], words[:, 1]) % classes
    counts = term_counts(np.array([" ".join(f"w{each}" for each in row) for row in words], object))
    ids, names = np.arange(400), tuple(map(str, range(classes)))
    rows = Split(counts, ids, ids.astype("u8"), labels, names, pd.DataFrame(index=ids))
    ours = Linear(penalty=0.5).fit(rows).log_probabilities(rows)
    # For two classes, scikit-learn penalises the difference of their weights.
    features = Scaling.fit(counts)(counts).astype(float)
    theirs = LogisticRegression(C=4 if classes == 2 else 2, tol=1e-8).fit(features, labels)
    np.testing.assert_allclose(np.exp(ours), theirs.predict_proba(features), atol=2e-3)


def test_the_search_goes_on_past_the_small_gains_of_strong_penalties():
    rng, ids = np.random.default_rng(0), np.arange(1000)
    words = rng.integers(4000, size=(1000, 30))
    labels = ((words < 150).sum(axis=1) > (words >= 3850).sum(axis=1)).astype(int)
    counts = term_counts(np.array([" ".join(f"w{each}" for each in row) for row in words], object))
    rows = Split(counts, ids, ids.astype("u8"), labels, tuple("ab"), pd.DataFrame(index=ids))
    model = Linear().fit(rows, targets=0.8 * np.eye(2)[labels] + 0.1)
    assert model.details["penalty"] <= 1
