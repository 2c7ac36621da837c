"""Labels from several sources, each of which may abstain."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

import holdfair as hf

OPTIONS = {
    "label": "by_*",
    "truth": "checked",
    "group": "region",
    "id": "person",
    "inputs": "score",
    "model": "linear",
}


@pytest.fixture(scope="module")
def voted(people):
    """The judge is good, but in the south. A tenth of the rows have no label at all."""
    table, rng = people(2000, 0), np.random.default_rng(1)

    def source(errors, coverage):
        labels = table["true"] ^ 1 * (rng.random(2000) < errors)
        return labels.where((rng.random(2000) < coverage) & (np.arange(2000) % 10 > 0))

    table["by_judge"] = source(np.where(table["region"] == "south", 0.45, 0.05), 1)
    table["by_ann"], table["by_bob"] = source(0.2, 0.8), source(0.25, 0.6)
    return table.assign(checked=table["true"].where(np.arange(2000) < 300)).drop(columns="hired")


def right(found, table):
    return np.mean((found.rows["suggested"].astype(int) == table["true"])[300:])


@pytest.fixture(scope="module")
def found(voted):
    return hf.check_labels(voted, **OPTIONS)


def test_sources_beat_their_vote_and_the_one_that_fails_a_group_is_named(found, voted):
    vote = voted.filter(like="by_").mean(axis=1).fillna(0) > 0.5
    assert right(found, voted) > np.mean(vote == voted["true"]) + 0.08
    judge, ann, _ = found.sources
    assert (judge.fails, ann.fails) == ("south", None)
    assert ann.coverage == voted["by_ann"].notna().mean()
    assert (
        ann.accuracy.low
        < (voted["by_ann"] == voted["true"])[voted["by_ann"].notna()].mean()
        < ann.accuracy.high
    )
    assert found.rows["label"].isna().sum() >= 200 and found.rows["suggested"].notna().all()


def test_accepted_rows_keep_to_the_stated_error(voted):
    errors = []
    for seed in range(5):
        table = voted.assign(checked=voted["true"].sample(400, random_state=seed))
        found = hf.check_labels(table, max_error=0.08, **OPTIONS)
        accepted = found.rows["accepted"] & table["checked"].isna()
        is_wrong = found.rows["suggested"].astype(int) != voted["true"]
        errors += is_wrong[accepted].groupby(voted["region"]).mean().tolist()
        assert sum(group["accepted"] for group in found.accepted["groups"]) == accepted.sum() > 800
    assert np.mean(np.array(errors) > 0.08) <= 0.1


@pytest.mark.parametrize("kind", ["constant", "always wrong", "copy", "three rows"])
@pytest.mark.parametrize("is_checked", [True, False])
def test_a_useless_source_does_no_harm(kind, is_checked, voted):
    table = voted if is_checked else voted.assign(checked=None)
    extra = {
        "constant": 1,
        "always wrong": 1 - table["true"],
        "copy": table["by_bob"].map({0: False, 1: True}),
        "three rows": table["true"].where(table.index < 3),
    }[kind]
    with_it = hf.check_labels(table.assign(by_extra=extra), **OPTIONS)
    assert right(with_it, table) > right(hf.check_labels(table, **OPTIONS), table) - 0.015
    assert (with_it.sources[-1].repeats == "by_bob") == (kind == "copy")
    assert with_it.sources[-1].adds_nothing == (kind in ("constant", "always wrong"))


def test_a_row_for_each_annotation_is_the_same_table(found, voted):
    kept = ["person", "region", "score", "checked"]
    long = voted.melt(
        kept, ["by_judge", "by_ann", "by_bob"], "who", "y", ignore_index=False
    ).sort_index(kind="stable")
    again = hf.check_labels(long, source="who", **OPTIONS | {"label": "y"})
    assert (again.rows["suggested"].to_numpy() == found.rows["suggested"].to_numpy()).mean() > 0.995
    assert {each.source: each.coverage for each in again.sources} == {
        each.source: each.coverage for each in found.sources
    }


def test_every_command_takes_sources_and_predict_needs_none(voted, cli, tmp_path):
    voted.drop(columns="true").to_csv(path := tmp_path / "votes.csv", index=False)
    labels = "--label", "by_judge", "--label", "by_[ab]*", "--group", "region", "--truth", "checked"
    flags = "--train", path, *labels, "--id", "person", "--model", "linear"
    assert "The source 'by_judge' fails 'south'." in cli("labels", *flags).stdout
    cli("fit", *flags, "--out", tmp_path / "run")
    guesses = hf.load(tmp_path / "run").predict(voted[["score", "noise"]])
    accuracy = hf.Run.open(tmp_path / "run").metrics["accuracy"]
    assert accuracy["value"] == pytest.approx(np.mean(guesses == voted["true"]), abs=0.04)
    cli("plan", "--recheck", "--budget", 100, *flags, "--out", tmp_path / "next.csv")
    rows = pd.read_csv(tmp_path / "next.csv")
    assert (
        rows["checked"].isna().all() and (rows["row"] % 10 == 0).any() and rows["row"].min() >= 300
    )
    rows.assign(checked=voted["true"][rows["row"]].to_numpy()).to_csv(
        tmp_path / "next.csv", index=False
    )
    more = json.loads(cli("labels", *flags, "--holdout", tmp_path / "next.csv", "--json").stdout)
    assert sum(group["checked_again"] for group in more["groups"]) == 400
    voted.assign(guess=guesses).to_csv(path, index=False)
    measured = json.loads(cli("metrics", path, *labels, "--prediction", "guess", "--json").stdout)
    assert measured["accuracy"]["value"] == pytest.approx(
        np.mean(guesses == voted["true"]), abs=0.04
    )


def test_with_no_checks_nothing_vouches_for_the_result(voted, tmp_path):
    options = OPTIONS | {"truth": None}
    run = hf.fit_model(voted, out=tmp_path / "run", **options)
    assert "nothing vouches" in run.metrics["verdict"]["reasons"][0]
    assert np.mean(hf.load(run).predict(voted) == voted["true"]) > 0.85
    assert np.isnan(hf.check_labels(voted, **options).sources[0].accuracy.value)


def test_a_confidence_is_calibrated_whichever_way_it_runs(people):
    table, rng = people(3000, 0), np.random.default_rng(1)
    table["sure"] = rng.random(3000)
    table["by_judge"] = table["true"] ^ 1 * (
        rng.random(3000) < np.where(table["sure"] > 0.75, 0.6, 0.02)
    )
    table["checked"] = table["true"].where(table.index < 300)
    options = OPTIONS | {"inputs": "noise"}
    found = hf.check_labels(table, confidence={"by_judge": "sure"}, **options)
    assert right(found, table) > right(hf.check_labels(table, **options), table) + 0.015
    assert found.sources[0].by_confidence[-1].high < 0.6 < found.sources[0].by_confidence[0].low


@pytest.mark.parametrize(("stray", "rows"), [(-1, 500), ("Skip", 6), (0.5, 6), ("0#1", 6)])
def test_a_value_that_is_no_class_is_named_and_hides_no_finding(stray, rows, people, columns):
    train, holdout = people(2000, 0, missed=0.6).astype({"hired": object}), people(800, 1)
    train.loc[train.index < rows, "hired"] = stray
    with pytest.raises(hf.HoldfairError, match=f"--unlabelled {stray}"):
        hf.check_labels(train, holdout, **columns)
    assert hf.check_labels(train, holdout, unlabelled=stray, **columns).biases[0].group == "south"


def test_scikit_learn_takes_sources(voted):
    inputs, sources = voted[["score"]], voted.filter(like="by_")
    model = hf.HoldoutClassifier(LogisticRegression()).fit(inputs, sources, truth=voted["checked"])
    assert model.classes_.tolist() == [0, 1] and model.score(inputs, voted["true"]) > 0.85
    held, ids = (inputs[:300], voted["true"][:300]), {"ids": voted.index, "holdout_ids": range(300)}
    soft = hf.fit_labels(LogisticRegression(), (inputs, sources), held, **ids).values
    assert np.mean(soft.argmax(axis=1) == voted["true"]) > 0.9


def test_a_users_estimator_or_its_probabilities_get_the_full_report(people, columns, tmp_path):
    train = people(1500, 0, missed=0.5)
    held = train[:300].assign(hired=train["true"])
    run = hf.fit_model(
        train, held, out=tmp_path / "run", **columns | {"model": LogisticRegression()}
    )
    accuracy = run.estimator.score(train[["noise", "score"]], train["true"])
    assert run.metrics["accuracy"]["low"] < accuracy < run.metrics["accuracy"]["high"]
    with pytest.raises(hf.HoldfairError, match="your own estimator"):
        hf.load(run)
    own = cross_val_predict(
        LogisticRegression(), train[["score"]], train["hired"], method="predict_proba"
    )
    assert hf.check_labels(train, held, probabilities=own, **columns).biases[0].group == "south"
    with pytest.raises(hf.HoldfairError, match="for each of the 1,500"):
        hf.check_labels(train, held, probabilities=own[1:], **columns)
