"""Planted situations, and the headline that each must get in the terminal, JSON and HTML."""

import html
import json

import numpy as np
import pandas as pd
import pytest

import holdfair as hf

FLAGS = ["--label", "ill", "--prediction", "flagged", "--group", "ward"]


def planted(rows=4000, ill=0.3, **rates):
    """Each ward's recall and false positive rate, exactly."""
    parts = []
    for ward, (tpr, fpr, *own_rows) in rates.items():
        size = own_rows[0] if own_rows else rows
        for label, count, rate in (1, round(ill * size), tpr), (0, round((1 - ill) * size), fpr):
            flagged = 1 * (np.arange(count) < round(rate * count))
            parts.append(pd.DataFrame({"ill": label, "flagged": flagged, "ward": ward}))
    return pd.concat(parts, ignore_index=True)


def verdict_on(table, **options):
    return hf.group_metrics("ill", "flagged", "ward", data=table, **options).verdict


SITUATIONS = {
    "useless": (planted(a=(0.3, 0.3), b=(0.31, 0.3)), "does no better than guessing."),
    "inverted": (planted(a=(0.2, 0.8), b=(0.2, 0.8)), "does worse than guessing."),
    "none flagged": (planted(a=(0, 0), b=(0, 0)), "finds none of the true cases of 'ill'."),
    "all flagged": (
        planted(a=(1, 1), b=(1, 1)),
        "flags every row, which is no better than guessing.",
    ),
    "a few found": (
        planted(50_000, 0.11, a=(0.003, 0), b=(0.003, 0)),
        "finds almost none of the true cases of 'ill'.",
    ),
    "useless and uneven": (planted(a=(0.2, 0.2), b=(0.6, 0.6)), "does no better than guessing."),
    "false alarms": (
        planted(a=(0.8, 0.1), b=(0.8, 0.3)),
        "gives more false positives for ward 'b'.",
    ),
    "misses": (planted(a=(0.8, 0.1), b=(0.5, 0.1)), "misses more true cases for ward 'b'."),
    "one ward flagged more": (
        planted(a=(0.5, 0.23), b=(0.72, 0.45)),
        "gives more false positives for ward 'b', and misses more true cases for ward 'a'.",
    ),
    "too few rows": (planted(7, a=(1, 0.2), b=(0.5, 0.2)), "There are too few rows to show that"),
    "too few for a gap": (
        planted(60, a=(0.9, 0.1), b=(0.8, 0.1)),
        "No gap between groups is shown, but these rows cannot rule one out.",
    ),
    "fine": (
        planted(8000, a=(0.9, 0.1), b=(0.9, 0.1)),
        "beats guessing, and finds 90% of the true cases. It serves these groups alike",
    ),
}
TONES = {"too few rows": "unclear", "too few for a gap": "unclear", "fine": "clear"}
SKILLED = "false alarms", "misses", "one ward flagged more", "too few for a gap", "fine"


def headline_everywhere(said, document, folder):
    headline = document["verdict"]["headline"]
    assert " ".join(said.split()).startswith(headline)
    assert f"<h2>{headline}</h2>" in html.unescape((folder / "report.html").read_text())
    return headline


@pytest.mark.parametrize("name", SITUATIONS)
def test_each_situation_gets_its_headline(name, cli, tmp_path):
    table, wanted = SITUATIONS[name]
    table.to_parquet(file := tmp_path / "rows.parquet")
    document = json.loads(cli("metrics", file, *FLAGS, "--json").stdout)
    said = cli("metrics", file, *FLAGS, "--out", tmp_path / "out").stdout
    assert wanted in headline_everywhere(said, document, tmp_path / "out")
    assert document["verdict"]["tone"] == TONES.get(name, "problem")
    assert document["beats_guessing"] is (name in SKILLED)


@pytest.fixture
def run_of(cli, write_people, tmp_path):
    def run(command, *flags, **labels):
        said = cli(command, *write_people(**labels), *flags, "--out", tmp_path / "run")
        document = hf.Run.open(tmp_path / "run").metrics
        return headline_everywhere(said.stdout, document, tmp_path / "run"), document, said.stderr

    return run


