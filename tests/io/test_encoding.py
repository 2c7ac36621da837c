from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.io.reading import read_rows
from holdfair.io.rows import Rows
from holdfair.model.encoding import Encoding


def rows(**columns):
    return Rows("rows.csv", pd.DataFrame(columns))


def fit(train, groups=()):
    """A few rows count three times, since a value that fewer rows have is not stored."""
    copies = pd.concat([train.table] * (3 if len(train) < 10 else 1), ignore_index=True)
    return Encoding.fit(replace(train, table=copies), "y", groups, Settings())


def test_a_class_keeps_its_id_where_another_is_absent():
    encoding = fit(rows(x=[1, 2, 3], y=["ant", "bee", "cat"]))
    assert encoding.apply(rows(x=[1, 2], y=["cat", "ant"])).labels.tolist() == [2, 0]


def test_a_misspelled_class_is_refused_with_its_near_match():
    encoding = fit(rows(x=[1, 2], y=["high", "low"]))
    with pytest.raises(HoldfairError, match=r"Row 2 .* 'high\.'.* Did you mean 'high'"):
        encoding.apply(rows(x=[1, 2], y=["low", "high."]))


def test_every_split_has_the_training_rows_encoding():
    encoding = fit(rows(colour=["blue", "red"], size=["1", "3"], y=[0, 1]))
    later = encoding.apply(rows(size=[5, None], colour=["red", "green"], y=[0, 0]))
    assert later.inputs().tolist() == [[0, 1, 3], [0, 0, 0]]


def test_labels_and_groups_are_not_inputs():
    train = rows(x=[1, 3], g=["a", "b"], y=[0, 1])
    assert fit(train, ["g"]).apply(train, ["g"]).inputs().tolist() == [[-1], [1]]


@pytest.mark.parametrize(
    "written", [["1200,5", "3,25", "?"], ["1,200.5", "3.25", "NA"], ["1.200,5", "3,25", None]]
)
def test_numbers_are_read_as_people_write_them(written):
    clean, train = rows(x=[1200.5, 3.25, None], y=[0, 1, 0]), rows(x=written, y=[0, 1, 0])
    assert fit(train) == fit(clean)
    assert fit(train).apply(train).fingerprint == fit(clean).apply(clean).fingerprint


@pytest.mark.parametrize(
    "written", ["\N{MINUS SIGN}1200500", "(1200500)", "1200500-", "-1\N{NO-BREAK SPACE}200 500"]
)
def test_a_negative_number_is_read_as_spreadsheets_write_it(written):
    assert fit(rows(x=[written, "3"], y=[0, 1])) == fit(rows(x=[-1200500, 3], y=[0, 1]))


@pytest.mark.parametrize(
    ("values", "warning"),
    [
        (["2.143", "231"], "'2.143' is read as a decimal point"),
        ([f"A-{number}" for number in range(60)], "looks like an id or free text"),
        (["2.143", "231", "2.14", "7"], ""),
    ],
)
def test_a_doubtful_reading_of_a_column_is_named(values, warning, caplog):
    train = rows(x=values, y=[0, 1] * (len(values) // 2))
    fit(train).apply(train)
    assert warning in caplog.text
    assert bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": ["1,200", "3,250"], "y": [0, 1]}, "thousands or decimals"),
        ({"x": ["1"] * 19 + ["l2"], "y": [0, 1] * 10}, "row 20 has 'l2'"),
        ({"x": [1.0] * 19 + [np.inf], "y": [0, 1] * 10}, "row 20 has 'inf'"),
        ({"x": [1, 2, 3], "y": ["a", None, "b"]}, "Row 2 .* no value for the label"),
        ({"x": [1, 2, 3], "y": ["yes", "Yes", "no"]}, "both 'Yes' and 'yes'"),
        ({"x": [1, 2], "y": [1, 1]}, "1 distinct value"),
        ({"y": [0, 1]}, "no columns besides"),
    ],
)
def test_doubtful_values_are_refused(columns, cause):
    train = rows(**columns)
    with pytest.raises(HoldfairError, match=cause):
        fit(train).apply(train)


def test_the_fingerprint_follows_the_rows_and_not_the_file_type(tmp_path, make_table):
    table = make_table(50, seed=0).rename(columns={"hired": "y"})
    table.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    table[table.columns[::-1]].to_parquet(tmp_path / "rows.parquet")
    table[::-1].to_csv(tmp_path / "reversed.csv", index=False)
    read = [read_rows(tmp_path / n, "train") for n in ("rows.csv", "rows.parquet", "reversed.csv")]
    csv, parquet, reordered = (fit(each).apply(each).fingerprint for each in read)
    assert csv == parquet != reordered


def test_an_image_is_the_only_input_and_class_names_come_from_the_file(tmp_path, write_images):
    images = np.random.default_rng(0).integers(256, size=(3, 6, 6, 3), dtype=np.uint8)
    path = write_images(
        tmp_path / "a.parquet", images, {"y": ["dog", "cat"]}, y=[0, 1, 0], leak=[0, 1, 0]
    )
    train = read_rows(path, "train")
    split = fit(train).apply(train)
    np.testing.assert_array_equal(split.inputs(), images)
    assert [split.classes[label] for label in split.labels] == ["dog", "cat", "dog"]


def test_row_ids_survive_draws():
    train = rows(x=[10, 20, 30, 40], y=[0, 1, 0, 1])
    whole = fit(train).apply(train)
    part = whole.take(np.array([3, 1, 2])).take(np.array([0, 2]))
    assert (part.ids.tolist(), part.labels.tolist()) == ([3, 2], [1, 0])
    np.testing.assert_array_equal(part.inputs(), whole.inputs()[[3, 2]])


def test_rare_categories_are_summed_up_in_a_line_for_each_file(cli, tmp_path):
    for seed, role in enumerate(["train", "test"]):
        codes = np.random.default_rng(seed).integers(0, 400, (1500, 6))
        table = pd.DataFrame(codes).map("c{}".format).add_prefix("code").assign(y=codes[:, 0] % 2)
        table.to_csv(tmp_path / f"{role}.csv", index=False)
    files = [f"--{role}={tmp_path / role}.csv" for role in ("train", "test")]
    flags = ["--label", "y", "--guide", "uniform", "--steps", 1, "--out", tmp_path / "run"]
    said = cli("train", *files, *flags).stderr.splitlines()
    assert len(said) == 3 and "only the commonest 200" in said[0]
