"""Figures from the checked rows alone, against the truth that a user does not have."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import holdfair as hf
from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.io.sets import Sets
from holdfair.metrics.counts import Grouping
from holdfair.metrics.survey import Survey, weights_by_round


def planned(train, columns, budget, *earlier):
    rows = hf.plan_checks(train, list(earlier), budget=budget, **columns).rows
    return rows.assign(hired=train["true"][rows["row"]].to_numpy())


def holds(estimate, value):
    return estimate["low"] <= value <= estimate["high"]


def test_with_no_model_it_is_the_exact_interval_of_a_count():
    survey = Survey(np.arange(40), 1 * (np.arange(40) < 9), np.ones(40))
    (found,) = survey.counts(Grouping(np.zeros(40, int), 1), 1, (1, 0)).estimates()
    assert (found.value, found.low, found.high) == pytest.approx(
        (9 / 40, *binomtest(9, 40).proportion_ci())
    )


def test_with_a_constant_model_it_is_the_weighted_estimate():
    rng = np.random.default_rng(0)
    classes, flagged, weights = (
        rng.integers(2, size=60),
        rng.random(900) < 0.5,
        rng.uniform(2, 30, 60),
    )
    weights *= 900 / weights.sum()
    survey = Survey(np.arange(60), classes, weights, np.full((900, 2), 0.5))
    everyone = Grouping(np.zeros(900, int), 1)
    assert survey.ratio(everyone, 1, (1, 0)).value == pytest.approx(
        np.average(classes, weights=weights)
    )
    alone = Survey(np.arange(60), classes, weights).ratio(everyone, 1, (flagged, 0), (1, 0))
    recall = np.average(flagged[:60], weights=weights * classes)
    residuals = weights * classes * (flagged[:60] - recall) / (weights @ classes)
    assert (alone.value, alone.variance) == pytest.approx((recall, residuals @ residuals))


def test_rounds_are_averaged_as_des_raj_has_it():
    weights = weights_by_round(np.array([0.1, 0.2, 0.5]), np.array([1, 2, 2]), np.zeros(3, int))
    np.testing.assert_allclose(weights, [10 / 3 + 2 / 3, 2 / 3 * 5, 2 / 3 * 2])
    cut_short = weights_by_round(
        np.full(5, 0.1), np.ones(5, int), np.zeros(5, int), np.array([100])
    )
    np.testing.assert_allclose(cut_short, 20)


@pytest.mark.parametrize("checks", [5, 100])
@pytest.mark.parametrize("believed", [0.0, 0.3])
def test_a_wrong_model_and_few_checks_still_cover(checks, believed):
    """The model takes every label for right, or doubts them all. A tenth of the zeros are ones."""
    rng, covered = np.random.default_rng(0), []
    given = rng.integers(2, size=2000)
    true = given | (rng.random(2000) < 0.1)
    model = np.eye(2)[given] * (1 - believed) + believed / 2
    for _ in range(300):
        rows = rng.choice(2000, checks, replace=False)
        survey = Survey(rows, true[rows], np.full(checks, 2000 / checks), model, of_new_rows=False)
        (found,) = survey.counts(Grouping(0 * given, 1), 1, (1, 0)).estimates()
        covered.append(found.low <= true.mean() <= found.high)
    assert np.mean(covered) > 0.93


@pytest.fixture(scope="module")
def rounds(people, columns, tmp_path_factory):
    train, folder = people(3000, 0, missed=0.4), tmp_path_factory.mktemp("rounds")
    first = planned(train, columns, 250)
    second = planned(train, columns, 250, first)
    runs = [
        hf.fit_model(train, held, out=folder / name, flag_rate=0.3, **columns)
        for name, held in [("one", first), ("two", [first, second])]
    ]
    return train, pd.concat([first, second]), runs


def test_fit_without_test_rows_gives_the_true_figures(rounds, people):
    run, fresh = rounds[2][1], people(40_000, 1)
    flagged, true, found = hf.load(run).predict(fresh) == 1, fresh["true"] == 1, run.metrics
    assert found["measured_on"] == "checked rows" and not found["disparities"]
    assert holds(found["accuracy"], np.mean(flagged == true))
    assert holds(found["auc"], roc_auc_score(true, fresh["score"]))
    for group in found["groups"]:
        ours = fresh["region"] == group["group"]
        assert holds(group["tpr"], flagged[ours & true].mean())
        assert holds(group["precision"], true[ours & flagged].mean())
    report = (run.folder / "report.html").read_text()
    assert "true &#39;1&#39; rows were labelled &#39;0&#39;" in report and "holdfair fit" in report


def test_two_rounds_are_compared_and_so_are_two_thresholds(rounds, cli, tmp_path):
    one, two = rounds[2]
    assert abs(hf.compare_runs(one.folder, two.folder).changes[0].change.value) < 0.02
    strict = hf.decide(two, flag_rate=0.1, out=tmp_path / "strict")
    assert strict.metrics["overall"]["flagged"]["value"] == pytest.approx(0.1, abs=0.02)
    found = hf.compare_runs(two.folder, strict.folder)
    assert found.changes[0].change.high < -0.05
    assert abs(found.at_like_thresholds[0].change.value) < 0.01
    said = " ".join(cli("compare", two.folder, strict.folder).stdout.split())
    assert "Their thresholds differ" in said and "Keep 'two'" not in said


def test_checks_that_serve_as_test_rows_are_weighted_and_not_trained_on(
    rounds, people, columns, tmp_path
):
    train, checks, _ = rounds
    test = checks[1::2][["person", "hired", "inclusion_probability", "round"]]
    run, fresh = (
        hf.fit_model(train, checks[::2], test, out=tmp_path / "run", **columns),
        people(40_000, 1),
    )
    assert holds(run.metrics["accuracy"], np.mean(hf.load(run).predict(fresh) == fresh["true"]))
    assert not set(pd.read_parquet(run.file("picks.parquet"))["person"]) & set(test["person"])
    assert run.metrics["measured_on"] == "checked rows"


def test_a_rows_own_check_never_reaches_its_prediction_or_its_threshold(people, columns, tmp_path):
    train = people(600, 0, missed=0.5)
    checks, found = planned(train, columns, 150), []
    for name, held in (
        ("as checked", checks),
        ("changed", checks.assign(hired=checks["hired"] ^ (checks.index == 0))),
    ):
        run = hf.fit_model(train, held, out=tmp_path / name, penalty=0.1, recall=0.7, **columns)
        found.append(
            pd.read_parquet(run.file("predictions.parquet"))[["prediction", "probability_of_1"]]
        )
    folds = pd.read_parquet(run.file("checks.parquet"))["fold"]
    own = folds == folds[checks["row"][0]]
    pd.testing.assert_frame_equal(found[0][own], found[1][own], check_exact=True)
    assert (found[0][~own]["probability_of_1"] != found[1][~own]["probability_of_1"]).any()


def test_a_design_that_supports_no_figure_gives_none(people, columns, tmp_path):
    train = people(600, 0, missed=0.5)
    wrong = train[train["hired"] != train["true"]].assign(hired=1)
    found = hf.fit_model(train, wrong, out=tmp_path / "run", **columns).metrics
    assert found["accuracy"]["value"] is found["measured_on"] is None
    assert "plan --recheck" in found["verdict"]["actions"][0]


def test_one_id_stays_on_one_side_of_a_split(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(200, 6))).assign(
        y=rng.integers(2, size=200), id=range(200)
    )
    run = hf.fit_model(pd.concat([table] * 5), split=True, label="y", id="id", out=tmp_path / "run")
    assert pd.read_csv(run.file("split.csv")).groupby("id")["split"].nunique().max() == 1
    assert not run.metrics["beats_guessing"]


def test_a_threshold_that_was_moved_is_shown_beside_the_usual_one(cli, tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=2000)})
    table.assign(y=1 * (rng.random(2000) < expit(1.6 + 0.4 * table["x"]))).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = "--train", tmp_path / "t.csv", "--split", "--label", "y", "--model", "linear"
    said = cli("fit", *flags, "--out", tmp_path / "run").stdout
    found = hf.Run.open(tmp_path / "run").metrics
    assert "The likelier class" in said and "--recall 0.6" not in said
    assert (
        found["decision"]["with_likeliest_class"]["accuracy"]["value"]
        > 0.75
        > found["accuracy"]["value"]
    )


def test_tied_scores_report_the_rate_that_was_reached(cli, tmp_path):
    pd.DataFrame({"x": [0, 1] * 300, "y": [0, 1, 0, 0, 1, 1] * 100}).to_csv(
        tmp_path / "t.csv", index=False
    )
    flags = "--train", tmp_path / "t.csv", "--split", "--label", "y", "--flag-rate", 0.1
    assert "it flags 0.0% of the rows" in " ".join(
        cli("fit", *flags, "--out", tmp_path / "run").stdout.split()
    )


def test_anyones_model_is_measured_from_doubtful_labels_and_a_few_trusted_ones(
    people, cli, tmp_path
):
    table = people(5000, 0, missed=0.5).assign(guess=lambda t: 1 * (t["score"] > 0.4))
    table["checked"] = table["true"].where(np.arange(5000) < 300)
    table.to_csv(path := tmp_path / "judged.csv", index=False)
    table[:300][["person", "true"]].to_csv(tmp_path / "checks.csv", index=False)
    flags = path, "--label", "hired", "--prediction", "guess", "--group", "region", "--json"
    found = json.loads(
        cli("metrics", *flags, "--truth", "checked", "--interval-width", 0.05).stdout
    )
    south = table.query("region == 'south' and not true")
    assert (
        holds(found["groups"][1]["fpr"], south["guess"].mean())
        and found["measured_on"] == "checked rows"
    )
    assert not holds(
        json.loads(cli("metrics", *flags).stdout)["groups"][1]["fpr"], south["guess"].mean()
    )
    assert all(
        0 < found["checks_needed"][group["group"]] <= group["rows"] for group in found["groups"]
    )
    apart = "--holdout", tmp_path / "checks.csv", "--id", "person", "--truth", "true"
    table.drop(columns="true").to_csv(path, index=False)
    assert json.loads(cli("metrics", *flags, *apart).stdout)["accuracy"] == found["accuracy"]
    in_python = hf.group_metrics("hired", "guess", "region", data=table, truth="checked")
    assert in_python.accuracy.to_dict() == found["accuracy"]


def test_many_classes_without_groups_are_measured_by_their_true_rows(clusters):
    inputs, true = clusters([600] * 3, 0)
    given, guesses = np.where((true == 2) & (inputs[:, 0] > 0), 0, true), inputs.argmax(axis=1)
    found = hf.group_metrics(given, guesses, truth=np.where(np.arange(1800) < 300, true, np.nan))
    for group in found.groups:
        assert holds(
            vars(group.tpr), np.mean(guesses[true == int(group.group)] == int(group.group))
        )
        assert group.positives == pytest.approx(600, abs=60)


def test_a_model_that_learned_the_checks_by_heart_is_doubted(people):
    rows = people(1500, 0, missed=0.5, invented=0.2)
    rows["checked"], rows["honest"] = rows["true"][:200], 1 * (rows["score"] > 0.375)
    rows["leaky"] = rows["checked"].fillna(rows["honest"]).astype(int)
    leaky, honest = (
        hf.group_metrics("hired", each, "region", data=rows, truth="checked").verdict.headline
        for each in ("leaky", "honest")
    )
    assert leaky == "The model may have learned from the checked rows." != honest


def test_thresholds_by_group_are_set_against_the_run_as_it_was(people, columns, tmp_path):
    train = people(1500, 0, missed=0.3)
    checks = train[:300].assign(hired=train["true"])
    run = hf.fit_model(train, checks, flag_rate=0.3, out=tmp_path / "run", **columns)
    even = hf.decide(run, equalise="tpr", out=tmp_path / "even").metrics["decision"]
    assert even["with_shared_threshold"]["accuracy"] == run.metrics["accuracy"]


def test_a_class_that_is_seldom_found_is_shown_beside_the_groups():
    labels = np.repeat(["a", "b", "c"], [45, 45, 10])
    found = hf.group_metrics(labels, np.where(labels == "c", "a", labels), np.arange(100) % 2)
    assert {name: each.value for name, each in found.class_recalls.items()} == {
        "a": 1,
        "b": 1,
        "c": 0,
    }


def test_the_figures_are_those_of_the_stored_models_threshold(tmp_path):
    # The recall is just over the level at which a threshold is moved, and under it in some folds.
    rng = np.random.default_rng(2)
    table = pd.DataFrame(
        {"id": range(1500), "x": rng.normal(size=1500), "z": rng.normal(size=1500)}
    )
    table["g"] = rng.choice(["a", "b"], 1500)
    table["y"] = 1 * (rng.random(1500) < expit(1.25 * table["x"] - 1.9))
    flags = {"label": "y", "group": "g", "id": "id", "drawn": "random", "model": "linear"}
    run = hf.fit_model(table, table.sample(300, random_state=0), out=tmp_path, **flags)
    flagged = np.mean(hf.predict(run, table)["prediction"] == 1)
    assert run.metrics["overall"]["flagged"]["value"] == pytest.approx(flagged, abs=0.02)


def test_a_persons_rows_share_a_fold_though_no_id_of_the_holdout_repeats(people, columns):
    train = people(600, 0).assign(person=np.arange(600) // 4)
    holdout = people(100, 1).assign(person=range(1000, 1100))
    sets, given = Sets.of(train, holdout, **columns)
    families = labelled_data(fitting_inputs(sets, given))[0].families
    assert len(np.unique(families[:600])) == 150


def test_rows_that_were_chosen_do_not_set_the_threshold(people, columns, tmp_path):
    train, others = people(800, 0), people(3000, 1)
    surprises = others[(others["score"] > 0.4) != others["true"]][:100]
    runs = [
        hf.fit_model(train, held, drawn="chosen", recall=0.8, out=tmp_path / name, **columns)
        for name, held in {"surprises": surprises, "any": others[:100]}.items()
    ]
    assert runs[0].record.decision.threshold == runs[1].record.decision.threshold
