"""Tables as other tools export them, and workbooks as holdfair writes them."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from holdfair import HoldfairError
from holdfair.core import disk
from holdfair.io.layout import Layout
from holdfair.io.reading import as_rows
from holdfair.io.tables import read_table, write_table

EXPORTS = {
    "turk.csv": '"sex","y","p","note","Approve","Reject"\r\n"m",0,0,"a:7;b:9"\r\n'
    '"f",1,1,"a:7;b:9"\r\n"f",1,0,"a:7;b:9"\r\n"m",0,0,"a:7;b:9"\r\n',
    "reviewed.csv": "sex,y,p,Approve,Reject\nm,0,0\nf,1,1,x,\nf,1,0\nm,0,0\n",
    "r.txt": '"sex" "y" "p"\n"m" 0 0\n"f" 1 1\n"f" 1 0\n"m" 0 0\n',
    "r_numbered.txt": '"sex" "y" "p"\n"1" "m" 0 0\n"2" "f" 1 1\n"5" "f" 1 0\n"9" "m" 0 0\n',
    "r_numbered.tsv": "sex\ty\tp\n1\tm\t0\t0\n2\tf\t1\t1\n3\tf\t1\t0\n4\tm\t0\t0\n",
    "r.csv": '"","sex","y","p"\n"1","m",0,0\n"2","f",1,1\n"3","f",1,0\n"4","m",0,0\n',
    "aligned.txt": "sex  y  p\n  m  0  0\n  f  1  1\n  f  1  0\n  m  0  0\n",
    "euros.csv": "sex,y,p,fee\nm,0,0,€33\nf,1,1,€5\nf,1,0,€120\nm,0,0,€5\n",
}
RECORDS = [
    {"label": ["idea"], "data": {"text": "add it", "user": {"id": 1234567890123456789}}},
    {"label": ["bug"], "data": {"text": "it broke", "user": {"id": None}}},
    {"label": [], "data": None},
]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_measured_as_the_clean_table_is(cli, tmp_path, name):
    (path := tmp_path / name).write_bytes(EXPORTS[name].encode("cp1252"))
    clean = {"sex": list("mffm"), "y": list("0110"), "p": list("0100")}
    assert read_table(path)[list(clean)].to_dict("list") == clean
    flags = "--label", "y", "--prediction", "p", "--group", "sex", "--json"
    assert json.loads(cli("metrics", path, *flags).stdout)["accuracy"]["value"] == 0.75


def test_names_without_fields_are_named(tmp_path, caplog):
    (path := tmp_path / "turk.csv").write_text(EXPORTS["turk.csv"], newline="")
    assert read_table(path)["Reject"].isna().all()
    assert "most rows end before 'Approve', 'Reject'" in caplog.text


def test_a_comma_in_every_row_is_not_taken_for_row_numbers(tmp_path):
    (path := tmp_path / "rows.csv").write_text("name,y\nLee, Ann,1\nRoy, Bo,0\n")
    with pytest.raises(HoldfairError, match=r"Line 2 .* has 3 fields where the header has 2"):
        read_table(path)


@pytest.mark.parametrize("name", ["rows.csv", "rows.txt"])
def test_one_column_of_sentences_is_not_cut_at_its_spaces(tmp_path, name):
    (path := tmp_path / name).write_text("text\nso good\nso bad\nnot bad\n")
    assert read_table(path).to_dict("list") == {"text": ["so good", "so bad", "not bad"]}


@pytest.fixture(params=["lines", "by number", "parquet", "large parquet", "frame", "records"])
def nested(request, tmp_path, monkeypatch):
    if request.param in ("frame", "records"):
        return pd.DataFrame(RECORDS) if request.param == "frame" else RECORDS
    if "parquet" in request.param:
        monkeypatch.setattr(disk, "MOST_HELD_BYTES", 0 if "large" in request.param else 1000)
        pq.write_table(pa.Table.from_pylist(RECORDS), path := tmp_path / "rows.parquet")
    elif request.param == "lines":
        (path := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    else:
        (path := tmp_path / "rows.json").write_text(json.dumps(dict(enumerate(RECORDS))))
    return path


def test_fields_have_dotted_names_and_a_list_of_one_is_its_value(nested):
    rows = as_rows(nested, "train")
    assert {name: rows.column(name).dropna().tolist() for name in rows.columns} == {
        "label": ["idea", "bug"],
        "data.text": ["add it", "it broke"],
        "data.user.id": [1234567890123456789],
    }


def test_a_records_name_stands_for_its_fields(nested):
    def inputs(**options):
        return as_rows(nested, "train", layout=Layout.of(options)).input_names("label", [])

    assert inputs(text="data.text") == inputs(inputs="data") == ["data.text", "data.user.id"]
    assert inputs(ignore="data.user") == ["data.text"]


def test_a_row_with_two_labels_is_named():
    with pytest.raises(HoldfairError, match="as in row 2"):
        as_rows([{"y": ["a"]}, {"y": ["a", "b"]}], "train").labels("y")


def test_a_long_zstd_window_is_named(tmp_path):
    # RFC 8878: the magic number, no flags, a window of 2 ** 31 bytes, and one last raw block.
    content = b"a,b\n1,2\n"
    block = (len(content) << 3 | 1).to_bytes(3, "little") + content
    (path := tmp_path / "rows.csv.zst").write_bytes(
        b"\x28\xb5\x2f\xfd\0" + bytes([21 << 3]) + block
    )
    with pytest.raises(HoldfairError, match="zstd -d --long=31"):
        read_table(path)
    path.write_bytes(b"\x28\xb5\x2f\xfd\0" + bytes([10 << 3]) + block)
    assert read_table(path).to_dict("list") == {"a": ["1"], "b": ["2"]}


def test_a_workbook_keeps_ids_whole_and_text_as_text(tmp_path):
    text = {
        "code": ["007", "0", "1e5", "1234567890123456789"],
        "=note": ["=1+1", "#N/A", "a\x0cb\r\nc", "@x"],
    }
    table = pd.DataFrame(text).assign(
        long=np.array([1234567890123456789, 1, 2, 3]),
        share=[0.25, np.nan, np.inf, 1],
        day=pd.Timestamp("2020-12-31"),
        zoned=pd.Timestamp("2020-12-31", tz="UTC"),
    )
    write_table(table, path := tmp_path / "rows.xlsx")
    sheet = openpyxl.load_workbook(path).active
    assert {(cell.data_type, cell.number_format) for cell in sheet["A"] + sheet["B"]} == {
        ("s", "@")
    }
    assert [cell.value for cell in sheet[2]][2:5] == [
        "1234567890123456789",
        0.25,
        datetime.datetime(2020, 12, 31),
    ]
    assert read_table(path)[list(text)].to_dict("list") == text


def test_text_that_a_workbook_would_cut_is_refused(tmp_path):
    with pytest.raises(HoldfairError, match="32,767 characters"):
        write_table(pd.DataFrame({"text": ["a" * 32_768]}), tmp_path / "rows.xlsx")
    assert not list(tmp_path.iterdir())
