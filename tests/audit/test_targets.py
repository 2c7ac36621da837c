import numpy as np
import pandas as pd
import pytest

from holdfair import HoldfairError
from holdfair.io.targets import target_shares


def rows(**counts):
    return pd.DataFrame({"g": np.repeat(list(counts), list(counts.values()))})


CROSSED = pd.DataFrame(
    [("f", "old")] * 1 + [("f", "young")] * 3 + [("m", "old")] * 4 + [("m", "young")] * 2,
    columns=["sex", "age"],
)


@pytest.mark.parametrize(
    ("target", "held", "share"),
    [
        ("train", 5, 0.8),
        ("equal", 8, 0.5),
        ("auto", 8, 0.8),
        ("auto", 6, 0.6),
        ("auto", 5, 0.5),
        ("auto", 10, 0.8),
        ("auto", 1, 0.5),
        ({"a": 30, "b": 10}, 5, 0.75),
    ],
)
def test_each_rule_gives_its_worked_share(target, held, share):
    shares = target_shares(target, rows(a=80, b=20), rows(a=held, b=10 - held))
    assert shares == pytest.approx({"a": share, "b": 1 - share})


def test_auto_without_a_holdout_is_the_training_rows():
    assert target_shares("auto", rows(a=3, b=1), None) == {"a": 0.75, "b": 0.25}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "G,share\n01,75%\nNA,25%\n"),
        ("t.csv", "count;group\n300;01\n100;NA\n"),
        ("t.csv", "name,people\n01,3\nNA,1\n"),
        ("t.json", '{"01": 0.75, "NA": 0.25}'),
        ("t.toml", "[g]\n01 = 3\nNA = 1"),
    ],
)
def test_every_kind_of_file_gives_the_same_shares(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert target_shares(tmp_path / name, rows(**{"01": 1, "NA": 1})) == {"01": 0.75, "NA": 0.25}


def test_raking_meets_both_margins_and_keeps_the_odds_ratio(tmp_path):
    (tmp_path / "t.csv").write_text(
        "attribute,group,share\nsex,f,1\nsex,m,1\nage,old,20\nage,young,80\n"
    )
    shares = target_shares(tmp_path / "t.csv", CROSSED)
    (fo, fy, mo, my) = shares.values()
    assert (fo + fy, fo + mo, fo * my / (fy * mo)) == pytest.approx((0.5, 0.2, 1 / 6))
    assert pytest.approx(shares) == target_shares(
        {"sex": {"f": 1, "m": 1}, "age": {"old": 2, "young": 8}}, CROSSED
    )


def test_intersections_and_one_attribute_alone(tmp_path):
    (tmp_path / "t.csv").write_text("age,sex,share\nold,f,1\nyoung,f,1\nold,m,2\nyoung,m,0\n")
    wanted = {"f & old": 0.25, "f & young": 0.25, "m & old": 0.5, "m & young": 0}
    assert target_shares(tmp_path / "t.csv", CROSSED) == target_shares(wanted, CROSSED) == wanted
    assert target_shares({"f": 1, "m": 1}, CROSSED)["f & old"] == pytest.approx(0.125)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ({"north": 1, "suoth": 1}, "names 'suoth'.*Did you mean 'south'"),
        ({"north": 2, "south": -1}, "'south' must be a number, 0 or more"),
        ({"north": 1, "south": "half"}, "'south' must be a number"),
        ({"north": 0, "south": 0}, "add up to 0"),
        ({"north": 1}, "leaves out 'south'"),
        ({"h": {"north": 1}}, "not a --group"),
        ("equall", "Did you mean 'equal'"),
    ],
)
def test_a_bad_target_is_refused_with_its_cause(target, cause):
    with pytest.raises(HoldfairError, match=cause):
        target_shares(target, rows(north=2, south=2))


def test_margins_that_no_rows_can_meet_are_refused():
    tied = pd.DataFrame({"x": ["a", "b"], "y": ["c", "d"]})
    with pytest.raises(HoldfairError, match="No mix"):
        target_shares({"x": {"a": 1, "b": 1}, "y": {"c": 9, "d": 1}}, tied)