def test_biased_labels_come_before_the_gap_that_they_cause(run_of):
    headline, document, _ = run_of("train", "--model", "linear", missed=0.6)
    assert headline == "The training labels of region 'south' look biased."
    assert "misses more true cases for region 'south'" in str(document["verdict"]["reasons"])


def test_fit_says_whose_labels_it_had_to_correct(run_of):
    headline, document, _ = run_of("fit", "--model", "linear", missed=0.6)
    assert headline == "The training labels of 'south' are biased."
    assert any("that the holdout corrected" in line for line in document["verdict"]["reasons"])


def test_a_bias_is_told_by_the_one_attribute_that_it_follows(run_of):
    flags = "--model", "linear", "--group", "noise", "--band", "noise=1"
    assert run_of("fit", *flags, missed=0.6)[0] == "The training labels of 'south' are biased."


@pytest.mark.parametrize("command", ["fit", "train"])
def test_sound_labels_are_not_blamed(run_of, command):
    assert run_of(command, "--model", "linear")[0].startswith("The model beats guessing")


def test_a_holdout_that_is_coded_the_other_way_round_is_named(run_of):
    headline, _, warnings = run_of("train", "--model", "linear", flipped=True)
    assert headline == "The holdout's labels contradict the training rows'."
    assert "coded the other way round" in warnings


def test_a_model_that_such_a_holdout_ruined_is_told_first(run_of):
    headline, document, _ = run_of("train", "--steps", 100, "--repair", "none", flipped=True)
    assert not document["beats_guessing"] and "guessing" in headline
    assert "contradict" in str(document["verdict"]["reasons"])


def test_no_audit_clears_such_a_holdout(cli, write_people):
    said = cli("audit", *write_people(flipped=True), "--check", status=3).stdout
    assert said.strip().startswith("The holdout's labels contradict the training rows'.")


def test_a_forecast_from_models_that_find_nothing_is_no_comfort(people):
    train, holdout = (people(rows, rows).assign(score=0.0) for rows in (3000, 400))
    audit = hf.forecast_harm(train, holdout, label="hired", group="region", model="linear")
    assert (audit.passed, audit.forecast_beats_guessing) == (False, False)
    assert "no better than guessing" in audit.verdict.headline
    assert "no harm" not in audit.to_json()


def test_the_reader_says_which_error_is_the_harm():
    table = SITUATIONS["one ward flagged more"][0]
    assert verdict_on(table, harm="miss").headline.endswith("more true cases for ward 'a'.")
    alarms = verdict_on(table, harm="false-alarm")
    assert alarms.headline == "The model gives more false positives for ward 'b'."
    assert "The other error is uneven too" in alarms.affected[-1]


def test_findings_are_ranked_by_the_rows_that_they_affect():
    table = planted(sound=(0.9, 0.1, 20_000), many=(0.75, 0.1, 6000), few=(0.3, 0.1, 200))
    first, second = hf.group_metrics("ill", "flagged", "ward", data=table).disparities
    assert (first.group, second.group) == ("many", "few")
    assert first.excess.value == pytest.approx(1800 * ((5400 + 18) / 6060 - 0.75))


def test_a_group_of_18_rows_sets_no_headline_unless_it_is_asked_to():
    table = planted(8000, a=(0.9, 0.1), b=(0.9, 0.1), tiny=(0, 1, 18))
    found = hf.group_metrics("ill", "flagged", "ward", data=table)
    assert "No gap" in found.verdict.headline
    assert "Not judged, with under 30 rows: ward 'tiny'." in found.verdict.affected
    assert (found.tprd.worst, found.headline_gaps["tprd"].value) == ("tiny", 0)
    assert "'tiny'" in verdict_on(table, smallest_group=10).headline
    assert hf.group_metrics("ill", "flagged", "ward", data=table, smallest_group=20).tprd.value == 0


