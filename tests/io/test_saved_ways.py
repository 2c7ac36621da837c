"""One table gives one result, however it was saved."""

import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import holdfair as hf
from holdfair.core import disk
from holdfair.io.layout import Layout
from holdfair.io.reading import read_rows
from holdfair.io.tables import read_table

ROLES = {"label": "hired", "group": "sex"}


def people(rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(18, 70, rows),
            "pay": rng.lognormal(10, 0.4, rows).round(2),
            "score": np.where(rng.random(rows) < 0.1, np.nan, rng.normal(size=rows)),
            "city": rng.choice(["Orléans", "Lyon, Rhône", "Nice"], rows),
            "applied": pd.Timestamp("2023-01-13")
            + pd.to_timedelta(rng.integers(300, size=rows), "D"),
            "remote": rng.random(rows) < 0.5,
            "sex": rng.integers(1, 3, rows),
        }
    )
    return table.assign(hired=1 * (table["age"] + rng.normal(0, 8, rows) > 44))


def as_csv(change=lambda table: table, **options):
    return lambda table, path: change(table).to_csv(path, index=False, **options)


def joined_by_cat(table, path):
    halves = table[:20], table[20:]
    path.write_bytes(b"".join(each.to_csv(index=False).encode("utf-8-sig") for each in halves))


def with_mixed_line_ends(table, path):
    lines = table.to_csv(index=False, lineterminator="\n").split("\n")
    path.write_bytes(("\r\n".join(lines[:9]) + "\n  \n" + "\n".join(lines[9:])).encode())


def with_a_notes_sheet(table, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["Exported in March"]}).to_excel(book, sheet_name="a", index=False)
        table.to_excel(book, sheet_name="data", index=False, startrow=2)


def as_json(**options):
    return lambda table, path: table.to_json(
        path, date_format="iso", double_precision=15, **options
    )


WAYS = {
    "plain.csv": as_csv(),
    "european.csv": as_csv(sep=";", decimal=",", encoding="cp1252", date_format="%d.%m.%Y"),
    "unicode.txt": as_csv(sep="\t", encoding="utf-16", date_format="%m/%d/%Y"),
    "floats.csv": as_csv(lambda table: table.astype({"sex": float, "hired": float, "age": float})),
    "commas.csv": as_csv(lambda t: t.astype({"sex": float, "hired": float}), sep=";", decimal=","),
    "numbered.csv": as_csv(lambda table: table.reset_index(names="Unnamed: 0"), na_rep="\\N"),
    "table.json": as_json(orient="table"),
    "r.csv": as_csv(na_rep="NA", quoting=2),
    "reordered.csv.gz": as_csv(lambda table: table.iloc[:, ::-1].rename(columns=str.upper)),
    "twice.csv": as_csv(lambda table: pd.concat([table, table[["sex"]]], axis=1)),
    "joined.csv": joined_by_cat,
    "mixed.csv": with_mixed_line_ends,
    "book.xlsx": with_a_notes_sheet,
    "columns.json": as_json(),
    "split.json": as_json(orient="split"),
    "lines.jsonl": as_json(orient="records", lines=True),
    "plain.parquet": lambda table, path: table.to_parquet(path),
    "narrow.parquet": lambda table, path: table.astype(
        {"pay": "float32", "score": "float32", "city": "category", "sex": "float32"}
    ).to_parquet(path),
}
TRAIN, NEW = people(150, 0), people(60, 1)
HOLDOUT = pd.concat([TRAIN[:25], NEW[:35]], ignore_index=True)
SCORED = NEW.assign(guess=1 * (NEW["age"] > 40))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ways")
    for role, table in {"train": TRAIN, "holdout": HOLDOUT, "scored": SCORED}.items():
        for way, save in WAYS.items():
            save(table, folder / f"{role}-{way}")
    return lambda role, way: folder / f"{role}-{way}"


def lowered(result):
    return json.dumps(result).lower()


