"""What differs on Windows, as far as Linux can imitate it."""

import json
import multiprocessing
import ntpath
import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import click
import pandas as pd
import pytest
from PIL import Image

from holdfair.cli import main
from holdfair.study import engines
from holdfair.study.ray_engine import loopback_only

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")

GROUPS = {"north": "東京", "south": "Zoë: a/b?"}
DATA = ["--train=train.csv.gz", "--holdout=holdout.csv", "--label=hired", "--group=region"]
BRIEF = ["--set=seeds=[0]", "--set=settings.steps=10", "--set=settings.reference_steps=10"]


@pytest.fixture
def on_windows(tmp_path, make_table):
    """Runs commands with their output sent to a file, in the code page of Western Europe."""
    train = make_table(300, 0).replace(GROUPS)
    train.to_csv(tmp_path / "train.csv.gz", index=False)
    holdout = make_table(200, 1).replace(GROUPS).query("region == '東京' or index < 8")
    holdout.to_csv(tmp_path / "holdout.csv", index=False, lineterminator="\r\n")
    (tmp_path / "temp").mkdir()
    places = {"HOLDFAIR_CACHE": str(tmp_path / "cache"), "TMPDIR": str(tmp_path / "temp")}

    def run(*commands, status=0):
        script = Path(__file__).with_name("like_windows.py")
        ended = subprocess.run(
            [sys.executable, "-X", "warn_default_encoding", script, *map(json.dumps, commands)],
            capture_output=True,
            cwd=tmp_path,
            env=os.environ | places | {"PYTHONIOENCODING": "cp1252"},
        )
        assert ended.returncode == status, ended.stderr.decode("cp1252")
        return (ended.stdout + ended.stderr).decode("cp1252")

    return run


def test_output_keeps_what_the_code_page_has_and_spells_out_the_rest(on_windows):
    printed = on_windows(["audit", *DATA])
    assert "Zoë" in printed
    assert "\\u6771\\u4eac" in printed
    assert "!\N{NO-BREAK SPACE}at\N{NO-BREAK SPACE}risk" in printed


@pytest.mark.slow
def test_commands_move_no_open_file_and_name_their_encodings(on_windows, tmp_path):
    (tmp_path / "images").mkdir()
    for number in range(20):
        Image.new("L", (8, 8), 10 * number).save(tmp_path / f"images/{number}.png")
    images = pd.DataFrame({"file": [f"{n}.png" for n in range(20)], "light": [0] * 10 + [1] * 10})
    images.to_csv(tmp_path / "images.csv", index=False)
    pixels = ["--train=images.csv", "--test=images.csv", "--label=light", "--guide=uniform"]
    on_windows(
        ["repair", *DATA, "--steps=5", "--out=repair"],
        ["train", *DATA, "--steps=5", "--reference=repair", "--out=runs/a"],
        ["train", *DATA, "--model=trees", "--rounds=3", "--out=runs/b"],
        ["decide", "runs/a", "--recall=0.8"],
        ["predict", "runs/b", "holdout.csv", "--out=guesses.csv"],
        ["predict", "runs/a", "holdout.csv", "--out=guesses.csv"],
        ["train", *pixels, "--steps=2", "--out=pixels"],
        ["study", "demo", *BRIEF, "--workers=1", "--out=study"],
    )
    assert "東京" in (tmp_path / "runs/a/report.html").read_text(encoding="utf-8")
    assert (tmp_path / "study/report.html").exists()
    hidden = [*tmp_path.glob("runs/*/.*"), *tmp_path.glob("study/.*")]
    assert {path.name for path in hidden} == {".holdfair"}


@pytest.mark.slow
def test_so_do_generators_and_studies_with_workers(on_windows, tmp_path, make_bars, write_images):
    images, bars = make_bars(30, 30, 0)
    write_images(tmp_path / "bars.parquet", images, bar=bars)
    data = ["--train=bars.parquet", "--split=0.3,0.3", "--group=bar", "--model=unet"]
    brief = ["--steps=2", "--samples=20", "--sampling-steps=2", "--attribute-steps=2"]
    on_windows(
        ["train", *data, *brief, "--out=unet"],
        ["sample", "unet", "--count=3", "--out=samples"],
        ["study", "demo", *BRIEF, "--workers=2", "--out=study"],
    )
    assert len(list(tmp_path.glob("samples/*.png"))) == 3
    assert (tmp_path / "study/report.html").exists()


def test_a_run_is_written_and_revised(on_windows, tmp_path):
    on_windows(
        ["train", *DATA, "--model=trees", "--rounds=3", "--out=run"],
        ["decide", "run", "--recall=0.8"],
    )
    assert [path.name for path in tmp_path.glob("run/.*")] == [".holdfair"]


def test_the_imitation_does_refuse(on_windows):
    assert "Windows would refuse" in on_windows(["audit", *DATA, "--out=a:b"], status=1)


def test_a_refusal_leaves_no_empty_folder(on_windows, tmp_path):
    printed = on_windows(["study", "methods", "--data=absent", "--out=study"], status=1)
    assert "absent" in printed
    assert not (tmp_path / "study").exists()


def test_a_pattern_reaches_the_command_as_it_was_typed(monkeypatch, capsys):
    monkeypatch.setattr(click.core, "os", Mock(wraps=os, environ=os.environ))
    monkeypatch.setattr(click.core, "_expand_args", lambda _: pytest.fail("it was expanded"))
    monkeypatch.setattr(sys, "argv", ["holdfair", "--version"])
    click.core.os.name = "nt"
    assert main(standalone_mode=False) == 0


@pytest.mark.parametrize(("platform", "signals"), [("linux", 1), ("win32", 0)])
def test_no_worker_is_killed_before_it_has_saved(monkeypatch, platform, signals):
    monkeypatch.setattr(multiprocessing, "active_children", lambda: [worker])
    monkeypatch.setattr(engines, "sys", Mock(platform=platform))
    worker = Mock()
    engines._ask_workers_to_stop()
    assert worker.terminate.call_count == signals


def test_ray_would_find_the_file_that_keeps_it_on_this_machine():
    with loopback_only():
        assert Path(ntpath.expanduser("~/ray_bootstrap_config.yaml")).exists()
