"""A plan goes out as a file, and its answers come back, from whatever tool the checker used."""

import csv
import json
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest

import holdfair as hf
from holdfair.io.sets import Sets
from holdfair.labels.checking import plan as saving

UNSURE = "(cannot tell)"


@pytest.fixture(scope="module")
def train(people):
    """Half of the ids have leading zeros, and half have 19 digits."""
    table = people(600, 0, missed=0.5, invented=0.2)
    ids = [f"{row:05}" if row % 2 else str(9 * 10**18 + row) for row in range(600)]
    return table.assign(person=ids, remark=["=1+1", "<b>$5</b>", "-a"] * 200)


@pytest.fixture(scope="module")
def plan(train, columns):
    return hf.plan_checks(train, budget=120, **columns)


@pytest.fixture(scope="module")
def answered(train, plan):
    return plan.rows.assign(hired=train["true"][plan.rows["row"]].to_numpy())


@pytest.fixture
def read(train, columns):
    """What every command starts from: each checked row, its class and its design, and the notes."""

    def checks(*holdouts, table=train, **options):
        rows, sampling = Sets.of(table, list(holdouts), **columns | options)[0].checks["holdout"]
        found = sampling[["original", "probability", "round"]].round(12)
        found = found.assign(label=np.asarray(rows.labels("hired")))
        return sorted(found.itertuples(index=False)), " ".join(sampling.attrs["notes"])

    return checks


def as_csv(plan, path, **filled):
    plan.save(path)
    pd.read_csv(path, dtype=str).assign(**filled).to_csv(path, index=False)
    return path


def test_rows_that_nobody_reached_do_not_pass_for_checked(plan, answered, read, tmp_path):
    path = as_csv(plan, tmp_path / "a.csv", checked_label=answered["hired"][:50])
    found, notes = read(path)
    assert found == read(answered[:50])[0] and len(found) == 50
    assert notes == "The checking stopped with 70 rows to go. They are left out."


def test_labels_corrected_in_place_count_only_if_the_round_was_finished(
    plan, answered, read, tmp_path
):
    assert read(as_csv(plan, tmp_path / "a.csv", hired=answered["hired"])) == read(answered)
    begun = answered["hired"].where(answered.index < 50, plan.rows["hired"])
    with pytest.raises(hf.HoldfairError, match="delete the rows that it never reached"):
        read(as_csv(plan, tmp_path / "b.csv", hired=begun))
    mixed = as_csv(plan, tmp_path / "c.csv", hired=answered["hired"], checked_label=begun[:9])
    with pytest.raises(hf.HoldfairError, match="Put every answer in 'checked_label'"):
        read(mixed)


def test_ids_that_a_spreadsheet_respelled_in_a_csv_file_find_their_rows(plan, answered, read):
    respelled = [f"{int(each):.2E}" if len(each) > 5 else int(each) for each in answered["person"]]
    assert read(answered.assign(person=respelled)) == read(answered)
    with pytest.raises(hf.HoldfairError, match="is not in `train`"):
        read(answered.assign(person="4").drop(columns="score"))


@pytest.mark.skipif(not shutil.which("soffice"), reason="needs LibreOffice")
def test_a_workbook_saved_again_by_libreoffice(plan, answered, read, tmp_path):
    plan.save(path := tmp_path / "a.xlsx", instructions="=Be fair.", class_name={1: "Hired"})
    sheet, guide = book = openpyxl.load_workbook(path)
    (picker,) = sheet.data_validations.dataValidation
    choices = [cell.value for (cell,) in guide[picker.formula1.split("!")[1]]]
    assert choices == ["0", "1 = Hired", UNSURE] and guide["A1"].data_type == "s"
    hidden = {c.value for c in sheet[1] if sheet.column_dimensions[c.column_letter].hidden}
    assert hidden == {"row", "region", "hired", "inclusion_probability", "round"}
    for (cell,), true in zip(sheet[str(picker.sqref)], answered["hired"], strict=True):
        cell.value = choices[true]
    book.save(path)
    words = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}", "--headless", "--convert-to"
    subprocess.run(["soffice", *words, "xlsx", "--outdir", tmp_path / "again", path], check=True)
    assert read(tmp_path / "again" / "a.xlsx") == read(answered)


def annotation(who, choice, **more):
    value = {"choices": [str(choice)]}
    result = [
        {"from_name": "checked_label", "to_name": "shown_0", "type": "choices", "value": value}
    ]
    times = {"created_at": "2025-01-01T10:00:00Z", "updated_at": "2025-01-01T10:00:00Z"}
    own = {"id": 1, "completed_by": who, "was_cancelled": False, "lead_time": 2.5}
    return own | times | {"result": result} | more


