"""However the holdout came about, it does no harm, and what is recorded is used."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import holdfair as hf

FLAGS = "--label", "hired", "--group", "region", "--id", "person", "--ignore", "true"


def checked(train, rows):
    return train.iloc[rows].assign(hired=train["true"].iloc[rows])


def noisy(table, share, seed=0):
    flips = np.random.default_rng([seed, 1]).random(len(table)) < share
    return table.assign(hired=table["true"] ^ 1 * flips)


def record_of(train, holdout, **options):
    return hf.score_rows(train, holdout, guide="best", **options).details["relabelling"]


@pytest.mark.parametrize("seed", range(4))
def test_random_checks_of_weak_text_are_never_taken_for_a_draw_by_class(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(3, 600, p=[0.5, 0.3, 0.2])
    texts = [" ".join(f"w{w}" for w in rng.integers(40 * c, 40 * c + 400, 8)) for c in true]
    given = np.where(rng.random(600) < 0.15, rng.integers(3, size=600), true)
    train = pd.DataFrame({"id": range(600), "text": texts, "y": given})
    holdout = pd.DataFrame({"id": range(150), "y": true[:150]})
    found = hf.check_labels(train, holdout, label="y", text="text", id="id", penalty=1)
    assert len(found.notes) == 1 and found.assumption is None
    assert found.rows["suggested"].value_counts(normalize=True)["0"] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_even_checks_of_a_rare_class_leave_right_labels_alone(seed):
    rng = np.random.default_rng(seed)

    def rows(labels):
        return pd.DataFrame({"x": rng.normal(0.5 * labels), "z": rng.random(len(labels))}).assign(
            y=labels
        )

    train, holdout = rows(1 * (rng.random(2000) < 0.1)), rows(np.arange(300) % 2)
    record = record_of(train, holdout, label="y", drawn="by-class", model="linear")
    assert record["applied"] == "plain"


def test_a_holdout_from_a_few_sites_is_named_and_not_extended(people, columns):
    def at_sites(rows, seed, sites):
        table, rng = people(rows, seed), np.random.default_rng([seed, 2])
        site = rng.choice(sites, rows)
        odds = 3 * table["score"] + np.where(site < 3, 2, -0.5)
        return table.assign(
            site=[f"s{n}" for n in site], hired=1 * (rng.random(rows) < expit(odds))
        )

    train, holdout = at_sites(3000, 0, 30), at_sites(400, 1, 3)
    reference = hf.score_rows(train, holdout, guide="relabel", **columns)
    notes = " ".join(reference.details["relabelling"]["notes"])
    assert "the column 'site'" in notes and "--drawn" in notes
    elsewhere = ~train["site"].isin(holdout["site"])
    assert np.array_equal(reference.values[elsewhere, 1], train["hired"][elsewhere])


def test_equal_ids_with_unlike_inputs_are_refused(people, columns):
    train = people(300, 0)
    unrelated = people(100, 1).assign(person=train["person"][:100])
    with pytest.raises(hf.HoldfairError, match=r"lacks 'noise'.*has 'score' ="):
        hf.check_labels(train, unrelated.drop(columns="noise"), **columns)
    with pytest.raises(hf.HoldfairError, match="has 'noise' ="):
        hf.check_labels(train, train[:100].assign(noise=lambda t: -t["noise"]), **columns)
    assert not hf.check_labels(train, unrelated, **columns).groups[0].checked_again


def test_rounded_top_suspects_are_the_same_rows_and_stand_for_themselves(people, columns):
    train = noisy(people(2000, 0), 0.03)
    suspects = np.argsort((2 * train["hired"] - 1) * train["score"])[:120]
    found = hf.check_labels(train, checked(train, suspects).round({"score": 2}), **columns)
    assert sum(group.checked_again for group in found.groups) == 120
    assert all(np.isnan(group.wrong.value) for group in found.groups)
    changed = np.flatnonzero(found.rows["label"] != found.rows["suggested"])
    assert len(changed) and set(changed) <= set(suspects)


def test_appeals_are_given_apart_or_the_assumption_is_stated(people, columns):
    train = noisy(people(3000, 0), 0.08)
    is_wrong, ungrouped = train["hired"] != train["true"], columns | {"group": "all"}
    train["all"] = "all"
    rng = np.random.default_rng(0)
    sample = checked(train, rng.choice(3000, 150, replace=False))
    appeals = checked(train, np.sort(rng.choice(np.flatnonzero(is_wrong), 100, replace=False)))
    apart = hf.check_labels(train, sample, appeals=appeals, **ungrouped)
    wrong = apart.groups[0].wrong
    assert apart.assumption is None and wrong.low < is_wrong.mean() < wrong.high < 0.15
    mixed = hf.check_labels(train, pd.concat([sample, appeals]), **ungrouped)
    assert "known to be wrong" in mixed.assumption and "--appeals" in " ".join(mixed.notes)
    assert mixed.groups[0].wrong.low < is_wrong.mean() and mixed.groups[0].wrong.value < 0.2
    alone = hf.check_labels(train, appeals, **ungrouped).rows
    assert np.flatnonzero(alone["label"] != alone["suggested"]).tolist() == appeals.index.tolist()


def test_rows_with_the_tables_own_labels_check_nothing(people, columns, tmp_path):
    train = people(1500, 0, missed=0.6)
    with pytest.raises(hf.HoldfairError, match="own labels, so they cannot check"):
        hf.check_labels(train, split=True, **columns)
    run = hf.fit_model(train, split=True, out=tmp_path / "run", **columns)
    assert not run.record.reference and not run.record.concerns


def test_rounds_accumulate_and_their_records_travel_with_the_files(people, cli, tmp_path):
    train, held = people(2000, 0, missed=0.5), []
    train.to_csv(tmp_path / "train.csv", index=False)
    flags = "--train", tmp_path / "train.csv", *FLAGS, "--model", "linear"
    for number in 1, 2:
        path = tmp_path / f"round-{number}.csv"
        cli("plan", "--recheck", "--budget", 150, *flags, *held, "--out", path)
        rows = pd.read_csv(path)
        assert set(rows["round"]) == {number} and len(rows) == 150
        assert (1 / rows["inclusion_probability"]).sum() == pytest.approx(2000, rel=0.2)
        rows.assign(hired=train["true"][rows["row"]].to_numpy()).to_csv(path, index=False)
        held += ["--holdout", path]
    found = json.loads(cli("labels", *flags, *held, "--json").stdout)
    assert sum(group["checked_again"] for group in found["groups"]) == 300
    assert found["biases"] == [{"group": "south", "against": "north", "rate": "missed_positives"}]
    assert found["shares"]["1"]["low"] < train["true"].mean() < found["shares"]["1"]["high"]
    cli("fit", *flags, *held, "--out", tmp_path / "run")
    assert [each.name for each in hf.Run.open(tmp_path / "run").record.encoding.columns] == [
        "noise",
        "score",
    ]


def test_the_next_round_goes_to_the_open_question(people, columns):
    train = people(4000, 0, missed=0.5, south=0.15)
    first = hf.plan_checks(train, budget=300, **columns).rows
    first["hired"] = train["true"][first["row"]].to_numpy()
    second = hf.plan_checks(train, first, budget=300, **columns).rows
    assert np.mean(second["region"] == "south") > np.mean(first["region"] == "south") > 0.25
    assert second["inclusion_probability"].min() > 0.1 * 300 / 4000


def test_many_classes_and_a_model_of_two_steps_accuse_no_holdout(clusters):
    from torch import nn

    sets = [clusters([rows] * 100, seed, apart=8) for seed, rows in enumerate([8, 3])]
    assert len(hf.fit_labels(lambda: nn.Linear(100, 100), *sets, steps=2)) == 800


def test_people_are_the_unit(people, columns):
    biased = []
    for seed in range(6):
        table = noisy(people(400, seed), 0.2, seed).assign(who=range(400))
        train = pd.concat([table] * 8, ignore_index=True).assign(person=range(3200))
        train["noise"] = np.random.default_rng(seed).normal(size=3200)
        holdout = checked(train, np.flatnonzero(train["who"] < 50))
        found = hf.check_labels(train, holdout, entity="who", **columns)
        biased.append(bool(found.biases))
        assert found.groups[0].wrong.high - found.groups[0].wrong.low > 0.15  # rows would give 0.1
    assert not any(biased)
    audit = hf.audit_holdout(
        train, holdout, label="hired", group="region", id="person", entity="who"
    )
    assert sum(group.holdout_rows for group in audit.groups) == 50
    assert (
        hf.plan_checks(train, budget=200, entity="who", **columns).rows["row"].mod(400).nunique()
        > 190
    )


def test_a_correction_must_win_under_every_reading(people, columns):
    """The inputs say nothing, so even classes could be a draw by class, or hidden positives."""
    train, pool = (people(rows, seed).assign(score=0.0) for seed, rows in enumerate([2000, 3000]))
    train["hired"] *= np.arange(2000) % 3 == 0
    holdout = pool.groupby("hired").head(200)
    assert record_of(train, holdout, **columns)["applied"] == "plain"
    assert "its share of the class" in " ".join(record_of(train, holdout, **columns)["notes"])
    assert record_of(train, holdout, drawn="random", **columns)["applied"] == "relabel"
