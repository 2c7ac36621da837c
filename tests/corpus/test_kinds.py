"""Kinds of good text that the holdout lacks keep their share, or the check fails."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import holdfair as hf
from holdfair.corpus.layouts import LAYOUTS, PROSE, layouts_of
from holdfair.corpus.texts import Texts


def worked_answer(words, rng):
    steps = []
    for a, b in rng.integers(2, 500, (5, 2)):
        said = " ".join(words[(at := rng.integers(60)) : at + 3])
        steps.append(f"{said} {a} * {b} = <<{a}*{b}={a * b}>>{a * b}")
    return "\n".join(steps)


def function(words, rng):
    lines = [f"def {words[0]}({words[1]}, {words[2]}=None):"]
    for at in range(3, 35, 4):
        a, b, c, d = words[at : at + 4]
        forms = [f"{a}[{at}] = {b}.{c}({d})", f"if not {a}({b}[-1:]): return ({c}, {d})"]
        lines.append(" " * 4 * rng.integers(1, 4) + rng.choice([*forms, f"# {a} {b} {c} {d}"]))
    return "\n".join(lines)


def table(words, rng):
    return "\n".join(
        " | ".join(map(str, row)) for row in [words[:4], *rng.integers(999, size=(9, 4))]
    )


def call(words, rng):
    arguments = json.dumps({"city": words[0], "days": int(rng.integers(9))})
    return {"tool_calls": [{"function": {"name": "forecast", "arguments": arguments}}]}


KINDS = {"maths": worked_answer, "code": function, "tables": table, "calls": call}
KINDS["numbers"] = lambda words, rng: str(rng.integers(50))


def chat(question, reply):
    said = reply if isinstance(reply, dict) else {"content": reply}
    return [{"role": "user", "content": question}, {"role": "assistant", "content": None} | said]


@pytest.fixture(scope="module")
def prose(make_rows):
    return make_rows({"eng": 200}, seed=5)


def test_each_kind_keeps_its_share_and_junk_does_not(make_rows, trusted):
    rng = np.random.default_rng(0)
    rows = [(row["junk"] or "prose", row["text"]) for row in make_rows({"eng": 450}, junk=1 / 3)]
    for seed, (kind, make) in enumerate(KINDS.items(), 2):
        rows += [(kind, make(r["text"].split(), rng)) for r in make_rows({"eng": 80}, seed=seed)]
    chats = [{"text": chat(f"Question {at}", reply)} for at, (_, reply) in enumerate(rows)]
    selection = hf.select_text(chats, trusted, keep_rows=350)
    kept = pd.Series([rows[row][0] for row in selection.kept]).value_counts()
    assert kept[list(KINDS)].between(34, 44).all()
    assert kept[["prose", *KINDS]].sum() >= 345
    assert {"tables", "tool calls and JSON", "short replies"} < {g.group for g in selection.groups}


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("a,b\n1,2\n3,4", "tables"),
        ("| a | b |\n|---|---|\n| 1 | 2 |\n| 1 | 2 |", "tables"),
        ("name   age\nAda     36\nGrace   85\n", "tables"),
        ('{"name": "add", "arguments": [1, 2]}', "tool calls and JSON"),
        ("buy now, cheap\n" * 9, None),
        ("\n".join(f"{'a long clause ' * 3}, {n} and {'another ' * 4}" for n in range(5)), None),
        ("[1] A footnote", None),
        ("42", None),
    ],
)
def test_a_layout_is_known_by_its_form(text, layout):
    assert layouts_of(Texts.of([text])) == [LAYOUTS.index(layout) if layout else PROSE]


def test_tables_that_differ_only_in_their_numbers_are_no_duplicates(prose, trusted):
    rng = np.random.default_rng(0)
    tables = [{"text": table(list("abcd"), rng)} for _ in range(40)]
    selection = hf.select_text(prose + tables + tables[:3], trusted, keep=0.5)
    assert selection.to_dict()["doubted"]["copy"]["rows"] == 3


def test_text_in_the_wrong_encoding_is_not_taken_for_notation(make_rows, prose, trusted):
    garbled = [{"text": r["text"].encode().decode("latin-1")} for r in make_rows({"rus": 60})]
    assert hf.select_text(prose + garbled, trusted, keep=0.5).kept.max() < len(prose)


@pytest.mark.parametrize(
    ("reason", "make"),
    [
        ("symbols", lambda rng: " ".join(map(str, rng.integers(9999, size=60)))),
        ("letter_order", lambda rng: "".join(rng.choice(list("aeiobcdf "), 900))),
        ("empty", lambda rng: ""),
    ],
)
def test_rows_dropped_in_bulk_fail_the_check_until_they_are_called_junk(
    select, prose, write_lines, reason, make
):
    rng = np.random.default_rng(0)
    write_lines("train.jsonl", prose + [{"text": make(rng)} for _ in range(60)])
    verdict = json.loads(select("--check", "--json", status=3).stdout)["verdict"]
    dropped, _, rest = verdict["headline"].partition(" ")
    assert (55 < int(dropped) <= 60, rest[:24]) == (True, "rows are dropped in bulk")
    assert f"--junk {reason}" in verdict["actions"][-1]
    select("--check", "--junk=spelling", status=3)
    assert f"- {dropped} rows (2" in select("--check", f"--junk={reason}").stdout


REPLIES = {
    "tool_calls": lambda text: {
        "tool_calls": [{"function": {"name": "note", "arguments": json.dumps({"body": text})}}]
    },
    "function_call": lambda text: {"function_call": {"name": "note", "arguments": text}},
    "tool_use": lambda text: {"content": [{"type": "tool_use", "name": "f", "input": {"a": text}}]},
    "thinking": lambda text: {"content": [{"type": "thinking", "thinking": text}]},
    "output_text": lambda text: {"content": [{"type": "output_text", "text": text}]},
}


@pytest.mark.parametrize("form", REPLIES)
def test_tool_calls_and_typed_parts_are_replies(select, prose, write_lines, form):
    replies = {"plain": str, "other": REPLIES[form]}
    rows = [
        {"kind": kind, "text": chat("Take a note.", replies[kind](row["text"]))}
        for row, kind in zip(prose, ["plain", "other"] * 100, strict=True)
    ]
    write_lines("train.jsonl", rows)
    document = json.loads(select("--group=kind", "--check", "--json", "--out=kept.jsonl").stdout)
    assert [group["kept_rows"] for group in document["groups"]] == [50, 50]
    assert document["empty_rows"] == 0
    assert all(json.loads(line) in rows for line in Path("kept.jsonl").read_text().splitlines())
