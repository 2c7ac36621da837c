"""A run that is stopped ends as if it never had been."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

import holdfair as hf
from holdfair.core import checkpoints
from holdfair.guided.guides import shipped_guides
from holdfair.guided.tally import Guard

ON_TABLES = [name for name, guide in shipped_guides().items() if "classifier" in guide.trains]
RESULTS = ("model.safetensors", "picks.parquet", "history.json", "metrics.json")


@pytest.fixture
def stop_at(monkeypatch):
    """Send this process a signal during a step of the main run."""

    def arrange(step, number=signal.SIGTERM):
        watch = Guard.watch

        def watch_and_signal(guard):
            watch(guard)
            if guard._tally.steps == step and not guard._tally.attributes.empty:
                os.kill(os.getpid(), number)

        monkeypatch.setattr(Guard, "watch", watch_and_signal)

    return arrange


@pytest.fixture
def train(make_table, tmp_path):
    def run(name, **options):
        usual = {"label": "hired", "group": "region", "steps": 8, "repair": "none", "split": True}
        return hf.train_model(make_table(400, seed=0), out=tmp_path / name, **usual | options)

    return run


def results(run):
    return {name: (run.folder / name).read_bytes() for name in RESULTS}


@pytest.mark.parametrize("guide", ON_TABLES)
def test_a_run_stopped_at_step_6_of_8_ends_the_same(train, stop_at, guide):
    whole = train("whole", guide=guide, scoring="lazy")
    stop_at(6)
    with pytest.raises(SystemExit, match="143"):
        train("broken", guide=guide, scoring="lazy")
    assert results(train("broken", guide=guide, scoring="lazy")) == results(whole)


@pytest.mark.parametrize(
    "flags", [["--model", "cnn"], ["--model", "unet", "--width", 8, "--samples", 20]]
)
def test_so_does_one_on_images(cli, tmp_path, make_bars, write_images, stop_at, flags):
    images, bars = make_bars(60, 60, seed=0)
    data = ["--train", write_images(tmp_path / "bars.parquet", images, bar=bars), "--split=0.2,0.3"]
    brief = ["--steps=8", "--reference-steps=3", "--repair=none"]
    brief += ["--attribute-steps=3", "--sampling-steps=2"]
    words = ["train", *data, "--label", "bar", *flags, *brief, "--out"]
    cli(*words, tmp_path / "whole")
    stop_at(6, signal.SIGINT)
    assert "Stopped, and saved" in cli(*words, tmp_path / "broken", status=130).stderr
    printed = cli(*words, tmp_path / "broken").stderr
    assert "Reusing the reference" in printed
    assert "from step 6 of 8" in printed
    assert results(hf.Run.open(tmp_path / "broken")) == results(hf.Run.open(tmp_path / "whole"))


@pytest.fixture
def checkpoint(train, stop_at, tmp_path):
    stop_at(6)
    with pytest.raises(SystemExit):
        train("run")
    return next(tmp_path.rglob("checkpoint.safetensors"))


def test_other_settings_do_not_replace_an_unfinished_run(train, checkpoint):
    with pytest.raises(hf.HoldfairError, match="unfinished run: its steps is 8, not 9"):
        train("run", steps=9)
    assert checkpoint.exists()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda content: content[:-10], "is damaged"),
        (
            lambda content: content[:-10] + bytes(255 - byte for byte in content[-10:]),
            "wrong checksum",
        ),
        (lambda content: content.replace(b'format\\": 1', b'format\\": 9'), "Upgrade holdfair"),
    ],
)
def test_a_bad_checkpoint_is_named_and_kept(train, checkpoint, damage, cause):
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    with pytest.raises(hf.HoldfairError, match=cause):
        train("run")
    assert checkpoint.exists()


def test_a_full_disk_leaves_the_last_checkpoint_whole(train, checkpoint):
    """A limit on file size makes the system refuse the write part-way, as a full disk does."""

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (checkpoint.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(OSError, match="Cannot write in"):
            train("run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert checkpoints.Checkpoint(checkpoint).load()["loop"]["steps"][1] == 6


def test_a_read_only_folder_leaves_the_last_checkpoint_whole(train, checkpoint, tmp_path):
    is_root = os.geteuid() == 0
    with TemporaryDirectory() as public:
        Path(public).chmod(0o755)
        run = shutil.copytree(tmp_path / "run", Path(public, "run"))
        run.chmod(0o555)
        if is_root:  # whom no permission stops
            os.seteuid(65534)
        try:
            with pytest.raises(PermissionError, match=str(run)):
                train(run)
        finally:
            os.seteuid(os.getuid())
            run.chmod(0o755)
        saved = checkpoints.Checkpoint(next(run.rglob(checkpoint.name)))
        assert saved.load()["loop"]["steps"][1] == 6


def test_of_two_commands_aimed_at_one_folder_one_runs(cli, tables, tmp_path):
    words = ["train", *tables, "--guide=uniform", "--steps=1000000", "--out", tmp_path / "run"]
    with subprocess.Popen([sys.executable, "-m", "holdfair", *words]) as first:
        while first.poll() is None and not (tmp_path / "run/.unfinished").exists():
            time.sleep(0.1)
        try:
            assert "Another holdfair command is writing" in cli(*words, status=2).stderr
            assert first.poll() is None
        finally:
            first.kill()


def test_an_unfinished_run_does_not_open_the_folder_to_overwriting(train, checkpoint, tmp_path):
    (tmp_path / "run/report.html").write_text("mine")
    with pytest.raises(hf.HoldfairError, match=r"already holds 'report\.html'"):
        train("run")
