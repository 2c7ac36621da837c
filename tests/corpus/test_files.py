"""Kept rows come out whole and in order, from whatever an engineer holds."""

import gzip
import json
from datetime import date
from pathlib import Path

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import holdfair as hf
from holdfair.core.files import write_text
from holdfair.corpus import reading

pytestmark = pytest.mark.usefixtures("small_blocks")


def read(path):
    if str(path).endswith(".parquet"):
        return pq.read_table(path).to_pylist()
    return [json.loads(line) for line in pa.input_stream(str(path)).read().splitlines()]


def groups_in(result):
    return {each["group"]: each["kept_rows"] for each in json.loads(result.stdout)["groups"]}


@pytest.fixture(scope="module")
def expected(rows, trusted):
    return [rows[row] for row in hf.select_text(rows, trusted, keep=0.5, group="lang").kept]


@pytest.mark.parametrize(
    ("train", "out"),
    [
        ("train.jsonl", "kept.parquet"),
        ("shards", "kept.jsonl.gz"),
        ("shards/*-*", "kept.jsonl"),
        ("shards", "kept.parquet"),
        ("train.parquet", "kept.jsonl.zst"),
        ("train.parquet", "kept.parquet"),
    ],
)
def test_the_layout_changes_nothing(select, rows, expected, write_lines, train, out):
    pq.write_table(pa.Table.from_pylist(rows), "train.parquet", row_group_size=70)
    write_lines("shards/part-2.json.gz", rows[:100])
    pq.write_table(pa.Table.from_pylist(rows[100:200]), "shards/part-9.parquet")
    with pa.output_stream("shards/part-10.jsonl.zst") as stream:
        stream.write(Path(write_lines("rest.jsonl", rows[200:])).read_bytes())
    for name in "part-11.jsonl", "_SUCCESS", "README.md", ".hidden.jsonl":
        Path("shards", name).write_text("" if "part" in name else "no data")
    assert not select("--train", train, "--group=lang", "--out", out).stderr
    assert read(out) == expected


@pytest.mark.parametrize("hold", [pd.DataFrame, pa.Table.from_pylist, datasets.Dataset.from_list])
def test_rows_in_memory_give_the_same(rows, trusted, expected, hold, tmp_path):
    hf.select_text(hold(rows), hold(trusted), keep=0.5, group="lang", out=tmp_path / "kept.jsonl")
    assert read(tmp_path / "kept.jsonl") == expected


@pytest.mark.skipif(not hasattr(pa, "string_view"), reason="this pyarrow has no views")
def test_text_may_be_held_as_views(rows, trusted, tmp_path):
    message = pa.struct({"role": pa.string_view(), "content": pa.string_view()})
    chats = [[{"role": "assistant", "content": row["text"]}] for row in rows[:40]]
    table = pa.table({"text": pa.array(chats, pa.large_list(message))})
    hf.select_text(table, trusted, keep=1, out=tmp_path / "kept.parquet")
    assert read(tmp_path / "kept.parquet") == table.to_pylist()


def test_positions_are_those_of_a_shuffled_data_set(rows, trusted):
    shuffled = datasets.Dataset.from_list(rows).shuffle(seed=0)
    kept = shuffled.select(hf.select_text(shuffled, trusted, keep=0.5).kept)
    assert set(kept["junk"]) == {""}


def test_lines_keep_their_spelling(select, rows):
    lines = [
        f'{{ "text" :{json.dumps(row["text"])}, "n{at % 3}": 1.10, "big": {10**30}}}'.encode()
        for at, row in enumerate(rows[:40])
    ]
    lines.append('{"text": "half a pair \\ud83d and a break \u2028 within"}'.encode())
    content = (
        b"\xef\xbb\xbf" + b"\r\n \r\n".join(lines[:20]) + b"\n" * 120_000 + b"\n".join(lines[20:])
    )
    Path("odd.jsonl").write_bytes(content)
    select("--train=odd.jsonl", "--keep=1", "--out=kept.jsonl", "--report=report")
    assert Path("kept.jsonl").read_bytes() == b"\n".join(lines) + b"\n"
    assert Path("odd.jsonl").read_bytes() == content


