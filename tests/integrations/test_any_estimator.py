"""A user's estimator behaves inside `HoldoutClassifier` as it does alone."""

from inspect import signature

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn import clone, config_context, ensemble, model_selection, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, SGDClassifier
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multioutput import ClassifierChain
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.svm import SVC
from sklearn.utils import all_estimators

import holdfair as hf

pytestmark = pytest.mark.filterwarnings("ignore")

rng = np.random.default_rng(0)
X = np.column_stack([rng.integers(6, size=300), rng.integers(2, size=300)]).astype(float)
TRUE, TRUSTED = 1 * (X[:, 0] + rng.normal(0, 0.7, 300) > 2.5), np.arange(300) % 3 == 0
GIVEN = TRUE * (TRUSTED | (X[:, 1] == 0) | (rng.random(300) < 0.2))
CLASSES = {"text": np.array(["no", "yes"], object), "odd": np.array([3, 10])}
Y = CLASSES["text"][GIVEN]


def corrected(model, labels=Y, **arguments):
    fitted = hf.HoldoutClassifier(model).fit(X, labels, TRUSTED, X[:, 1], **arguments)
    assert fitted.method_ == "relabel"
    return fitted


def scaled(last=None):
    return make_pipeline(StandardScaler(), LogisticRegression() if last is None else last)


def pair(second=None):
    return [("a", scaled()), ("b", GaussianNB() if second is None else second)]


class Spy(LogisticRegression):
    def fit(self, inputs, y, sample_weight=None, marks=None, note=None):
        self.seen_ = inputs, sample_weight, marks, note
        return super().fit(inputs, y, sample_weight)


@pytest.mark.parametrize("classes", [np.array([1, 2]), CLASSES["text"]])
def test_a_class_weight_goes_to_the_class_that_it_names(classes):
    model, labels = LogisticRegression(class_weight={classes[0]: 9}), classes[GIVEN]
    alone = clone(model).fit(X, labels).predict_proba(X)
    assert np.array_equal(hf.HoldoutClassifier(model).fit(X, labels).predict_proba(X), alone)
    weighted, even = (corrected(each, labels) for each in (model, LogisticRegression()))
    assert (weighted.predict_proba(X)[:, 0] > even.predict_proba(X)[:, 0]).mean() > 0.9


def test_a_threshold_is_kept():
    fixed = corrected(FixedThresholdClassifier(scaled(), threshold=0.9, pos_label="yes"))
    tuned = corrected(model_selection.TunedThresholdClassifierCV(LogisticRegression(), cv=2))
    for model, threshold in (fixed, 0.9), (tuned, tuned.estimator_.best_threshold_):
        assert np.array_equal(model.predict(X) == "yes", model.predict_proba(X)[:, 1] >= threshold)
    assert (fixed.predict(X) == "yes").sum() < (fixed.predict_proba(X)[:, 1] > 0.5).sum()


@pytest.mark.parametrize("is_routed", [False, True])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.StackingClassifier(pair(), cv=2),
        ensemble.VotingClassifier(pair(), voting="soft"),
        LogisticRegressionCV(Cs=2, cv=2),
        scaled(),
        scaled(ensemble.AdaBoostClassifier(n_estimators=5)),
        make_pipeline(LinearDiscriminantAnalysis(), LogisticRegression()),
    ],
)
def test_what_takes_weights_learns_the_corrected_labels(model, is_routed):
    with config_context(enable_metadata_routing=is_routed):
        assert corrected(model).score(X, CLASSES["text"][TRUE]) > 0.8


def test_weights_reach_each_classifier_and_the_users_own_requests_stand():
    inner = corrected(ensemble.VotingClassifier(pair(Spy()), voting="soft")).estimator_
    assert np.ptp(inner.estimators_[1].seen_[1]) > 0.5
    inner = corrected(CalibratedClassifierCV(scaled(Spy()), cv=2), sample_weight=np.ones(300))
    assert np.ptp(inner.estimator_.calibrated_classifiers_[0].estimator[-1].seen_[1]) > 0.5
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, Spy().set_fit_request(note=True))
        scaler, spy = corrected(model, note="hello").estimator_
    assert spy.seen_[3] == "hello"
    assert np.average(spy.seen_[0], 0, spy.seen_[1]) == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize("state", [None, np.random.RandomState(0)])
def test_any_random_state_will_do(state):
    model = hf.HoldoutClassifier(LogisticRegression(), random_state=state)
    assert model.fit(X, Y, TRUSTED, X[:, 1]).score(X, CLASSES["text"][TRUE]) > 0.8


def test_fit_arguments_go_with_their_rows():
    weights = 1 + X[:, 0]
    alone = LogisticRegression().fit(X, Y, weights).predict_proba(X)
    plain = hf.HoldoutClassifier(LogisticRegression()).fit(X, Y, sample_weight=weights)
    assert np.array_equal(plain.predict_proba(X), alone)
    inputs, both, marks, note = corrected(
        Spy(), sample_weight=np.where(X[:, 0] == 5, 0, 1), marks=list(X[:, 0]), note="hello"
    ).estimator_.seen_
    assert note == "hello" and np.array_equal(marks, inputs[:, 0])
    assert np.array_equal(both == 0, inputs[:, 0] == 5) and len(set(both)) > 3
    last = corrected(scaled(Spy()), spy__marks=X[:, 0]).estimator_[-1]
    assert np.corrcoef(last.seen_[2], last.seen_[0][:, 0])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_boosting_gets_its_eval_set(library):
    model = LGBMClassifier(n_estimators=8, learning_rate=0.5, verbosity=-1)
    if library == "xgboost":
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=8, max_depth=2)
    fitted = corrected(model, eval_set=[(X[TRUSTED], Y[TRUSTED])])
    (losses,) = next(iter(fitted.estimator_.evals_result_.values())).values()
    assert losses[-1] < 0.5 and fitted.score(X, CLASSES["text"][TRUE]) > 0.8


