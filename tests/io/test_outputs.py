"""Nothing is replaced but holdfair's own, untouched files, and all of them change or none."""

import errno
import json
import shutil
from pathlib import Path

import pytest

import holdfair as hf
from holdfair.core import files
from holdfair.core.files import output, outputs, write_text

DATA = ["--train", "train.csv", "--label", "hired", "--group", "region"]
MODEL = ["--holdout", "holdout.csv", "--model", "linear"]
MEASURE = ["metrics", "train.csv", "--label", "hired", "--prediction", "hired"]
SELECT = ["select", "--train", "texts.jsonl", "--holdout", "good.jsonl", "--keep", 0.5]
COMMANDS = {
    "checked.csv": ["plan", "--recheck", "--budget", 20, "--id", "who", *DATA, "--out"],
    "verdicts.xlsx": ["labels", *DATA, *MODEL, "--out"],
    "scores.parquet": ["score", *DATA, *MODEL, "--repair", "none", "--out"],
    "kept.jsonl": [*SELECT, "--workers", 1, "--out"],
    "audit/split.csv": ["audit", *DATA, "--split", "--out"],
    "measured/report.html": [*MEASURE, "--out"],
    "measured/group-metrics.json": [*MEASURE, "--out"],
}


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch, make_table):
    monkeypatch.chdir(tmp_path)
    make_table(200, seed=0).assign(who=range(200)).to_csv("train.csv", index=False)
    make_table(80, seed=1).assign(who=range(200, 280)).to_csv("holdout.csv", index=False)
    for name, rows in {"texts.jsonl": range(60), "good.jsonl": range(60, 90)}.items():
        lines = (json.dumps({"text": f"The {n} boats came home on day {n * n}."}) for n in rows)
        Path(name).write_text("\n".join(lines))


@pytest.fixture
def run(cli):
    cli("train", *DATA, *MODEL, "--guide", "uniform", "--out", "run")
    return Path("run")


def contents(folder=Path()):
    found = (path for path in folder.rglob("*") if files.RECEIPTS not in path.parts)
    return {path: path.read_bytes() for path in found if path.is_file()}


def fill_disk_at(monkeypatch, suffix):
    def flush(path):
        if path.suffix == suffix:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(files, "flush", flush)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_its_own_output_until_that_is_edited(cli, name):
    words = *COMMANDS[name], Path(name).parts[0]
    cli(*words)
    cli(*words)
    Path(name).write_bytes(Path(name).read_bytes() + b"corrected")
    before = contents()
    assert "was changed after holdfair wrote it" in cli(*words, status=2).stderr
    assert contents() == before


@pytest.mark.parametrize("name", [name for name in COMMANDS if "/" not in name])
def test_a_file_that_holdfair_did_not_write_is_not_replaced(cli, name):
    Path(name).write_text("mine")
    assert "no record of writing it" in cli(*COMMANDS[name], name, status=2).stderr
    assert Path(name).read_text() == "mine"


def test_an_output_that_the_settings_file_now_names_as_data_is_not_replaced(cli, run):
    words = "predict", run, "holdout.csv", "--out", "rows.csv"
    cli(*words)
    Path("all.toml").write_text('test = "rows.csv"')
    assert "is an input" in cli(*words, "--config", "all.toml", status=2).stderr


def test_an_edit_made_while_the_command_runs_is_kept():
    write_text(path := Path("page.html"), "first")
    with pytest.raises(hf.HoldfairError, match="was changed"), output(path) as scratch:
        scratch.write_text("second")
        path.write_text("edited")
    assert path.read_text() == "edited" and not scratch.exists()


@pytest.mark.parametrize("receipt", ["", "[]", '{"format": 1}', '{"format": 1, "checksums": 3}'])
def test_a_damaged_receipt_vouches_for_nothing(receipt):
    write_text(path := Path("page.html"), "first")
    Path(files.RECEIPTS, "page.html.json").write_text(receipt)
    with pytest.raises(hf.HoldfairError, match="no record"):
        write_text(path, "second")


def test_a_move_that_fails_undoes_the_others(monkeypatch):
    paths = [Path(name) for name in ("old.html", "new.html", "open.html")]
    write_text(paths[0], "first")
    before, move = contents(), Path.replace

    def refusing(path, target):
        if target == paths[2]:
            raise PermissionError
        return move(path, target)

    monkeypatch.setattr(Path, "replace", refusing)
    with pytest.raises(PermissionError), outputs(*paths):
        for path in paths:
            write_text(path, "second")
    assert contents() == before
    write_text(paths[0], "third")


@pytest.mark.parametrize(
    ("words", "last"),
    [
        (["audit", *DATA, "--split", "--out", "audit"], ".csv"),
        ([*MEASURE, "--out", "measured"], ".html"),
        ([*SELECT, "--workers", 1, "--out", "kept.jsonl", "--report", "chosen"], ".html"),
    ],
    ids=["audit", "metrics", "select"],
)
def test_on_a_full_disk_a_command_leaves_none_of_its_files(cli, monkeypatch, words, last):
    before = contents()
    fill_disk_at(monkeypatch, last)
    assert "No space left" in cli(*words, status=2).stderr
    assert contents() == before


@pytest.mark.parametrize("copy", [[], ["--out", "copy"]], ids=["in place", "a copy"])
def test_on_a_full_disk_decide_changes_nothing(cli, run, monkeypatch, copy):
    before, words = contents(), ["decide", run, "--threshold", 0.2, *copy]
    with monkeypatch.context() as patch:
        fill_disk_at(patch, ".html")
        cli(*words, status=2)
    assert contents() == before
    cli(*words)
    report = hf.Run.open(copy[1] if copy else run).file("report.html")
    decided = report.read_bytes()
    cli("report", report.parent)
    assert before[run / "report.html"] != decided == report.read_bytes()


@pytest.mark.parametrize("words", [["report"], ["decide", "--threshold", 0.2]])
def test_a_runs_edited_report_is_kept(cli, run, words):
    (run / "report.html").write_text("with my notes")
    before = contents()
    assert "was changed" in cli(*words, run, status=2).stderr
    assert contents() == before


def test_a_report_from_before_receipts_is_set_aside(cli, run):
    shutil.rmtree(run / files.RECEIPTS)
    (run / "report.html").write_text("perhaps with my notes")
    cli("decide", run, "--threshold", 0.2)
    (kept,) = (run / files.RECEIPTS).glob("*.html")
    assert kept.read_text() == "perhaps with my notes"
