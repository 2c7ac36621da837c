"""A user's own scikit-learn classifier, as the reference and in the forecast."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

import holdfair as hf

COLOURS = np.array(["blue", "green", "red"])


def rows(counts, seed, wrong=0):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.repeat(np.arange(3), counts))
    frame = pd.DataFrame(3 * np.eye(3)[truth] + rng.normal(size=(len(truth), 3)), columns=[*"abc"])
    frame["shop"] = pd.Categorical(rng.choice(["x", "y", f"only {seed}"], len(truth)))
    frame["note"] = [f"a {name} thing" for name in COLOURS[truth]]
    labels = COLOURS[(truth + (np.arange(len(truth)) < wrong)) % 3]
    return frame.set_axis(rng.permutation(len(truth)) + 1000), labels


def pipeline(last=None):
    def is_untouched(frame):
        assert list(frame) == ["a", "b", "c", "shop", "note"]
        assert frame["shop"].dtype == "category"
        return frame

    shops = OneHotEncoder(handle_unknown="ignore"), ["shop"]
    columns = make_column_transformer(shops, ("passthrough", [*"abc"]))
    last = LogisticRegression() if last is None else last
    return make_pipeline(FunctionTransformer(is_untouched), columns, last)


def test_the_published_reference_is_the_estimators_own_loss():
    (inputs, labels), (held, truth) = rows([50] * 3, 0), rows([20] * 3, 1)
    model = pipeline()
    reference = hf.fit_reference(model, (inputs, labels), (held.iloc[:, ::-1], truth))
    assert not hasattr(model[-1], "coef_")
    scores = model.fit(held, truth).predict_log_proba(inputs)
    expected = -scores[np.arange(150), COLOURS.searchsorted(labels)]
    np.testing.assert_allclose(reference.values, expected, atol=1e-5)


CASES = {
    "frame": (lambda: pipeline(RandomForestClassifier(20, min_samples_leaf=5)), lambda x: x),
    "sparse": (LogisticRegression, lambda x: sparse.coo_matrix(x[[*"abc"]].to_numpy())),
    "texts": (lambda: make_pipeline(CountVectorizer(), LogisticRegression()), lambda x: [*x.note]),
    "search": (lambda: GridSearchCV(pipeline(), {}, cv=2), lambda x: x),
}


@pytest.mark.filterwarnings("ignore:The scoring", "ignore:The least populated")
@pytest.mark.parametrize("case", CASES)
def test_a_repair_finds_wrong_labels_whatever_holds_the_rows(case, tmp_path):
    make, holder = CASES[case]
    sets = [(holder(x), y) for x, y in (rows([100] * 3, 0, wrong=30), rows([40, 40, 3], 1))]
    options = {"repair": "auto", "path": tmp_path / "reference.parquet"}
    reference = hf.fit_reference(make(), *sets, **options)
    assert reference.repair["applied"] == "vetted"
    assert np.mean(reference.values.argsort()[-30:] < 30) >= 0.85
    with pytest.raises(hf.HoldfairError, match="another holdout"):
        hf.fit_reference(make(), sets[0], sets[0], **options)


def test_the_forecast_takes_a_frame_or_pairs():
    (inputs, labels), (held, truth) = rows([200] * 3, 0), rows([100, 100, 1], 1)
    for frame in inputs, held:
        frame[[*"abc"]] += 2 * np.random.default_rng(len(frame)).normal(size=(len(frame), 3))
    frames = inputs.assign(y=labels), held.assign(y=truth)
    named = hf.forecast_harm(*frames, label="y", model=pipeline())
    paired = hf.forecast_harm((inputs, labels), (held, truth), model=pipeline())
    assert named.to_dict() == paired.to_dict()
    assert min(named.groups, key=lambda group: group.forecast.high).group == "red"
    assert "a few large rounds" in named.forecast_note


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (pipeline(LinearSVC()), "LinearSVC has no `predict_proba`"),
        (pipeline(KNeighborsClassifier()), "KNeighborsClassifier takes no `sample_weight`"),
        (LogisticRegression, r"not its class: `LogisticRegression\(\)`"),
    ],
)
def test_what_an_estimator_lacks_is_named(model, message):
    with pytest.raises(hf.HoldfairError, match=message):
        hf.fit_reference(model, rows([50] * 3, 0), rows([20] * 3, 1), repair="auto")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x, np.char.upper(y)), "Spell each class alike"),
        (lambda x, y: (x.drop(columns="a"), y), "differ in the columns 'a'"),
        (lambda x, y: (x, y[1:]), "one label for each row"),
        (lambda x, y: x, r"must be a pair: \(X, y\)"),
    ],
)
def test_a_holdout_that_does_not_match_is_refused(change, message):
    with pytest.raises(hf.HoldfairError, match=message):
        hf.fit_reference(pipeline(), rows([50] * 3, 0), change(*rows([20] * 3, 1)))
