"""Tables as they come: formats, columns and splits."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.io.column_types import read_as
from holdfair.io.sets import Sets
from holdfair.model import encoding
from holdfair.model.encoding import Encoding


@pytest.fixture(scope="module")
def table():
    return pd.DataFrame(
        {
            "key": ["a7", "b2", "c9", "d4"],
            "age": [24, 25, 70, None],
            "pay": [0.125, 0.5, 0.25, 0.75],
            "member": [True, False, True, True],
            "joined": pd.to_datetime(["2020-03-14", "2021-01-02", None, "1999-12-31"]),
            "job": ["NA", "cook", "cook", "=1+1"],
            "y": ["no", "yes", "no", "yes"],
        }
    )


def encoded(given, **options):
    sets, _ = Sets.of(given, **{"label": "y", "id": "key"} | options)
    rows = sets.rows["train"]
    fitted = Encoding.fit(rows, "y", sets.groups, Settings())
    return fitted, fitted.apply(rows, sets.groups)


@pytest.fixture(scope="module")
def unsaved(table):
    return encoded(table)


def packed(compress):
    return lambda table, path: path.write_bytes(compress(table.to_csv(index=False).encode()))


def zipped(table, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("export/rows.csv", table.to_csv(index=False))


def sharded(table, path):
    path.mkdir()
    (path / "_SUCCESS").touch()
    table[:3].to_csv(path / "part-0.csv.gz", index=False)
    table[3:].to_csv(path / "part-1.csv.gz", index=False)


def spelled(**changes):
    return lambda table, path: table.assign(**changes).to_csv(path, index=False)


def dated(form):
    return spelled(joined=lambda table: table["joined"].dt.strftime(form))


def sheet(table, path, **options):
    table.assign(job=table["job"].replace("=1+1", " =1+1")).to_excel(path, index=False, **options)


WRITERS = {
    "rows.tsv": lambda t, path: t.to_csv(path, sep="\t", index=False),
    "german.csv": lambda t, path: t.to_csv(
        path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False
    ),
    "ROWS.PARQUET": lambda t, path: t.to_parquet(path),
    "rows.jsonl": lambda t, path: t.to_json(path, orient="records", lines=True, date_format="iso"),
    "rows.jsonl.gz": lambda t, path: t.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "list.json": lambda t, path: t.to_json(path, orient="records", date_format="iso"),
    "rows.xlsx": sheet,
    "offset.xlsx": lambda t, path: sheet(t, path, startrow=2, startcol=1),
    "rows.csv.gz": packed(gzip.compress),
    "rows.csv.bz2": packed(bz2.compress),
    "rows.csv.xz": packed(lzma.compress),
    "rows.csv.zst": packed(lambda content: pa.compress(content, "zstd", asbytes=True)),
    "rows.zip": zipped,
    "shards": sharded,
    "american.csv": dated("%m/%d/%Y"),
    "short year.csv": dated("%d/%m/%y"),
    "month names.csv": dated("%d-%b-%Y"),
    "written out.csv": dated("%B %d, %Y"),
    "percent.csv": spelled(pay=["12.5%", "50%", "25 %", "75%"]),
    "money.csv": spelled(pay=["$0.125", "$0.50", "$0.25", "$0.75"]),
    "ones.csv": spelled(member=[1, 0, 1, 1]),
    "shouted.csv": spelled(member=["TRUE", "FALSE", "TRUE", "TRUE"]),
}


@pytest.mark.parametrize("name", WRITERS)
def test_however_a_table_is_saved_it_gives_the_same_inputs(table, unsaved, tmp_path, name):
    WRITERS[name](table, tmp_path / name)
    (fitted, clean), (_, read) = unsaved, encoded(tmp_path / name)
    kinds = {column.name: column.kind for column in fitted.columns}
    assert kinds == {
        "age": "numbers",
        "job": "categories",
        "joined": "dates",
        "member": "numbers",
        "pay": "numbers",
    }
    np.testing.assert_array_equal(read.inputs(), clean.inputs())
    assert read.fingerprint == clean.fingerprint
    assert read.names["key"].tolist() == table["key"].tolist()


@pytest.mark.parametrize("header", [False, True])
def test_named_columns_fit_a_file_with_or_without_its_header(table, tmp_path, header):
    (path := tmp_path / "rows.data").write_text(
        "Exported today\n" + table.to_csv(index=False, header=header)
    )
    assert encoded(path, columns=list(table))[1].fingerprint == encoded(table)[1].fingerprint


def two_sheets(table, path):
    with pd.ExcelWriter(path) as book:
        for name in "2020", "2021":
            table.to_excel(book, sheet_name=name)


@pytest.mark.parametrize(
    ("name", "write", "options", "cause"),
    [
        ("a.csv", spelled(joined=["03/04/2020"] * 4), {}, "day or the month first"),
        ("a.csv", spelled(joined=["13/04/2020", "04/13/2020"] * 2), {}, "day or the month first"),
        (
            "a.csv",
            spelled(joined=["2020-02-01"] * 3 + ["2020-02-31"]),
            {},
            "row 4 has '2020-02-31'",
        ),
        ("a.csv", lambda t, path: t.assign(age=5).to_csv(path, header=False), {}, "--columns"),
        ("a.csv", lambda t, path: t.to_csv(path, header=False), {"columns": ["a", "y"]}, "2 names"),
        ("a.xlsx", two_sheets, {}, "sheets '2020', '2021'"),
        ("a.xlsx", spelled(), {}, "not a whole Excel file"),
        ("a.xls", spelled(), {}, "as .xlsx or CSV"),
        (
            "a.csv.gz",
            packed(lambda content: gzip.compress(content)[:-20]),
            {},
            "cannot be unpacked",
        ),
        ("a.jsonl", lambda t, path: path.write_text('{"y": 1}\n{"y": }\n'), {}, "JSON Lines"),
        ("a.csv", spelled(job="x" * 2_100_000), {}, "over 2,000,000 characters"),
        ("a.csv", spelled(), {"band": {"age": [30]}}, "add --group age"),
        ("a.csv", spelled(), {"band": {"age": [30, 20]}, "group": ["age"]}, "rising edges"),
        ("a.csv", spelled(), {"band": {"key": [30]}, "group": ["key"]}, "row 1 has 'a7'"),
        ("a.csv", spelled(), {"inputs": ["y"]}, "cannot be an input"),
        ("a.csv", spelled(), {"ignore": ["jobs"]}, "Did you mean 'job'"),
        ("a.csv", spelled(), {"split": (0.5, 0.5)}, "under 1"),
        ("a.csv", spelled(), {"split": 0.01}, "holdout set would be empty"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(table, tmp_path, name, write, options, cause):
    write(table, tmp_path / name)
    with pytest.raises(HoldfairError, match=cause):
        encoded(tmp_path / name, **options)


@pytest.mark.parametrize(
    ("options", "inputs"),
    [
        ({"group": ["age"], "ignore": ["JOINED", "member"]}, ["job", "pay"]),
        ({"group": ["age"], "inputs": ["pay"], "group_inputs": True}, ["age", "pay"]),
        ({"text": "job", "inputs": "job"}, ["job"]),
        ({"text": "job", "inputs": "pay"}, ["job", "pay"]),
    ],
)
def test_flags_choose_the_inputs(table, options, inputs):
    assert [column.name for column in encoded(table, **options)[0].columns] == inputs


def test_an_edge_belongs_to_the_band_above_it(table):
    _, split = encoded(table, group=["age"], band={"age": [25, 65]})
    assert list(split.group) == ["under 25", "25 to under 65", "65 and over", "(blank)"]


def test_new_rows_follow_the_training_rows_dates_and_letter_case(table):
    fitted, split = encoded(table.assign(joined=table["joined"].dt.strftime("%d/%m/%Y")))
    new = Sets(table[1:2].assign(joined="02/01/2021", job="Cook")).rows["train"]
    np.testing.assert_array_equal(fitted.apply(new).inputs(), split.inputs()[1:2])


def test_a_table_too_large_to_expand_gives_the_same_rows(table, monkeypatch):
    held = encoded(table)[1]
    monkeypatch.setattr(encoding, "_MOST_HELD_VALUES", 0)
    lazy, rows = encoded(table)[1], np.array([3, 0, 3])
    assert not isinstance(lazy.source, np.ndarray)
    assert lazy.shape == held.shape
    np.testing.assert_array_equal(lazy.inputs(rows), held.inputs(rows))


def test_ids_and_copies_of_the_label_are_pointed_out(make_table, caplog):
    table = make_table(500, seed=0).rename(columns={"hired": "y"})
    table = table.assign(key=0, n=range(500), badge=table["y"].map({0: None, 1: "issued"}))
    encoded(table.assign(salary=table["y"] * table["income"]))
    warned = {record.args[0]: record.getMessage() for record in caplog.records}
    assert set(warned) == {"n", "badge", "salary"}
    assert "looks like an id" in warned["n"]
    assert "predicts the label" in warned["badge"]
    with pytest.raises(HoldfairError, match="looks like an id"):
        encoded(table, group=["n"])


def test_a_split_is_stratified_and_loses_no_row():
    table = pd.DataFrame({"g": ["a"] * 900 + ["b"] * 100, "y": [0, 1] * 500})
    sets = Sets(table, labels=["y"], groups=["g"], split=(0.1, 0.2))
    counts = table.assign(split=sets.split_table["split"]).value_counts(["split", "g", "y"])
    assert sets.split_table["row"].tolist() == list(range(1000))
    for name, share in {"train": 0.7, "holdout": 0.1, "test": 0.2}.items():
        assert counts[name].sort_index().tolist() == pytest.approx(
            share * np.repeat([450, 50], 2), abs=1
        )
    assert not Sets(table, split=(0.1, 0.2), split_seed=1).split_table.equals(
        Sets(table, split=(0.1, 0.2)).split_table
    )


def test_a_split_keeps_each_entity_on_one_side():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"person": rng.integers(200, size=2000), "y": rng.integers(2, size=2000)})
    table.loc[:199, "person"] = None
    sides = Sets.of(table, label="y", entity="person", split=True)[0].split_table["split"]
    assert sides.groupby(table["person"]).nunique().max() == 1
    assert sides[:200].nunique() == 3
    assert sides.value_counts().tolist() == pytest.approx([1400, 400, 200], abs=15)


@pytest.mark.parametrize(
    ("trained", "later", "meant"),
    [
        (["1.200,5", "3,25"], ["2.400", "1.500"], [2400, 1500]),
        (["1,200,000", "7"], ["52,000"], [52000]),
    ],
)
def test_new_rows_follow_the_training_rows_commas(trained, later, meant):
    fitted, _ = encoded(pd.DataFrame({"key": "k", "x": trained, "y": [0, 1]}))
    assert read_as(fitted.columns[0].type, pd.Series(later), "new").values.tolist() == meant


@pytest.mark.parametrize("dates", [["12/31/65", "01/20/80"], ["21-03-15", "22-01-02"]])
def test_an_unclear_year_is_refused(table, dates):
    with pytest.raises(HoldfairError, match="four-digit years"):
        encoded(table.assign(joined=dates * 2))


def test_text_and_categories_are_other_inputs(table):
    as_text, as_categories = (encoded(table, **{way: "job"})[1] for way in ("text", "inputs"))
    assert as_text.fingerprint != as_categories.fingerprint