def test_parquet_gets_every_field_that_any_row_has(select, rows, write_lines):
    late = [row | {"meta": {"a": 1}} for row in rows[:399]] + [
        rows[399] | {"meta": {"b": "x"}, "n": 2}
    ]
    select("--train", write_lines("late.jsonl", late), "--keep=1", "--out=kept.parquet")
    assert read("kept.parquet")[-1] == late[-1] | {"meta": {"a": None, "b": "x"}}
    write_lines("late.jsonl", [*late, rows[0] | {"n": "two"}])
    said = select("--train=late.jsonl", "--keep=1", "--out=mixed.parquet", status=2).stderr
    assert "Give --out a .jsonl file" in said
    assert not list(Path().glob("*mixed*"))


def test_parquet_keeps_its_types(select, rows):
    extra = {"day": pa.array([date(2020, 1, 2)] * 400), "raw": pa.array([b"\xff"] * 400)}
    table = pa.table({"text": pa.array([row["text"] for row in rows], pa.large_string()), **extra})
    pq.write_table(table.replace_schema_metadata({"made": "here"}), "typed.parquet")
    select("--train=typed.parquet", "--keep=1", "--out=kept.parquet")
    assert pq.read_table("kept.parquet").equals(pq.read_table("typed.parquet"), check_metadata=True)
    assert "type bytes" in select("--train=typed.parquet", "--out=kept.jsonl", status=2).stderr


@pytest.mark.parametrize("nest", [dict, json.dumps])
def test_a_group_may_be_nested_or_absent(select, rows, write_lines, nest):
    nested = [
        {"text": row["text"]} | ({} if row["lang"] == "hau" else {"meta": nest({"l": row["lang"]})})
        for row in rows
    ]
    result = select("--train", write_lines("n.jsonl", nested), "--group=meta.l", "--json")
    assert groups_in(result) == {"eng": 80, "rus": 40, "zho": 40, "(blank)": 40}


def test_a_group_may_be_in_a_parquet_map(rows, trusted):
    meta = pa.array([[("l", row["lang"])] for row in rows], pa.map_(pa.string(), pa.string()))
    table = pa.Table.from_pylist(rows).append_column("meta", meta)
    groups = hf.select_text(table, trusted, keep=0.5, group="meta.l").groups
    assert [group.kept_rows for group in groups] == [80, 40, 40, 40]


def test_a_folder_of_partitions_names_its_groups(select, rows):
    pq.write_to_dataset(pa.Table.from_pylist(rows), "parts", partition_cols=["lang"])
    result = select("--train=parts", "--group=lang", "--out=kept.parquet", "--json")
    assert groups_in(result) == {"eng": 80, "hau": 40, "rus": 40, "zho": 40}
    assert all(row == rows[row["id"]] for row in read("kept.parquet"))


CHATS = {
    "openai": lambda ask, say: [
        {"role": "system", "content": "You are a helpful and honest assistant. " * 20},
        {"role": "user", "content": ask},
        {"role": "assistant", "content": say},
    ],
    "sharegpt": lambda ask, say: [{"from": "human", "value": ask}, {"from": "gpt", "value": say}],
    "parts": lambda ask, say: [
        {"role": role, "content": [{"type": "image", "text": None}, {"type": "text", "text": text}]}
        for role, text in (("user", ask), ("assistant", say))
    ],
}


@pytest.mark.parametrize("layout", [*CHATS, "prompt"])
def test_responses_are_judged_and_prompts_are_not(select, rows, expected, layout):
    def laid_out(row):
        ask = "0123 4567 89ab cdef " * 30
        return row | (
            {"text": CHATS[layout](ask, row["text"])} if layout in CHATS else {"ask": ask}
        )

    pq.write_table(pa.Table.from_pylist([laid_out(row) for row in rows]), "chats.parquet")
    flags = [] if layout in CHATS else ["--prompt=ask"]
    select("--train=chats.parquet", "--group=lang", *flags, "--out=kept.parquet")
    kept = read("kept.parquet")
    assert kept == [laid_out(rows[row["id"]]) for row in kept]
    assert (len(kept), {row["junk"] for row in kept}) == (len(expected), {""})


