"""`labels`, rows that were checked again, and choosing those rows."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

import holdfair as hf
from holdfair.labels.page import labels_page


def second_labels(train, rows):
    return train.iloc[rows].assign(hired=train["true"].iloc[rows])


def covers(estimate, wrong):
    return estimate.low <= wrong.mean() <= estimate.high


def test_the_command_keeps_its_contract(people, cli, tmp_path):
    train = people(3000, 0, missed=0.5)
    train.to_csv(tmp_path / "train.csv", index=False)
    people(1000, 1).to_csv(tmp_path / "holdout.csv", index=False)
    flags = ["--train", tmp_path / "train.csv", "--holdout", tmp_path / "holdout.csv"]
    flags += ["--label", "hired", "--group", "region", "--inputs", "score", "--id", "person"]
    found = json.loads(cli("labels", *flags, "--json", "--out", tmp_path / "rows.csv").stdout)
    north, south = found["groups"]
    assert (south["group"], south["rows"]) == ("south", (train["region"] == "south").sum())
    assert 0.3 < south["missed_positives"]["low"] < 0.5 < south["missed_positives"]["high"] < 0.75
    assert north["wrong"]["low"] == south["false_positives"]["low"] == 0
    assert south["commonest_mistake"] == {"label": "0", "suggested": "1"}
    assert found["biases"] == [{"group": "south", "against": "north", "rate": "missed_positives"}]
    rows = pd.read_csv(tmp_path / "rows.csv")
    assert (
        rows[["person", "label"]].to_numpy().tolist()
        == train[["person", "hired"]].to_numpy().tolist()
    )
    assert roc_auc_score(train["hired"] != train["true"], rows["probability_wrong"]) > 0.95
    assert rows["rank"][rows["probability_wrong"].idxmax()] == 1
    assert "The labels of 'south' are biased." in cli("labels", *flags, "--model", "linear").stdout


def test_rows_that_were_checked_again_say_more_than_a_count_of_them(people, columns, caplog):
    train = people(2000, 0, missed=0.4, invented=0.1)
    again = second_labels(train, np.arange(500))
    check = hf.check_labels(train, again[["hired", "person"]][::-1], **columns)
    south, ours = check.groups[1], train[:500].query("region == 'south'")
    differs = ours["hired"] != ours["true"]
    assert (south.checked_again, south.disagreeing) == (len(ours), differs.sum())
    counted = binomtest(differs[ours["true"] == 1].sum(), ours["true"].sum()).proportion_ci()
    assert south.missed_positives.high - south.missed_positives.low < counted.high - counted.low
    assert check.rows["suggested"][:500].astype(int).tolist() == again["hired"].tolist()
    assert check.rows["rank"][:500].min() == 1501
    assert "same inputs" not in caplog.text


def test_the_interval_for_missed_positives_covers(people, columns):
    """One draw cannot test it, since one in twenty is meant to miss."""
    covered = 0
    for seed in range(15):
        train = people(2000, seed, missed=0.4, invented=0.1)
        south = hf.check_labels(train, second_labels(train, np.arange(500)), **columns).groups[1]
        missed = train.query("region == 'south' and true")["hired"] == 0
        covered += covers(south.missed_positives, missed)
    assert covered >= 13


def test_the_audit_tells_a_second_check_from_a_leak(people):
    train, options = people(600, 0, missed=0.5), {"label": "hired", "inputs": ["score", "noise"]}
    again = second_labels(train, np.arange(200))
    audit = hf.audit_holdout(train, again, id="person", entity="person", **options)
    assert (audit.checked_again, audit.shared_rows, audit.findings) == (200, 0, ())
    assert audit.disagreeing == (train["hired"] != train["true"])[:200].sum()
    assert "name their --id" in hf.audit_holdout(train, again, **options).findings[0].remedy
    numbered_alike = people(200, 1).assign(person=train["person"][:200])
    assert hf.audit_holdout(train, numbered_alike, id="person", **options).checked_again == 0
    tested = hf.audit_holdout(train, again, test=again, id="person", **options)
    assert [finding.kind for finding in tested.findings] == ["shared_rows"] * 2


def test_an_id_that_cannot_be_looked_up_is_named(people, columns):
    holdout = pd.DataFrame({"person": ["p0-1", "p9"], "hired": [0, 1]})
    with pytest.raises(hf.HoldfairError, match="'p9' is not in `train`"):
        hf.check_labels(people(50, 0), holdout, **columns)


def test_a_thin_group_is_told_how_many_rows_would_do(people, columns):
    train = people(4000, 0, missed=0.5)
    north = np.flatnonzero(train["region"] == "north")[:400]
    south = np.flatnonzero(train["region"] == "south")
    thin = hf.check_labels(train, second_labels(train, np.r_[north, south[:6]]), **columns)
    needs = [group.rows_needed for group in thin.groups]
    assert needs[0] == 0 < needs[1] < 400
    more = second_labels(train, np.r_[north, south[: 6 + needs[1]]])
    assert [group.rows_needed for group in hf.check_labels(train, more, **columns).groups] == [0, 0]


def test_planned_checks_find_more_mistakes_and_leave_the_estimate_sound(people, columns):
    train = people(4000, 0, missed=0.2, invented=0.1)
    rows = hf.plan_checks(train, budget=600, **columns).rows
    design = ["inclusion_probability", "round"]
    assert list(rows) == ["row", "person", "region", "hired", *design, "score", "noise"]
    wrong, is_south = train["hired"] != train["true"], train["region"] == "south"
    assert wrong[rows["row"]].mean() > 1.5 * wrong.mean()
    checked = rows.assign(hired=train["true"][rows["row"]].to_numpy())
    check = hf.check_labels(train, checked, **columns)
    assert covers(check.groups[1].wrong, wrong[is_south])
    assert check.groups[1].wrong.high < wrong[rows["row"]][is_south].mean()
    further = hf.plan_checks(train, checked, budget=300, **columns).rows
    assert not set(further["row"]) & set(rows["row"])


def test_checking_only_the_suspects_teaches_nothing_of_the_rest(people, columns):
    train = people(2000, 0, invented=0.3)
    suspects = np.flatnonzero((train["hired"] == 1) & (train["score"] < -0.5))
    check = hf.check_labels(train, second_labels(train, suspects), **columns)
    assert (check.groups[1].wrong.low, check.groups[1].wrong.high) == (0, 1)
    changed = check.rows["label"] != check.rows["suggested"]
    assert changed.any()
    assert set(np.flatnonzero(changed)) <= set(suspects)


@pytest.mark.slow
@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("south", [0.4, 0.03])
def test_intervals_cover_and_even_noise_is_no_bias(again, south, people, columns):
    covered, biased = [], []
    for seed in range(60):
        train = people(2000, seed)
        train["hired"] ^= np.random.default_rng([seed, 1]).binomial(1, 0.15 * (seed % 2), 2000)
        odds = np.where(train["region"] == "south", south / 0.4, (1 - south) / 0.6)
        rows = train.sample(400, weights=odds, random_state=seed).index
        holdout = second_labels(train, rows) if again else people(400, 100 + seed, south=south)
        check, wrong = hf.check_labels(train, holdout, **columns), train["hired"] != train["true"]
        for group in check.groups:
            ours = train["region"] == group.group
            covered += [covers(group.wrong, wrong[ours])]
            covered += [covers(group.missed_positives, wrong[ours & (train["true"] == 1)])]
        biased.append(bool(check.biases))
    assert np.mean(covered) >= 0.9
    assert np.mean(biased) <= 0.05


@pytest.mark.parametrize(("in_the_south", "is_biased"), [(0.17, False), (0.3, True)])
def test_with_every_row_checked_a_chance_difference_is_still_no_bias(
    in_the_south, is_biased, people, columns
):
    train = people(1000, 0)
    rank = train.groupby(["region", "true"])["noise"].rank(pct=True)
    train["hired"] ^= 1 * (rank <= np.where(train["region"] == "south", in_the_south, 0.15))
    check = hf.check_labels(train, second_labels(train, np.arange(1000)), **columns)
    north, south = check.groups
    assert south.wrong.low > north.wrong.high
    assert bool(check.biases) == bool(check.sources[0].fails) == is_biased


def test_a_tiny_group_without_mistakes_hides_no_bias(people, columns):
    train = people(1000, 0, missed=0.6)
    train.loc[(train["region"] == "north") & (train.index % 25 == 0), "hired"] ^= 1
    train.loc[train.query("region == 'north' and hired == true").index[:8], "region"] = "isle"
    check = hf.check_labels(train, second_labels(train, np.arange(1000)), **columns)
    assert ("south", "north") in [(bias.group, bias.against) for bias in check.biases]


def test_a_bias_is_found_where_the_intersections_are_too_thin_to_show_it(people, columns):
    train = people(3000, 0, missed=0.5).assign(month=np.arange(3000) % 12)
    flags = columns | {"group": ["region", "month"]}
    check = hf.check_labels(train, second_labels(train, np.arange(240)), **flags)
    assert not check.biases
    assert [bias["group"] for bias in check.attribute_biases] == ["south"]
    assert labels_page(check.to_dict()).verdict.headline == "The labels of 'south' are biased."


def test_the_true_shares_of_several_classes_add_up(people, columns):
    train = people(1500, 0)
    train["true"] += train["noise"] > 1
    train["hired"] = train["true"].where(train.index % 4 > 0, 0)
    check = hf.check_labels(train, second_labels(train, np.arange(150)), **columns)
    for shares in check.shares, *(group.shares for group in check.groups):
        assert sum(each.value for each in shares.values()) == pytest.approx(1)


def test_a_bias_of_one_attribute_hides_none_of_an_unrelated_intersection(people, columns, tmp_path):
    train = people(6000, 0, missed=0.5).assign(shift=np.arange(6000) % 8)
    is_hidden = (train["region"] == "north") & (train["shift"] == 0) & (train["noise"] > 0.4)
    train.loc[is_hidden, "hired"] = 0
    train.loc[(train["region"] == "south") & (train["shift"] == 0), "hired"] = train["true"]
    flags = columns | {"group": ["region", "shift"], "drawn": "random"}
    hf.fit_model(train, second_labels(train, np.arange(3000)), out=tmp_path, **flags)
    biases = hf.Reference.load(tmp_path).details["relabelling"]["biases"]
    assert {bias["group"] for bias in biases} == {"south", "north & 0"}


def test_a_value_that_two_attributes_share_is_named_with_its_own(people, columns):
    train = people(3000, 0, missed=0.5)
    train["born"] = np.where(train.index % 2, "south", "north")
    flags = columns | {"group": ["region", "born"]}
    check = hf.check_labels(train, second_labels(train, np.arange(1000)), **flags)
    assert [bias["group"] for bias in check.attribute_biases] == ["region: south"]