def exported(tasks, annotations, path):
    """As Label Studio's export serializer and its converter to CSV lay them out."""
    tasks = [
        {"id": number, "annotations": each, "predictions": [], "meta": {}, **task}
        for number, (task, each) in enumerate(zip(tasks, annotations, strict=True), 1)
    ]
    if path.suffix == ".json":
        path.write_text(json.dumps(tasks))
        return path
    records = [
        {"id": task["id"], **task["data"], "annotation_id": each.get("id")}
        | {r["from_name"]: next(iter(r["value"].values()))[0] for r in each.get("result", ())}
        | {name: each.get(name) for name in ("created_at", "updated_at", "lead_time")}
        | {"annotator": each.get("completed_by")}
        for task in tasks
        for each in task["annotations"] or [{}]
        if not each.get("was_cancelled")
    ]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted(set().union(*records)), quoting=csv.QUOTE_NONNUMERIC)
        writer.writeheader()
        writer.writerows(records)
    return path


@pytest.fixture
def tasks(plan, tmp_path):
    plan.save(tmp_path / "tasks.json", instructions="Pay $5 & <go>", class_name={"1": "Hired"})
    return json.loads((tmp_path / "tasks.json").read_text())


def test_label_studios_configuration_shows_the_inputs_and_saves_the_classes(tasks, tmp_path):
    view = ElementTree.parse(tmp_path / "tasks.xml").getroot()
    shown = {each.get("value").removeprefix("$") for each in view.iter("Text")}
    assert shown == {"score", "noise", "remark"} < set(tasks[0]["data"])
    assert "hired" not in tasks[0]["data"] and "region" not in tasks[0]["data"]
    choices = [(each.get("alias"), each.get("value")) for each in view.iter("Choice")]
    assert choices == [("0", "0"), ("1", "Hired"), (UNSURE, "Cannot tell")]
    assert view[0].get("value").endswith("5 & <go>")


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_label_studios_exports_are_checks(kind, tasks, answered, read, tmp_path):
    annotations, path = (
        [[annotation(7, true)] for true in answered["hired"]],
        tmp_path / f"a.{kind}",
    )
    assert read(exported(tasks, annotations, path)) == read(answered)
    note = {"from_name": "checker_note", "type": "textarea", "value": {"text": ["Odd."]}}
    annotations[9][0]["result"].insert(0, note)
    annotations[8].append(annotation(8, answered["hired"][8]))
    annotations[:3] = [], [annotation(7, UNSURE)], [annotation(7, 1, was_cancelled=True)]
    found, notes = read(exported(tasks, annotations, path))
    assert found == read(answered[3:])[0] and "1 row got more than one answer" in notes
    assert f"skipped {2 if kind == 'json' else 1} and could not tell 1" in notes


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_label_studios_exports_are_sources(kind, tasks, answered, cli, tmp_path):
    given = np.column_stack([answered["hired"], answered["hired"] ^ (answered.index % 4 == 0)])
    annotations = [[annotation(7, first), annotation(8, second)] for first, second in given]
    annotations[:2] = [], [annotation(7, UNSURE), annotation(8, 1)]
    path = exported(tasks, annotations, tmp_path / f"a.{kind}")
    sets, _ = Sets.of(path, label="checked_label", source="annotator", id="person")
    assert (sets.votes.names, sets.votes.classes) == (("7", "8"), ("0", "1"))
    assert sets.votes.counts().tolist() == [[0, 0], [0, 1], *np.eye(2)[given[2:]].sum(1).tolist()]
    assert sets.rows["train"].input_names(sets.label, ()) == ["noise", "remark", "score"]
    assert sets.rows["train"].column("person").tolist() == answered["person"].tolist()
    answered[["person", "hired"]][:60].to_csv(tmp_path / "checked.csv", index=False)
    flags = (
        "--label",
        "checked_label",
        "--source",
        "annotator",
        "--id",
        "person",
        "--truth",
        "hired",
    )
    found = cli(
        "labels",
        "--train",
        path,
        *flags,
        "--holdout",
        tmp_path / "checked.csv",
        "--model",
        "linear",
        "--json",
    )
    accuracy = {s["source"]: s["accuracy"]["value"] for s in json.loads(found.stdout)["sources"]}
    assert accuracy == pytest.approx({"7": 1, "8": 0.75}, abs=0.08)