def test_one_answer_to_many_questions_is_no_copy(rows, trusted):
    answers = [{"ask": row["text"], "text": "Yes."} for row in rows[:30]] * 2
    selection = hf.select_text(answers, trusted, prompt="ask", keep=0.5)
    assert selection.to_dict()["doubted"]["copy"] == {"rows": 30, "kept_rows": 0}


def test_empty_texts_are_counted_and_never_kept(select, rows, write_lines):
    empty = [{"text": ""}, {"text": " \n"}, {"text": None}, {"title": "no text"}, {"text": []}]
    write_lines("train.jsonl", empty + rows[:50])
    document = json.loads(select("--keep=1", "--out=kept.jsonl", "--json").stdout)
    assert (document["rows"], document["empty_rows"], document["kept_rows"]) == (55, 5, 50)
    assert "The budget is 55 rows, and only 50 could be kept." in document["notes"]
    assert read("kept.jsonl") == rows[:50]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"text": "cut off', "is not JSON"),
        (b'{"text": "a"} {"text": "b"}', "is not JSON"),
        (b'["text"]', "is not a JSON object"),
        (b'{"text": "\xe9"}', "is not UTF-8"),
        (b"[" * 20_000, "cannot be read"),
        (b'{"text": 7}', "neither text nor"),
        (b'{"text": [{"content": "no role"}]}', "neither text nor"),
        (b'{"text": "a", "lang": ["x", "y"]}', "holds several values"),
    ],
    ids=range(8),
)
def test_a_malformed_line_is_named_and_nothing_is_written(select, line, cause):
    Path("bad.jsonl.gz").write_bytes(gzip.compress(Path("train.jsonl").read_bytes() + b"\n" + line))
    write_text(Path("kept.jsonl"), "earlier")
    before = set(Path().iterdir())
    said = select(
        "--train=bad.jsonl.gz", "--group=lang", "--out=kept.jsonl", "--report=r", status=2
    )
    assert all(part in said.stderr for part in ("Line 402 of", "bad.jsonl.gz", cause))
    assert (set(Path().iterdir()), Path("kept.jsonl").read_text()) == (before, "earlier")


@pytest.mark.parametrize("name", ["cut.jsonl.gz", "cut.jsonl.zst", "cut.parquet"])
def test_a_truncated_file_is_named(select, name):
    select("--keep=1", "--out", name)
    Path(name).write_bytes(Path(name).read_bytes()[:-500])
    assert name in select("--train", name, status=2).stderr


def test_an_endless_record_is_refused_before_it_is_read_to_its_end(select, monkeypatch):
    monkeypatch.setattr(reading, "MOST_RECORD_BYTES", 1 << 20)
    content = gzip.compress(b'{"text": "a"}\n{"text": "' + b"a" * (4 << 20))
    Path("long.jsonl.gz").write_bytes(content[:-100])  # whose end would be called damaged
    said = select("--train=long.jsonl.gz", status=2).stderr
    assert all(part in said for part in ("Line 2 of", "larger than 1 MiB"))
    pq.write_table(pa.table({"text": ["a", "é" * 600_000]}), "long.parquet")
    assert "Row 1 (from 0) of" in select("--train=long.parquet", status=2).stderr


@pytest.mark.parametrize(
    ("flags", "remedy"),
    [
        (["--text=txt"], "Did you mean 'text'?"),
        (["--group=Lang"], "Did you mean 'lang'?"),
        (["--prompt=ask"], "No field 'ask' is found"),
        (["--keep=50"], "--keep-rows"),
        (["--junk=symbol"], "Did you mean 'symbols'?"),
        (["--keep=nan"], "a share above 0"),
        (["--keep-rows=5"], "one of --keep"),
        (["--subset=train.jsonl"], "Drop --keep"),
        (["--out=kept.csv"], "Give --out a file of"),
        (["--out=train.jsonl"], "which is an input"),
        (["--train=.", "--out=kept.jsonl"], "would lie in"),
        (["--train=t*.jsonl", "--out=two.jsonl"], "would lie in"),
        (["--train=.", "--report=."], "would lie in"),
        (["--train=none/*.jsonl"], "There is no corpus"),
        (["--target=shares.csv"], "Give --group"),
        (["--ray-address=127.0.0.1:1"], "Add --engine ray"),
    ],
)
def test_a_mistaken_flag_gets_its_remedy(select, flags, remedy):
    assert remedy in select(*flags, status=2).stderr


