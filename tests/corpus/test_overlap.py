"""Rows that hold an evaluation set's text are never kept, and rows that resemble it are."""

import json
from pathlib import Path

import pytest

import holdfair as hf

INSTRUCTION = "Answer the following question with one word, and give no reason for your answer."
DISGUISES = [
    str,
    lambda text: text.upper().replace(" ", ",\n> "),
    lambda text: json.dumps({"q": text.replace(" ", "\n")}),
    lambda text: f"<p>{text.replace(' ', '&nbsp;<br/>')}</p>",
]


@pytest.fixture(scope="module")
def tests(make_rows):
    texts = [row["text"][:90] for row in make_rows({"eng": 20, "rus": 10, "zho": 10}, seed=7)]
    options = ["the United States of America", "no"]
    return [{"task": INSTRUCTION, "item": {"question": t}, "options": options} for t in texts]


@pytest.fixture(scope="module")
def leaks(tests, rows):
    questions = (DISGUISES[at % 4](test["item"]["question"]) for at, test in enumerate(tests))
    return [{"text": f"{rows[at]['text'] * (at % 3)} {text}"} for at, text in enumerate(questions)]


@pytest.mark.parametrize("repair", ["auto", "none"])
def test_overlap_is_dropped_whatever_the_budget(rows, trusted, tests, leaks, repair):
    innocent = [{"text": f"{INSTRUCTION} Is it the United States of America?"}, *rows]
    selection = hf.select_text(leaks + innocent, trusted, keep=1, exclude=tests, repair=repair)
    assert selection.kept.tolist() == list(range(40, 441))
    assert selection.to_dict()["doubted"]["overlap"] == {"rows": 40, "kept_rows": 0}


def test_prompts_and_parts_of_long_passages_overlap_too(rows, trusted):
    document = " ".join(row["text"] for row in trusted[:9])
    pairs = [{"ask": ask, "text": "Yes."} for ask in (document[900:1300], rows[0]["text"])]
    selection = hf.select_text(pairs, pairs[1:], prompt="ask", keep=1, exclude=[document, "Why?"])
    assert selection.kept.tolist() == [1]
    assert any("has 1 row too short" in note for note in selection.notes)


def test_several_sets_are_excluded_and_a_subset_is_checked(select, rows, tests, leaks, write_lines):
    write_lines("train.jsonl", leaks + rows)
    write_lines("a.jsonl", tests[:25])
    Path("b.json").write_text(json.dumps(tests[25:]))
    flags = "--exclude=a.jsonl", "--exclude=b.json"
    select(*flags, "--keep=1", "--out=kept.jsonl")
    assert list(map(json.loads, Path("kept.jsonl").read_text().splitlines())) == rows
    write_lines("theirs.jsonl", [leaks[0], *(row for row in rows if not row["junk"])])
    audit = select(*flags, "--subset=theirs.jsonl", "--check", budget=(), status=3)
    assert "The evaluation set overlaps 1 kept row." in audit.stdout
    assert "which is an input" in select(*flags, "--out=a.jsonl", status=2).stderr


@pytest.mark.parametrize(
    ("exclude", "cause"),
    [(["a", "b"], "has a text of its own"), (["no/such/evaluation/set.jsonl"], "no corpus at")],
)
def test_a_set_that_could_match_nothing_is_refused(rows, trusted, exclude, cause):
    with pytest.raises(hf.HoldfairError, match=cause):
        hf.select_text(rows, trusted, keep=0.5, exclude=exclude)


def test_a_passage_with_many_questions_is_still_looked_for(rows, trusted, tests):
    passage = " ".join(row["text"] for row in trusted[:3])
    asked = [test | {"passage": passage} for test in tests[:21]] + tests
    selection = hf.select_text([{"text": passage}, *rows], trusted, keep=1, exclude=asked)
    assert selection.kept.tolist() == list(range(1, len(rows) + 1))


def test_a_list_of_folders_is_no_list_of_texts(rows, trusted, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(rows[0]))
    assert hf.select_text(rows, trusted, keep=1, exclude=[str(tmp_path)]).kept[0] == 1
