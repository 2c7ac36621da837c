"""Choosing, storing and changing a run's threshold."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.model.thresholds import Ranking, Rule, callers_classes, choose
from holdfair.runs import folder

COLUMNS = {"label": "hired", "group": "region", "model": "linear"}


@pytest.fixture(scope="module")
def sets(people):
    """The holdout has about 20 rows of the south, and so a handful of its positives."""
    return (
        people(8000, 0, behind=0.8),
        people(1000, 1, south=0.02, behind=0.8),
        people(20_000, 2, behind=0.8),
    )


@pytest.fixture(scope="module")
def trained(sets, tmp_path_factory):
    return hf.fit_model(*sets, out=tmp_path_factory.mktemp("run"), **COLUMNS).folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


def rates(run, name):
    return {group["group"]: group[name]["value"] for group in run.metrics["groups"]}


@pytest.mark.parametrize(
    ("rule", "threshold"),
    [(Rule(flag_rate=0.25), 0.75), (Rule(recall=0.75), 0.5), (Rule(cost_ratio=4), 0.2)],
)
def test_each_aim_gives_its_worked_threshold_on_calibrated_uniform_scores(rule, threshold):
    scores = (np.arange(10_000) + 0.5) / 10_000
    rows = pd.DataFrame({"score": scores, "probability": scores, "weight": 1.0, "group": "all"})
    assert choose(rows, rule) == (pytest.approx(threshold, abs=2e-4), {})


@pytest.mark.parametrize(("aim", "figure"), [("flag_rate", "flagged"), ("recall", "tpr")])
def test_an_aim_is_met_on_new_rows(run, aim, figure):
    found = hf.decide(run, **{aim: 0.4}).metrics["overall"][figure]["value"]
    assert found == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("rate", ["tpr", "fpr"])
def test_equalising_closes_the_gap_of_a_group_that_the_holdout_barely_has(run, rate):
    before, after = rates(hf.Run.open(run), rate), rates(hf.decide(run, equalise=rate), rate)
    assert abs(after["north"] - after["south"]) < (before["north"] - before["south"]) / 3


def test_a_floor_lowers_only_the_thresholds_that_it_must(run):
    decided = hf.decide(run, min_recall=0.68)
    own = decided.record.decision.by_group
    assert own["south"] < own["north"] == 0.5
    assert rates(decided, "tpr")["south"] == pytest.approx(0.68, abs=0.03)


def test_the_cost_is_measured_against_one_threshold_and_the_reader_is_told(run, cli):
    before = hf.Run.open(run).metrics["accuracy"]["value"]
    said = " ".join(cli("decide", run, "--equalise", "tpr").stdout.split())
    metrics = hf.Run.open(run).metrics
    assert metrics["decision"]["accuracy_change"]["value"] == pytest.approx(
        metrics["accuracy"]["value"] - before
    )
    assert "reads 'region' when deciding" in said
    assert "its cost" in (run / "report.html").read_text()


def test_predict_follows_the_stored_thresholds(run, sets, caplog):
    test, decided = sets[2], hf.decide(run, equalise="tpr", recall=0.8)
    found = hf.predict(run, test, aligned=False)
    stored = pd.read_parquet(decided.file("predictions.parquet"))
    assert list(found) == [
        "row",
        "prediction",
        "confidence",
        "probability_of_1",
        "probability_of_0",
    ]
    pd.testing.assert_frame_equal(found, stored[list(found)])
    is_flagged = found["probability_of_1"] >= test["region"].map(decided.record.decision.by_group)
    assert (found["prediction"] == "1").equals(is_flagged.rename("prediction"))
    with pytest.raises(hf.HoldfairError, match="no column 'region'"):
        hf.predict(run, test.drop(columns="region"))
    hf.predict(run, test[:5].assign(region="east"))
    assert "'east', so those rows get the shared threshold" in caplog.text


def test_test_rows_have_no_part_in_a_threshold(sets, run, tmp_path):
    other = sets[2][:200].assign(hired=lambda rows: 1 - rows["hired"])
    again = hf.fit_model(*sets[:2], other, out=tmp_path / "other", equalise="tpr", **COLUMNS)
    assert again.record.decision == hf.decide(run, equalise="tpr").record.decision


def test_an_aim_starts_afresh_and_other_changes_keep_it(run):
    hf.decide(run, recall=0.8)
    hf.decide(run, equalise="tpr")
    record = hf.decide(run, harm="miss").record
    assert (record.decision.rule, record.framing.harm) == (Rule(recall=0.8, equalise="tpr"), "miss")
    assert hf.decide(run, threshold=0.3).record.decision.rule == Rule(threshold=0.3)


def test_like_thresholds_are_compared_when_a_runs_own_group_is_named(run, tmp_path):
    strict = hf.decide(run, flag_rate=0.1, out=tmp_path / "strict")
    found = hf.compare_runs(run, strict.folder, group="region")
    assert found.changes[0].change.high < -0.05
    assert abs(found.at_like_thresholds[0].change.value) < 0.001


@pytest.mark.parametrize("command", [hf.fit_model, hf.train_model])
def test_an_aim_is_met_on_new_texts_though_the_model_memorised_its_own(command, tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=3000)
    words = rng.integers(3000, size=(3000, 12))
    words[:, 0] = np.where(rng.random(3000) < 0.8, labels, 1 - labels)
    rows = pd.DataFrame({"text": [" ".join(f"w{n}" for n in row) for row in words], "y": labels})
    flags = {"label": "y", "text": "text", "model": "linear", "penalty": 0.1, "flag_rate": 0.15}
    run = command(rows[:1000], test=rows[1000:], out=tmp_path, **flags)
    assert run.metrics["overall"]["flagged"]["value"] == pytest.approx(0.15, abs=0.04)


@pytest.mark.parametrize("guide", ["uniform", "relabel"])
def test_an_aim_is_met_on_new_rows_though_a_network_memorised_its_own(guide, tmp_path):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(5100, 60))).add_prefix("x")
    rows["y"] = (rows["x0"] + rng.normal(size=5100) > 0).astype(int)
    flags = {"label": "y", "guide": guide, "steps": 400, "flag_rate": 0.35}
    run = hf.train_model(rows[:2000], rows[2000:2100], rows[2100:], out=tmp_path, **flags)
    assert run.metrics["overall"]["flagged"]["value"] == pytest.approx(0.35, abs=0.03)


def test_the_same_command_with_another_threshold_trains_nothing(run, sets):
    weights = (run / "model.safetensors").stat().st_mtime_ns
    assert hf.fit_model(*sets, out=run, threshold=0.2, **COLUMNS).record.decision.threshold == 0.2
    assert (run / "model.safetensors").stat().st_mtime_ns == weights


def test_a_copy_leaves_the_run_as_it_was(run, tmp_path):
    copy = hf.decide(run, threshold=0.2, out=tmp_path / "copy")
    assert hf.Run.open(run).record.decision is None
    assert hf.compare_runs(run, copy.folder).changes[1].change.low > 0


def test_a_change_that_is_cut_off_is_completed_by_the_next_reader(run, monkeypatch):
    def move_one(place):
        if (waiting := place / ".revised/metrics.json").exists():
            waiting.replace(place / "metrics.json")
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(folder, "finish_revision", move_one)
        hf.decide(run, threshold=0.2)
    assert hf.Run.open(run).metrics["decision"]["threshold"] == 0.2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([], "Say what to change"),
        (["--recall", 80], "between 0 and 1"),
        (["--threshold", "nan"], "between 0 and 1"),
        (["--recall", 0.8, "--flag-rate", 0.1], "cannot both hold"),
        (["--compare-with", "east"], "no group 'east'"),
    ],
)
def test_a_bad_request_changes_nothing(run, cli, flags, cause):
    before = {path.name: path.read_bytes() for path in run.glob("[!.]*")}
    assert cause in cli("decide", run, *flags, status=2).stderr
    assert {path.name: path.read_bytes() for path in run.glob("[!.]*")} == before


@pytest.mark.parametrize("spelling", [(0, 1), (1, 0), ("no", "yes")])
def test_fit_finds_a_rare_class_and_train_keeps_its_default(people, tmp_path, spelling):
    sets = [people(rows, rows, slope=0.6, level=-2.3) for rows in (3000, 400, 3001)]
    sets = [rows.assign(hired=np.array(spelling)[rows["hired"]]) for rows in sets]
    options, rare = {"label": "hired", "model": "linear"}, str(spelling[1])
    fitted = hf.fit_model(*sets, out=tmp_path / "fit", **options)
    plain = hf.train_model(*sets, out=tmp_path / "train", **options)
    assert rates(plain, "tpr")[rare] < 0.02 and 0.45 < rates(fitted, "tpr")[rare] < 0.8
    assert (plain.metrics["beats_guessing"], fitted.metrics["beats_guessing"]) == (False, True)
    assert any("holdfair decide" in line for line in plain.metrics["verdict"]["actions"])


def test_among_many_classes_a_threshold_flags_the_one_that_is_named(people, tmp_path):
    rows = people(1500, 0)
    rows["hired"] = np.where(rows["hired"], "yes", np.where(rows["noise"] > 0, "later", "no"))
    options = {"split": True, "out": tmp_path / "run", "threshold": 0.1, **COLUMNS}
    with pytest.raises(hf.HoldfairError, match="--positive"):
        hf.fit_model(rows, **options)
    found = hf.predict(hf.fit_model(rows, positive="yes", **options), rows)
    np.testing.assert_allclose(found.filter(like="probability_of").sum(axis=1), 1, atol=1e-5)
    others = np.where(found["probability_of_later"] > found["probability_of_no"], "later", "no")
    assert list(found["prediction"]) == list(
        np.where(found["probability_of_yes"] >= 0.1, "yes", others)
    )


def test_a_run_of_release_1_takes_a_stated_threshold(tmp_path):
    old = shutil.copytree(Path(__file__).parents[1] / "promises/format-1/run", tmp_path / "old")
    with pytest.raises(hf.HoldfairError, match="State one with --threshold"):
        hf.decide(old, recall=0.8)
    stored = pd.read_parquet(hf.decide(old, threshold=0.4).file("predictions.parquet"))
    assert list(stored["prediction"] == "1") == list(stored["probability_of_1"] >= 0.4)


def test_among_many_classes_a_low_floor_keeps_what_the_likeliest_class_found(tmp_path):
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 5, 4000)
    rows = pd.DataFrame(np.eye(5)[labels] + rng.normal(size=(4000, 5))).add_prefix("x")
    rows = rows.assign(hired=np.array(list("abcde"))[labels], region=np.arange(4000) % 2)
    run = hf.fit_model(rows, split=True, positive="a", out=tmp_path / "run", **COLUMNS)
    assert run.record.decision is None
    before = run.metrics["overall"]["flagged"]["value"]
    after = hf.decide(run, min_recall=0.1).metrics["overall"]["flagged"]["value"]
    assert after == pytest.approx(before, abs=0.02)


def test_a_group_without_positives_gets_no_threshold_of_its_own(caplog):
    scores = np.tile(np.linspace(0.01, 0.99, 500), 2)
    groups = np.repeat(["a", "none"], 500)
    rows = pd.DataFrame(
        {
            "score": scores,
            "probability": scores * (groups == "a") + 1e-9,
            "weight": 1.0,
            "group": groups,
        }
    )
    _, own = choose(rows, Rule(recall=0.75, equalise="tpr"))
    assert own["none"] == own["a"] == pytest.approx(0.5, abs=0.01)
    assert "too few positives of 'none'" in caplog.text


def test_a_threshold_flags_only_the_scores_that_reach_it():
    ranking = Ranking.of(pd.DataFrame({"score": [0.9, 0.3], "probability": 1.0, "weight": 1.0}))
    assert ranking.flagged(np.array([0.95, 0.9, 0.7, 0.5, 0.3, 0.1]))[0].tolist() == [
        0,
        1,
        1,
        1,
        2,
        2,
    ]


def test_sites_that_differ_are_not_taken_for_memorised_rows(tmp_path):
    rng, site = np.random.default_rng(0), np.arange(8000) % 8
    rows = pd.DataFrame({"x": rng.normal(size=8000) + site / 2, "site": site})
    rows["y"] = (rows["x"] + rng.normal(size=8000) > 2).astype(int)
    flags = {"label": "y", "entity": "site", "guide": "uniform", "steps": 200, "flag_rate": 0.15}
    new = rows[4000:].assign(site=site[4000:] + 8)
    run = hf.train_model(rows[:4000], test=new, out=tmp_path, **flags)
    assert run.metrics["overall"]["flagged"]["value"] == pytest.approx(0.15, abs=0.03)


def test_classes_that_are_equal_as_numbers_stay_apart():
    assert callers_classes(("1.1", "1.10"), None).tolist() == ["1.1", "1.10"]


def test_a_comparison_on_checks_does_not_ignore_a_threshold():
    stored = Path(__file__).parents[1] / "promises/format-2"
    with pytest.raises(hf.HoldfairError, match="holdfair decide"):
        hf.compare_runs(stored / "trees", stored / "blend-of-trees", threshold=0.9)