@pytest.mark.parametrize("name", ["array.json", "array.json.gz"])
def test_a_json_array_is_read_and_written(select, rows, expected, name):
    with pa.output_stream(name) as stream:
        stream.write(json.dumps(rows, indent=2, ensure_ascii=False).encode("utf-8-sig"))
    for out in "kept.jsonl", "kept.json":
        select("--train", name, "--group=lang", "--out", out)
    assert read("kept.jsonl") == json.loads(Path("kept.json").read_bytes()) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [('[{"text": "a"}, 7]', "Item 2 of"), ('[{"text": "a"},', "bad.json is not JSON")],
)
def test_a_malformed_array_is_named(select, content, cause):
    Path("bad.json").write_text(content)
    assert cause in select("--train=bad.json", status=2).stderr


def test_nan_is_written_as_null_and_infinity_is_refused(trusted, tmp_path):
    nan, out = float("nan"), tmp_path / "kept.jsonl"
    hf.select_text(pa.table({"text": ["NaN"], "x": [[nan, 1.5]]}), trusted, keep=1, out=out)
    assert out.read_text() == '{"text": "NaN", "x": [null, 1.5]}\n'
    with pytest.raises(hf.HoldfairError, match="infinite"):
        hf.select_text(pa.table({"text": ["a"], "x": [1e999]}), trusted, keep=1, out=out)


def test_the_default_partition_is_a_blank(select, rows):
    blanked = [row | {"lang": None} if row["lang"] == "hau" else row for row in rows]
    pq.write_to_dataset(pa.Table.from_pylist(blanked), "parts", partition_cols=["lang"])
    result = select("--train=parts", "--group=lang", "--out=kept.parquet", "--json")
    assert groups_in(result) == {"eng": 80, "(blank)": 40, "rus": 40, "zho": 40}
    assert all(row == blanked[row["id"]] for row in read("kept.parquet"))


def test_a_dictionary_column_keeps_only_the_kept_rows_values(select, rows):
    mail = pa.array([f"person{row['id']}@example.org" for row in rows]).dictionary_encode()
    table = pa.Table.from_pylist(rows).append_column("mail", mail)
    table = table.append_column("meta", pa.StructArray.from_arrays([mail], ["mail"]))
    pq.write_table(table, "coded.parquet")
    select("--train=coded.parquet", "--keep=0.1", "--out=kept.parquet")
    kept = pq.read_table("kept.parquet")
    assert kept.schema == pq.read_schema("coded.parquet")
    for column in kept["mail"], kept.flatten()["meta.mail"]:
        stored = {value for chunk in column.chunks for value in chunk.dictionary.to_pylist()}
        assert stored == {f"person{row}@example.org" for row in kept["id"].to_pylist()}


def test_a_long_zstd_window_is_named(select):
    line = b'{"text": "a"}\n'
    block = (len(line) << 3 | 1).to_bytes(3, "little") + line  # the last, and not compressed
    for name, window_bits in ("short.jsonl.zst", 20), ("long.jsonl.zst", 31):
        Path(name).write_bytes(b"\x28\xb5\x2f\xfd\0" + bytes([window_bits - 10 << 3]) + block)
    select("--train=short.jsonl.zst")
    assert "zstd -d --long=31" in select("--train=long.jsonl.zst", status=2).stderr


def test_a_shard_that_cannot_be_unpacked_is_not_passed_over(select, rows, write_lines):
    write_lines("shards/0.jsonl", rows)
    Path("shards/1.jsonl.xz").write_bytes(b"")
    assert "Cannot read '1.jsonl.xz'" in select("--train=shards", status=2).stderr


def test_python_replaces_no_file_that_holdfair_did_not_write(rows, trusted, tmp_path):
    (out := tmp_path / "kept.jsonl").write_text("mine")
    with pytest.raises(hf.HoldfairError, match=r"kept\.jsonl"):
        hf.select_text(rows, trusted, keep=0.5, out=out)
    assert out.read_text() == "mine"