def test_groups_are_compared_with_the_one_that_is_named():
    table = planted(best=(0.9, 0.1, 2000), usual=(0.8, 0.1, 20_000), worst=(0.6, 0.1))
    found = hf.group_metrics("ill", "flagged", "ward", data=table, compare_with="Best")
    assert {each.group: round(each.tpr.value, 9) for each in found.differences} == {
        "usual": -0.1,
        "worst": -0.3,
    }
    assert {(each.group, each.against) for each in found.disparities} == {
        ("usual", "best"),
        ("worst", "best"),
    }


def test_an_intersection_is_told_only_where_no_attribute_explains_it():
    def told(**rates):
        table = planted(**rates)
        groups = {"sex": table["ward"].str[0], "age": table["ward"].str[1]}
        return {
            each.group
            for each in hf.group_metrics(table["ill"], table["flagged"], groups).disparities
        }

    good, bad = (0.9, 0.1), (0.6, 0.1)
    assert told(fo=bad, fy=bad, mo=good, my=good) == {"f"}
    assert told(fo=bad, fy=good, mo=good, my=bad) == {"f & o", "m & y"}


def test_classes_go_by_the_names_given():
    table = SITUATIONS["none flagged"][0]
    assert "cases of 'readmitted'" in verdict_on(table, class_names={1: "readmitted"}).headline


def test_a_class_that_is_never_found_is_no_all_clear():
    labels = np.repeat(["ant", "bee", "moth"], [9000, 9000, 100])
    found = hf.group_metrics(
        labels, np.where(labels == "moth", "ant", labels), np.arange(18_100) % 2
    )
    assert found.beats_guessing
    assert found.verdict.headline == "The model almost never finds class 'moth'."


def test_groups_that_are_treated_alike_seldom_raise_an_alarm():
    rng, alarms = np.random.default_rng(0), 0
    for count in [2, 5, 50] * 20:
        labels = rng.random(4000) < 0.4
        flagged, groups = (
            rng.random(4000) < np.where(labels, 0.7, 0.2),
            rng.integers(0, count, 4000),
        )
        alarms += (
            hf.group_metrics(labels, flagged, groups).to_dict()["verdict"]["tone"] == "problem"
        )
    assert alarms <= 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"compare_with": "nowhere"}, "no group 'nowhere' to compare with"),
        ({"compare_with": ["a", "b"]}, "only one group"),
        ({"class_names": {7: "x"}}, "no class '7'"),
        ({"harm": "misses"}, "Did you mean 'miss'"),
        ({"smallest_group": 0}, "1 or more"),
        ({"smallest": 5}, "Unknown option"),
    ],
)
def test_terms_that_cannot_be_met_are_refused(options, cause):
    with pytest.raises(hf.HoldfairError, match=cause):
        verdict_on(SITUATIONS["misses"][0], **options)


def test_a_model_that_finds_little_gets_no_all_clear():
    verdict = verdict_on(planted(20_000, a=(0.06, 0.001), b=(0.06, 0.001)))
    assert (
        verdict.headline
        == "The model beats guessing, but finds only 6% of the true cases of 'ill'."
    )


def test_a_group_without_negatives_is_not_cleared_of_false_positives():
    table = planted(8000, a=(0.8, 0.1), b=(0.8, 0.1), c=(0.8, 0.1)).query("ward != 'c' or ill == 1")
    verdict = verdict_on(table, harm="false-alarm")
    assert verdict.to_dict()["tone"] == "unclear"
    assert "Not judged, with nothing but true cases: ward 'c'." in verdict.affected


def test_the_two_sides_of_a_threshold_are_no_gap_between_groups():
    table = planted(a=(0.6, 0.1))
    assert hf.group_metrics(table["ill"], table["flagged"]).verdict.headline.endswith(
        "no groups to compare."
    )


def test_a_tiny_group_to_compare_with_hides_no_gap():
    table = planted(tiny=(1, 0, 10), a=(0.8, 0.1), b=(0.5, 0.1))
    assert verdict_on(table, compare_with=np.array(["tiny"])).headline.endswith("for ward 'b'.")