@pytest.mark.parametrize("library", ["scikit-learn", "xgboost"])
def test_classes_whose_names_sort_otherwise_keep_their_own_probabilities(library, tmp_path):
    model = LogisticRegression()
    if library == "xgboost":
        model = pytest.importorskip("xgboost").XGBClassifier(n_estimators=3, max_depth=2)
    labels = np.array([-7, 2, 10])[X[:, 0].astype(int) // 2]
    assert hf.HoldoutClassifier(model).fit(X, labels, TRUSTED).score(X, labels) == 1
    table = {"x": X[:, 0], "y": labels}
    run = hf.fit_model(table, test=table, label="y", model=model, out=tmp_path / "run")
    assert run.metrics["accuracy"]["value"] == 1


def test_a_frozen_model_is_left_as_it_was_and_a_kernel_is_refused():
    own = LogisticRegression().fit(X, Y)
    before = vars(own).copy()
    corrected(CalibratedClassifierCV(FrozenEstimator(own)))
    assert vars(own).keys() == before.keys() and own.coef_ is before["coef_"]
    with pytest.raises(hf.HoldfairError, match="cannot be a kernel"):
        hf.HoldoutClassifier(SVC(kernel="precomputed")).fit(X @ X.T, Y, TRUSTED)


WRAPPERS = [
    CalibratedClassifierCV(scaled(SVC()), cv=2),
    CalibratedClassifierCV(KNeighborsClassifier(), cv=2),
    ensemble.BaggingClassifier(KNeighborsClassifier(), 3),
    ensemble.BaggingClassifier(scaled(), 3),
    ensemble.StackingClassifier(pair(SVC()), GaussianNB(), cv=2),
    ensemble.StackingClassifier([("a", ensemble.AdaBoostClassifier(n_estimators=3))], cv=2),
    ensemble.VotingClassifier(pair(), voting="soft"),
    ensemble.VotingClassifier(pair(KNeighborsClassifier()), voting="soft"),
    FixedThresholdClassifier(LogisticRegression(), threshold=0.3),
    model_selection.TunedThresholdClassifierCV(scaled(), cv=2),
    GridSearchCV(scaled(), {"logisticregression": [GaussianNB(), LogisticRegression()]}, cv=2),
    GridSearchCV(scaled(), {}, scoring=["accuracy", "roc_auc"], refit="roc_auc", cv=2),
    model_selection.RandomizedSearchCV(LogisticRegression(), {"C": [1, 2]}, n_iter=2, cv=2),
    multiclass.OneVsRestClassifier(LogisticRegression()),
    RFE(LogisticRegression(), n_features_to_select=1),
    RFECV(LogisticRegression(), cv=2),
    SelfTrainingClassifier(LogisticRegression()),
    SGDClassifier("log_loss"),
    SVC(probability=True),
]


def is_empty(model):
    return isinstance(model, SelfTrainingClassifier | ClassifierChain)  # they wrap nothing yet


def every_classifier():
    for _, kind in all_estimators("classifier"):
        needs_more = any(each.default is each.empty for each in signature(kind).parameters.values())
        if not needs_more and hasattr(model := kind(), "predict_proba") and not is_empty(model):
            quick = {"n_estimators": 5, "max_iter": 20, "Cs": 2, "cv": 2, "radius": 3}
            yield model.set_params(**{k: v for k, v in quick.items() if k in model.get_params()})
    yield from WRAPPERS


@pytest.mark.slow
@pytest.mark.parametrize("classes", CLASSES)
@pytest.mark.parametrize("model", list(every_classifier()), ids=lambda each: type(each).__name__)
def test_every_classifier_is_itself_alone_and_fits_or_lacks_weights(model, classes):
    labels, parameters = CLASSES[classes][GIVEN], model.get_params()
    model = clone(model).set_params(**{k: 1 for k in parameters if k.endswith("random_state")})
    alone, wrapped = clone(model).fit(X, labels), hf.HoldoutClassifier(model).fit(X, labels)
    assert np.array_equal(wrapped.predict(X), alone.predict(X))
    assert np.array_equal(wrapped.predict_proba(X), alone.predict_proba(X))
    try:
        wrapped.fit(X, labels, TRUSTED, X[:, 1])
    except hf.HoldfairError as error:
        name, _, cause = str(error).partition(" ")
        assert cause.startswith("takes no `sample_weight`")
        with pytest.raises(TypeError, match="sample_weight"):
            dict(all_estimators())[name]().fit(X, labels, sample_weight=np.ones(300))
    else:
        assert np.array_equal(wrapped.predict(X), wrapped.estimator_.predict(X))
        assert wrapped.estimator_.classes_.tolist() == CLASSES[classes].tolist()