def test_gaps_are_counted_and_named_only_where_they_gather(train, answered, columns, read):
    def with_gaps(rows):
        gaps = dict.fromkeys(rows[:8], UNSURE) | dict.fromkeys(rows[8:16])
        return answered.assign(hired=[gaps.get(*pair) for pair in answered["hired"].items()])

    found, notes = read(with_gaps(range(16)))
    assert len(found) == 104 and "skipped 8 and could not tell 8" in notes and "gather" not in notes
    assert (
        "where 'hired' is '1'"
        in read(with_gaps(np.flatnonzero(train["hired"][answered["row"]])))[1]
    )
    south = np.flatnonzero(answered["region"] == "south")
    north = np.flatnonzero(answered["region"] == "north")
    notes = " ".join(hf.check_labels(train, with_gaps(south), **columns).notes)
    assert (
        f"'region' is 'south' in the table: 16 of {len(south)}, against 0 of {len(north)}" in notes
    )


def test_two_peoples_answers_are_compared_and_count_once(train, answered, columns, read):
    first = answered.assign(checked_by="Ann")
    second = first[:40].assign(checked_by="Bo", hired=lambda t: t["hired"] ^ (t.index < 4))
    found, notes = read(first, second)
    assert found == read(first)[0]
    # Wilson's interval for 4 of 40. One answer in each of the 4 pairs is wrong: 4 of 80.
    assert "differ in 4: 10% (4% to 23%). So at least 5.0% of those answers" in notes
    assert notes in hf.check_labels(train, [first, second], **columns).notes
    outvoted = read(first, second, second.assign(checked_by="Cy"))[0]
    assert outvoted == read(pd.concat([second, first[40:]]))[0] != found
    assert read(first[:60], first) == read(first)


def test_answers_keep_the_spelling_that_renaming_expects(train, columns, read, tmp_path):
    options = {"rename": {"0": "1", "1": "0"}, "group": "noise", "band": {"noise": (0,)}}
    plan = hf.plan_checks(train, budget=30, **columns | options)
    plan.save(tmp_path / "a.json")
    choices = ElementTree.parse(tmp_path / "a.xml").iter("Choice")
    saved = {each.get("value"): each.get("alias") for each in choices}
    tasks = json.loads((tmp_path / "a.json").read_text())
    path = exported(tasks, [[annotation(7, saved["1"])]] * 30, tmp_path / "b.json")
    assert {row.label for row in read(path, **options)[0]} == {"1"}


@pytest.mark.parametrize("name", ["a.html", "a.xlsx", "a.csv", "a.json", "a.xml"])
def test_hand_work_is_never_replaced(name, plan, tmp_path):
    out = tmp_path / name.replace("xml", "json")
    plan.save(out), plan.save(out)
    (tmp_path / name).write_text("mine")
    with pytest.raises(hf.HoldfairError, match="would be lost"):
        plan.save(out)
    assert (tmp_path / name).read_text() == "mine"


@pytest.mark.parametrize("name", ["a.html", "a.csv", "a.json"])
def test_a_plan_holds_the_chosen_columns_and_says_so(name, train, columns, tmp_path):
    plan = hf.plan_checks(train, budget=30, show="score", **columns)
    told, text = plan.save(tmp_path / name), (tmp_path / name).read_text()
    assert "30 rows, with their ids ('person')" in told and "'score'" in told
    assert str(plan.rows["score"][0]) in text
    for column in "noise", "region":
        assert column not in told and str(train[column][plan.rows["row"][0]]) not in text


def test_what_cannot_be_written_is_refused(plan, tmp_path, monkeypatch):
    with pytest.raises(hf.HoldfairError, match="'yes', which is no class"):
        plan.save(tmp_path / "a.html", class_name={"yes": "Hired"})
    with pytest.raises(hf.HoldfairError, match=r"End its name in \.html"):
        plan.save(tmp_path / "a.pdf")
    monkeypatch.setattr(saving, "MOST_BYTES", 10_000)
    for name in "a.html", "a.json":
        with pytest.raises(hf.HoldfairError, match="Plan a smaller round"):
            plan.save(tmp_path / name)
    assert not any(tmp_path.iterdir())


def test_answers_that_match_no_row_are_not_passed_over(train, plan, read):
    filled = plan.rows.assign(checked_label=1 - plan.rows["hired"])
    with pytest.raises(hf.HoldfairError, match="none of its rows is matched"):
        read(filled, id=None)


def test_an_answer_for_an_id_that_repeats_is_refused(train, read):
    table = train.assign(person=np.arange(600) // 3)
    with pytest.raises(hf.HoldfairError, match="several rows"):
        read(table[["person", "hired"]][2::3], table=table)


def test_a_probability_that_is_no_number_is_refused(answered, read):
    with pytest.raises(hf.HoldfairError, match="'1/6'"):
        read(answered.assign(inclusion_probability="1/6"))


def test_a_check_may_spell_a_blank_in_another_way(train, read):
    table = train.assign(remark=["a", None] * 300)
    found, _ = read(table[:50].fillna({"remark": "NA"}), table=table)
    assert [each.original for each in found] == list(range(50))
