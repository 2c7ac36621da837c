import bz2
import gzip
import io
import json
import lzma
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.io.reading import read_rows

from .harness import attempt, folder_of
from .strategies import damaged, odd_values, one_damaged, zipped

TABLE = pd.DataFrame({"id": [1, 2, 3], "pay": [0.5, None, 2.5], "job": ["cook", "NA", "é"]})
LINES = TABLE.to_json(orient="records", lines=True).encode()
PACKED = {
    "rows.jsonl.gz": gzip.compress(LINES, mtime=0),
    "rows.jsonl.bz2": bz2.compress(LINES),
    "rows.jsonl.xz": lzma.compress(LINES),
    "rows.jsonl.zst": pa.compress(LINES, "zstd", asbytes=True),
    **{f"{method}.zip": zipped({"rows.jsonl": LINES}, method) for method in (0, 8, 12, 14)},
}
PANDAS = pa.Table.from_pandas(TABLE).schema.metadata[b"pandas"]
FEATURES = json.dumps({"info": {"features": {"id": {"names": ["a", "b", "c", "d"]}}}})


def read(name, content):
    with folder_of({name: content}) as folder:
        return read_rows(folder / name, "train").table


def parquet(table=TABLE, **metadata):
    file = io.BytesIO()
    pq.write_table(pa.table(table).replace_schema_metadata(metadata), file)
    return file.getvalue()


def workbook_parts():
    TABLE.to_excel(file := io.BytesIO(), index=False)
    with zipfile.ZipFile(file) as book:
        return {name: book.read(name) for name in book.namelist() if "docProps" not in name}


PARTS = workbook_parts()
SHEET = "xl/worksheets/sheet1.xml"


@given(st.one_of(st.tuples(st.just(name), damaged(each)) for name, each in PACKED.items()))
def test_a_damaged_compressed_table_is_whole_or_refused(file):
    table = attempt(read, *file)
    if table is not None and not file[0].endswith(".zst"):  # whose checksum is optional
        assert table.equals(read("rows.jsonl", LINES))


@given(damaged(LINES))
def test_damaged_json_lines_give_a_row_for_each_line(content):
    table = attempt(read, "rows.jsonl", content)
    if table is not None:
        assert len(table) == sum(bool(line.strip()) for line in content.splitlines())


def is_kept_whole(value):
    """A record becomes columns, and a list of one becomes its value."""
    return not (isinstance(value, dict) or (isinstance(value, list) and len(value) < 2))


VALUES = odd_values().filter(is_kept_whole)


@given(st.lists(st.dictionaries(st.sampled_from(["a", "b", ""]), VALUES), max_size=4))
def test_any_records_keep_their_values(records):
    lines = [json.dumps(record, default=str) for record in records]
    table = attempt(read, "rows.jsonl", "\n".join(lines))
    if table is not None:
        rows = zip(table.to_dict("index").values(), records, strict=True)
        assert [json.dumps({name: row[name] for name in record}) for row, record in rows] == lines


@given(
    st.one_of(
        damaged(parquet()),
        damaged(PANDAS).map(lambda text: parquet(pandas=text)),
        damaged(FEATURES).map(lambda text: parquet(huggingface=text)),
        odd_values("info", "features", "id", "names").map(
            lambda odd: parquet(
                huggingface=json.dumps({"info": {"features": {"id": {"names": odd}}}}, default=str)
            )
        ),
    )
)
def test_damaged_parquet_keeps_its_rows_or_is_refused(content):
    table = attempt(read, "rows.parquet", content)
    assert table is None or len(table) == len(TABLE)


@pytest.mark.filterwarnings("ignore::UserWarning:openpyxl")
@given(
    st.one_of(
        damaged(zipped(PARTS)),
        one_damaged(PARTS).map(zipped),
        damaged(PARTS[SHEET]).map(lambda sheet: zipped(PARTS | {SHEET: sheet})),
    )
)
def test_a_damaged_workbook_gives_named_columns_or_is_refused(content):
    table = attempt(read, "rows.xlsx", content)
    assert table is None or (len(table) and table.columns.is_unique)


@pytest.mark.parametrize(
    "metadata",
    [
        {"pandas": "{"},
        {"pandas": PANDAS.replace(b"pandas_type", b"x")},
        {"huggingface": "{"},
        {"huggingface": '{"info": {"features": {"id": {"names": 1}}}}'},
    ],
)
def test_damaged_parquet_metadata_is_refused(metadata):
    with pytest.raises(HoldfairError, match="not a whole Parquet file"):
        read("rows.parquet", parquet(**metadata))


def test_an_unknown_attribute_in_a_sheet_is_refused():
    sheet = PARTS[SHEET].replace(b"activeCell", b"activeCel")
    with pytest.raises(HoldfairError, match="not a whole Excel file"):
        read("rows.xlsx", zipped(PARTS | {SHEET: sheet}))
