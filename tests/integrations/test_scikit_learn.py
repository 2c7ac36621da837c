"""`HoldoutClassifier`, among scikit-learn's own tools."""

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import holdfair as hf


@pytest.fixture(scope="module")
def rows():
    """Two thirds of one shop's sales are unrecorded, except in the trusted rows."""
    rng = np.random.default_rng(0)
    inputs = pd.DataFrame({"price": rng.normal(size=2400), "shop": rng.integers(2, size=2400)})
    true, trusted = inputs["price"] + rng.normal(0, 0.3, 2400) > 0, np.arange(2400) % 6 == 0
    given = true & (trusted | (inputs["shop"] == 0) | (rng.random(2400) < 1 / 3))
    return inputs, np.where(given, "sold", "kept"), trusted, np.where(true, "sold", "kept")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "model", [LogisticRegression(), pytest.param(None, marks=pytest.mark.slow)]
)
def test_it_passes_scikit_learns_checks(model):
    results = check_estimator(hf.HoldoutClassifier(model))
    assert sum(each["status"] == "passed" for each in results) > 40


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosting_libraries_learn_the_corrected_labels(library, rows):
    inputs, given, trusted, true = rows
    model = LGBMClassifier(n_estimators=20, verbosity=-1)
    if library == "xgboost":
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=10, max_depth=3)
    plain = hf.HoldoutClassifier(model).fit(inputs, given)
    fitted = hf.HoldoutClassifier(model).fit(inputs, given, trusted, inputs["shop"])
    assert (plain.method_, fitted.method_) == ("plain", "relabel")
    assert plain.score(inputs, true) < 0.8 < 0.87 < fitted.score(inputs, true)
    assert list(fitted.feature_names_in_) == ["price", "shop"]


def test_it_works_in_a_pipeline_under_a_search(rows):
    inputs, given, trusted, true = rows
    steps = make_pipeline(StandardScaler(), hf.HoldoutClassifier(LogisticRegression()))
    search = GridSearchCV(steps, {"holdoutclassifier__estimator__C": [1, 10]}, cv=2)
    search.fit(inputs, given, holdoutclassifier__trusted=trusted)
    assert search.best_estimator_[-1].method_ == "relabel"
    assert search.score(inputs, true) > 0.87


def test_a_row_that_was_checked_again_is_matched_by_its_id(rows):
    inputs, given, _, true = rows
    ids, labels = np.r_[0:2400, 0:300], np.r_[given, true[:300]]
    model = hf.HoldoutClassifier(LogisticRegression())
    model.fit(inputs.iloc[ids], labels, np.arange(2700) >= 2400, ids=ids)
    expected = {"rows": 300, "disagreeing": np.sum(given[:300] != true[:300])}
    assert model.reference_.details["relabelling"]["checked_again"] == expected


def test_mistakes_are_named(rows):
    inputs, given, trusted, _ = rows
    with pytest.raises(hf.HoldfairError, match="true or false for each of 2,400 rows"):
        hf.HoldoutClassifier().fit(inputs, given, np.flatnonzero(trusted))
    with pytest.raises(hf.HoldfairError, match="takes no `sample_weight`"):
        hf.HoldoutClassifier(KNeighborsClassifier()).fit(inputs, given, trusted)
