import gzip

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from holdfair import HoldfairError
from holdfair.io import archives
from holdfair.io.reading import find_shards, read_rows
from holdfair.io.tables import read_table, write_table

CLEAN = {"code": ["01", "1", "#7"], "area": ["NA", "None", "EU"], "note": ["'a", "b'", "c, d"]}


def read(tmp_path, content, name="rows.csv"):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(tmp_path / name)


@pytest.mark.parametrize(
    "content",
    [
        "code,area,note\n01,NA,'a\n1,None,b'\n#7,EU,\"c, d\"\n",
        "\ufeffcode;area;note\r\n01;NA;'a\r\n1;None;b'\r\n#7;EU;c, d\r\n",
        "code\tarea\tnote\n01\tNA\t'a\n1\tNone\tb'\n#7\tEU\tc, d",
        "Staff list\n\ncode,area,note\n01,NA,'a\n1,None,b'\n#7,EU,\"c, d\"\n",
        "Staff list,,\n,,\ncode,area,note\n01,NA,'a\n\n1,None,b'\n,,\n#7,EU,\"c, d\"\n,,\n",
        "code, area, note,\n01, NA, 'a,\n1, None, b',\n#7, EU,\"c, d\",\n",
    ],
    ids=["plain", "excel", "tabs", "title", "padded title and empty rows", "spaces"],
)
def test_however_a_table_is_saved_its_text_is_kept(tmp_path, content):
    assert read(tmp_path, content).to_dict("list") == CLEAN


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", "Line 3 .* has 2 fields"),
        ("a,b,c\n1,2,3\n4,5,6,7\n7,8,9\n", "Line 3 .* has 4 fields"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8,9,1\n", "Line 4 .* has 4 fields"),
        ("a,b\n" + "1,2\n" * 30_000 + "1,2,3\n", "Line 30002 .* has 3 fields"),
        ("<!DOCTYPE html>\n<html><body>404, not found</body></html>", "is a web page"),
        ("name,n\nann,1\nbo,2\nTotal,3\n", "row of totals"),
        ("a,b\n1,2\nb,a\n2,1\n", "header in another order"),
        ("a,b\n", "no rows"),
        ("", "no rows"),
        (",\n,\n", "no rows"),
        ("a,b\nШлюз для лыж,2\n".encode("cp1251"), "--encoding"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_broken_table_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(HoldfairError, match=cause):
        read(tmp_path, content)


def test_a_web_page_saved_as_parquet_is_named(tmp_path):
    with pytest.raises(HoldfairError, match="is a web page"):
        read(tmp_path, "<html><body>Sign in</body></html>", "rows.parquet")


def test_a_name_with_brackets_is_not_a_pattern(tmp_path):
    read(tmp_path, "a,b\nwrong,file\n", "rows1.csv")
    assert read(tmp_path, "a,b\n1,2\n", "rows[1].csv").to_dict("list") == {"a": ["1"], "b": ["2"]}


def test_shards_join_in_name_order_and_splits_stay_apart(tmp_path):
    for name, values in {"train-1": [3], "train-0": [1, 2], "test-0": [9]}.items():
        pd.DataFrame({"x": values}).to_parquet(tmp_path / f"{name}.parquet")
    assert read_rows(tmp_path, "train").table["x"].tolist() == [1, 2, 3]
    assert read_rows(tmp_path, "test").table["x"].tolist() == [9]
    assert read_rows(tmp_path / "train-*.parquet", "holdout").table["x"].tolist() == [1, 2, 3]
    with pytest.raises(HoldfairError, match="none is the holdout split"):
        read_rows(tmp_path, "holdout")


@pytest.mark.parametrize("hidden", [".ipynb_checkpoints", "_temporary"])
def test_a_copy_in_a_hidden_folder_is_no_shard(tmp_path, hidden):
    (tmp_path / hidden).mkdir()
    for folder in tmp_path, tmp_path / hidden:
        pd.DataFrame({"x": [1, 2]}).to_parquet(folder / "part-0.parquet")
    assert read_rows(tmp_path, "train").table["x"].tolist() == [1, 2]


def test_written_text_cannot_run_in_a_spreadsheet(tmp_path):
    write_table(pd.DataFrame({"class": ["=1+1", "-1", "ok"], "x": [-1, 2, 3]}), tmp_path / "o.csv")
    assert (tmp_path / "o.csv").read_text().split() == ["class,x", "'=1+1,-1", "-1,2", "ok,3"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("tags\ty\n" + "a,b,c\t0\n" * 3, {"tags": ["a,b,c"] * 3, "y": ["0"] * 3}),
        ("a;b\n" + "1,0;60,5\n" * 3, {"a": ["1,0"] * 3, "b": ["60,5"] * 3}),
        (",text\n0,good\n1,bad\n", {"(unnamed)": ["0", "1"], "text": ["good", "bad"]}),
    ],
)
def test_neither_commas_in_values_nor_the_folders_name_change_the_columns(
    tmp_path, content, expected
):
    (tmp_path / "split=train").mkdir()
    assert read(tmp_path, content, "split=train/rows.csv").to_dict("list") == expected


def test_a_stray_quote_does_not_swallow_rows(tmp_path):
    with pytest.raises(HoldfairError, match="runs on into the next row"):
        read(tmp_path, 'text\ty\n"great film\t1\nfine\t1\nso bad"\t0\n', "rows.tsv")


def test_long_ids_survive_a_missing_one(tmp_path):
    ids = [1234567890123456789, 1234567890123456790, None]
    pq.write_table(pa.table({"id": ids, "x": [1, 2, 3]}), tmp_path / "rows.parquet")
    write_table(read_table(tmp_path / "rows.parquet"), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == [f"{ids[0]},1", f"{ids[1]},2", ",3"]


def test_a_compressed_table_may_not_grow_without_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1000)
    with pytest.raises(HoldfairError, match="over 200 times its size"):
        read(tmp_path, gzip.compress(b"a,b\n" + b"0,0\n" * 500_000), "rows.csv.gz")


def test_half_a_character_in_json_is_refused(tmp_path):
    with pytest.raises(HoldfairError, match="surrogates"):
        read(tmp_path, r'{"a": "\ud800"}', "rows.jsonl")


def test_parquet_columns_of_one_name_are_refused(tmp_path):
    pq.write_table(pa.table([[1], [2]], ["a", "a"]), path := tmp_path / "rows.parquet")
    with pytest.raises(HoldfairError, match="several columns are named 'a'"):
        read_table(path)


def test_a_sheets_errors_and_unworked_formulas_are_named(tmp_path, caplog):
    pd.DataFrame({"a": [1, 2], "b": [3, "#DIV/0!"]}).to_excel(path := tmp_path / "a.xlsx", index=0)
    assert read_table(path)["b"].isna().tolist() == [False, True]
    assert "in 1 cell, read as empty" in caplog.text
    pd.DataFrame({"a": [1, 2], "b": [3, "=A3+1"]}).to_excel(path, index=False)
    with pytest.raises(HoldfairError, match=r"formula in B3 .* no saved value"):
        read_table(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a|b\nx|2,5\n2,5|7", {"a": ["x", "2,5"], "b": ["2,5", "7"]}),
        ("a,b,c\n1,2,3,\n4,5,6,\n", {"a": ["1", "4"], "b": ["2", "5"], "c": ["3", "6"]}),
        ('a,b\r\n"1\r\n2",3\n4,5\r', {"a": ["1\r\n2", "4"], "b": ["3", "5"]}),
    ],
)
def test_the_header_is_never_taken_for_a_title_or_a_short_row(tmp_path, content, expected):
    assert read(tmp_path, content).to_dict("list") == expected


def test_a_table_beside_parquet_shards_is_not_passed_over_silently(make_table, tmp_path, caplog):
    make_table(30, 0).to_parquet(tmp_path / "part-0.parquet")
    make_table(30, 1).to_csv(tmp_path / "part-1.csv", index=False)
    assert find_shards(tmp_path, "train") == [tmp_path / "part-0.parquet"]
    assert "not 'part-1.csv'" in caplog.text
