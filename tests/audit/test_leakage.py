import re

import numpy as np
import pandas as pd
import pytest

from holdfair import HoldfairError, audit_holdout


def kinds(train, holdout, **more):
    audit = audit_holdout(train, holdout, label="hired", group="region", **more)
    return [finding.kind for finding in audit.findings], audit.shared_rows


def coarse(rows, seed):
    """So few distinct rows that a third of any sample repeats the training rows."""
    rng = np.random.default_rng(seed)
    sizes = {"age": 50, "hours": 50, "region": 2, "hired": 2}
    return pd.DataFrame({name: rng.integers(size, size=rows) for name, size in sizes.items()})


def test_one_copied_row_of_fine_measurements_is_a_leak_whatever_its_label(make_table):
    train, holdout = make_table(600, 0), make_table(200, 1)
    assert kinds(train, holdout) == ([], 0)
    copy = train[:1].assign(hired=1 - train.hired[0])
    assert kinds(train, pd.concat([holdout, copy])) == (["shared_rows"], 1)


def test_rows_match_across_file_types_and_column_orders(make_table):
    train = make_table(100, 0)
    as_text = train.astype(str).assign(income=train.income.map("{:.4f}".format))
    assert kinds(train, as_text[train.columns[::-1]])[1] == 100


def test_chance_repeats_are_counted_and_only_an_excess_is_an_alarm():
    train, holdout = coarse(1000, 0), coarse(400, 1)
    found, shared = kinds(train, holdout)
    assert not found and 100 < shared < 170
    assert kinds(train, pd.concat([holdout[:200], train[:200]]))[0] == ["shared_rows"]


def test_a_holdout_balanced_by_copying_is_found(make_table):
    holdout = make_table(100, 1)
    assert kinds(make_table(600, 0), pd.concat([holdout, holdout[:20]]))[0] == ["duplicates"]


def test_the_test_rows_are_checked_against_both_other_splits(make_table):
    train, holdout = make_table(600, 0), make_table(200, 1)
    audit = audit_holdout(train, holdout, label="hired", test=pd.concat([train[:3], holdout[:5]]))
    assert [round(finding.value * finding.support) for finding in audit.findings] == [3, 5]


def test_entities_match_by_spelling_and_blanks_match_nothing(make_table):
    train = make_table(100, 0).assign(person=[None, *range(1, 100)])
    holdout = make_table(100, 1).assign(person=["", "01", *map(str, range(100, 198))])
    assert kinds(train, holdout, entity="person")[0] == []
    holdout.loc[5, "person"] = "7"
    assert kinds(train, holdout, entity="person")[0] == ["shared_entities"]


def test_without_inputs_shared_rows_are_undefined():
    table = coarse(100, 0)[["region", "hired"]]
    assert kinds(table, table) == ([], None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: table.assign(hired="high."), "Did you mean 'high'"),
        (lambda table: table.assign(hired=None), "Row 1 of `holdout` has no value"),
        (lambda table: table.drop(columns="age"), "no column 'age'"),
        (lambda table: table[:0], "at least one row"),
    ],
)
def test_a_holdout_that_training_would_refuse_is_refused(change, cause):
    train = coarse(10, 0).assign(hired=["high", "low"] * 5)
    with pytest.raises(HoldfairError, match=cause):
        kinds(train, change(train))


def test_the_shares_of_entities_are_shares_of_entities(cli, tmp_path):
    for name, first in ("train", 0), ("holdout", 1000):
        people = np.arange(400) // 4
        regions = np.where(people < 80, "north", "south")
        table = pd.DataFrame(
            {"person": first + people, "region": regions, "x": first + np.arange(400)}
        )
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = "--train", tmp_path / "train.csv", "--holdout", tmp_path / "holdout.csv"
    printed = cli("audit", *files, "--group", "region", "--entity", "person").stdout
    assert re.search(r"north.* 80 +80 +80\.0 +80\.0", printed) and "more even" not in printed