def trained_on(rows, out):
    options = {"model": "linear", "penalty": 1.0, "guide": "uniform"}
    return hf.train_model(rows, test=NEW, out=out, **ROLES, **options)


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    predictions = hf.predict(trained_on(TRAIN, tmp_path_factory.mktemp("run")), NEW)
    return hf.audit_holdout(TRAIN, HOLDOUT, **ROLES).to_dict(), predictions


def every_way_once(test):
    for first, second in zip(WAYS, [*list(WAYS)[1:], "plain.csv"], strict=True):
        test = example(first=first, second=second)(test)
    return test


@pytest.mark.slow
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@every_way_once
@given(first=st.sampled_from(list(WAYS)), second=st.sampled_from(list(WAYS)))
def test_any_two_ways_give_one_audit_one_measure_and_one_model(
    saved, expected, cli, tmp_path, first, second
):
    audit = hf.audit_holdout(saved("train", first), saved("holdout", second), **ROLES)
    assert audit.overlaps[0].rows == 25
    assert lowered(audit.to_dict()) == lowered(expected[0])

    flags = "--label", "hired", "--prediction", "guess", "--group", "sex", "--json"
    measured = json.loads(cli("metrics", saved("scored", second), *flags).stdout)
    assert lowered(measured) == lowered(
        hf.group_metrics("hired", "guess", "sex", data=SCORED).to_dict()
    )

    predicted = hf.predict(
        trained_on(saved("train", first), tmp_path / first), saved("scored", second)
    )
    pd.testing.assert_frame_equal(predicted, expected[1], atol=1e-4)  # float32 keeps 7 digits


def test_rows_that_were_checked_again_are_found_at_another_precision():
    train = TRAIN.assign(id=range(150))
    holdout = train[:60].astype({"pay": "float32", "score": "float32"})
    assert hf.audit_holdout(train, holdout, id="id", **ROLES).checked_again == 60
    groups = hf.check_labels(train, holdout, id="id", **ROLES).groups
    assert sum(group.checked_again for group in groups) == 60


def test_whole_numbers_that_differ_are_never_the_same_row():
    train, holdout = (
        pd.DataFrame({"at": 1_700_000_000 + np.arange(k, 80, 2), "y": [0, 1] * 20}) for k in (0, 1)
    )
    assert hf.audit_holdout(train, holdout, label="y").overlaps[0].rows == 0


def test_a_column_that_cannot_be_typed_is_still_audited_with_a_note():
    train = TRAIN.astype({"age": str})
    train.loc[140, "age"] = "unknown"
    audit = hf.audit_holdout(train, HOLDOUT, **ROLES)
    assert audit.overlaps[0].rows == 25
    assert any("'unknown'" in note and "--missing" in note for note in audit.notes)


@pytest.mark.parametrize("held_bytes", [disk.MOST_HELD_BYTES, 0], ids=["held", "on disk"])
@pytest.mark.parametrize("named", ["", "*/*.parquet"])
def test_a_partitions_folder_is_a_column(tmp_path, monkeypatch, held_bytes, named):
    monkeypatch.setattr(disk, "MOST_HELD_BYTES", held_bytes)
    cities = ["Lyon, Rhône", "Lyon, Rhône", "Nice", None]
    table = pa.table({"x": range(4), "city": cities})
    pq.write_to_dataset(table, root := tmp_path / "year=2024", ["city"])
    rows = read_rows(root / named, "train")
    assert list(rows.columns) == ["x", "city"]
    for each in rows, rows.in_memory():
        assert each.column("city").fillna("").tolist() == [city or "" for city in cities]


@pytest.mark.parametrize("encoding", ["cp1251", "shift_jis"])
def test_a_stated_encoding_is_for_the_files_that_are_not_utf8(tmp_path, encoding):
    for each in encoding, "utf-8":
        (path := tmp_path / "rows.csv.gz").write_bytes(gzip.compress("a,b\nШлюз,1\n".encode(each)))
        assert read_table(path, Layout(encoding=encoding))["a"].tolist() == ["Шлюз"]
    with pytest.raises(hf.HoldfairError, match="'klingon' is no encoding"):
        hf.audit_holdout(path, path, label="b", encoding="klingon")


def test_among_several_tables_a_sheet_is_chosen_by_name_or_by_role(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for title, rows in {"Train": 5, "Holdout": 3, "2023": 4}.items():
            TRAIN[:rows].to_excel(book, sheet_name=title, index=False)
    assert [len(read_rows(path, role)) for role in ("train", "holdout")] == [5, 3]
    assert len(read_rows(path, "train", layout=Layout(sheet="2023"))) == 4
    with pytest.raises(hf.HoldfairError, match="Name one with --sheet"):
        read_rows(path, "test")
    with pytest.raises(hf.HoldfairError, match="Did you mean '2023'"):
        read_rows(path, "test", layout=Layout(sheet="2024"))


def test_columns_of_one_name_that_differ_are_chosen_by_number(tmp_path, cli):
    (path := tmp_path / "rows.csv").write_text("y,p,p,x,x\n1,1,0,5,6\n0,0,1,7,8\n")
    measure = "metrics", path, "--label", "y", "--json", "--prediction"
    assert "'p#1', 'p#2'" in cli(*measure, "p", status=2).stderr
    accuracies = [json.loads(cli(*measure, f"p#{n}").stdout)["accuracy"]["value"] for n in (1, 2)]
    assert accuracies == [1, 0]
    with pytest.raises(hf.HoldfairError, match="--ignore all but one"):
        hf.audit_holdout(path, path, label="y", ignore="p")
    assert hf.audit_holdout(path, path, label="y", ignore=["p", "x#2"]).overlaps[0].rows == 2


def test_a_list_in_a_later_row_is_named(tmp_path, cli):
    (path := tmp_path / "rows.jsonl").write_text('{"g":"a","y":1}\n{"g":["a","b"],"y":0}\n')
    said = cli(
        "metrics", path, "--label", "y", "--prediction", "y", "--group", "g", status=2
    ).stderr
    assert "'g' holds lists or records, as in row 2" in said


def test_too_wide_a_file_is_refused_before_it_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr("holdfair.io.cells._batch", None)
    (path := tmp_path / "wide.csv").write_text((",".join(map(str, range(20_001))) + "\n") * 3)
    with pytest.raises(hf.HoldfairError, match="20,001 columns, and the limit is 20,000"):
        read_table(path)


def test_an_accent_is_one_letter_however_it_is_encoded_and_another_case_is_named(caplog):
    roles = {"label": "hired", "group": "city"}
    decomposed = HOLDOUT.assign(city=HOLDOUT["city"].str.normalize("NFD"))
    audits = [hf.audit_holdout(TRAIN, each, **roles).to_dict() for each in (HOLDOUT, decomposed)]
    assert audits[0] == audits[1] and not caplog.text
    hf.audit_holdout(TRAIN, HOLDOUT.replace("Nice", "NICE"), **roles)
    assert "differ only by letter case" in caplog.text


def test_a_holdout_may_have_dates_as_milliseconds_booleans_for_labels_and_narrow_floats(tmp_path):
    train = TRAIN.assign(pay=(TRAIN["pay"] * 10_000).round())
    holdout = train[:60].astype({"hired": bool, "pay": "float32"})
    holdout["applied"] = (holdout["applied"] - pd.Timestamp(0)) // pd.Timedelta("1ms")
    assert hf.audit_holdout(train, holdout, **ROLES).overlaps[0].rows == 60


def test_scores_may_have_decimal_commas_under_excels_hint(tmp_path, cli):
    (path := tmp_path / "rows.csv").write_bytes("sep=;\ny;p\n1;0,73\n0;0,2\n".encode("utf-16-le"))
    flags = "--label", "y", "--prediction", "p", "--threshold", 0.5, "--encoding", "utf-16-le"
    assert json.loads(cli("metrics", path, *flags, "--json").stdout)["accuracy"]["value"] == 1
