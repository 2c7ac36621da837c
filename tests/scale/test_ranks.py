"""Two real processes on loopback, against one."""

import os
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import holdfair as hf
from holdfair.report import html

HERE = Path(__file__).parent
TORCHRUN = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "CUDA_VISIBLE_DEVICES": "",
}


@pytest.fixture
def python(tmp_path):
    def run(*words):
        command, env = [sys.executable, *map(str, words)], os.environ | LOOPBACK
        ended = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=300
        )
        assert ended.returncode == 0, ended.stderr[-6000:]
        return ended.stdout

    return run


@pytest.fixture
def launch(free_port, python):
    def run(*words, launcher=TORCHRUN, port_flag="--master-port"):
        return python("-m", *launcher, f"{port_flag}={free_port()}", *words)

    return run


@pytest.mark.slow
def test_two_ranks_train_and_predict_as_one_does(
    launch, tmp_path, make_table, make_bars, write_images, monkeypatch
):
    table, (images, bars) = make_table(403, seed=0), make_bars(60, 61, seed=0)
    table.to_csv(tmp_path / "table.csv", index=False)
    table[:5].to_csv(tmp_path / "five.csv", index=False)
    write_images(tmp_path / "bars.parquet", images, bar=bars)
    hf.train_model(
        table, split=True, label="hired", guide="uniform", out=tmp_path / "model", steps=9
    )
    script = runpy.run_path(str(HERE / "on_ranks.py"))
    monkeypatch.setattr(html, "_source_of", html._source_of)
    launch(HERE / "on_ranks.py", tmp_path, tmp_path / "two")
    script["run"](tmp_path, tmp_path / "one")

    for name in script["CASES"]:
        _, two = runs = [hf.Run.open(tmp_path / each / name) for each in ("one", "two")]
        assert two.record.device.endswith("2 processes")
        picks = [pd.read_parquet(run.file("picks.parquet")) for run in runs]
        pd.testing.assert_frame_equal(*picks, atol=1e-3, obj=name)
        weights = [load_file(run.file("model.safetensors")) for run in runs]
        gaps = torch.cat([(weights[0][key] - weights[1][key]).flatten() for key in weights[0]])
        # Adam turns rounding into a whole step where a gradient is zero, which is rare.
        assert gaps.abs().quantile(0.95) < 1e-5, name
        if two.record.settings.generates:
            # Rounding can move a pixel to the next byte, and no further.
            sheets = [np.asarray(Image.open(run.file("samples.png")), int) for run in runs]
            assert np.abs(sheets[0] - sheets[1]).max() <= 1, name
            distances = [run.metrics["frechet"]["value"] for run in runs]
            assert distances[0] == pytest.approx(distances[1], rel=1e-3), name
        else:
            # The figures of scores carry the weights' rounding. Those of counts must be equal.
            rates = [run.to_frame().loc[:, :"flagged_high"] for run in runs]
            assert rates[0].equals(rates[1]), name
    for name in "table.csv", "five.csv":
        assert (tmp_path / "one" / name).read_text() == (tmp_path / "two" / name).read_text()


@pytest.mark.slow
def test_ranks_agree_under_lightning_and_the_trainer(python, free_port, tmp_path):
    python(HERE / "in_ddp.py", free_port())
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, rtol=0, atol=0, equal_nan=True)
    for loop in "in_lightning", "in_trainer":
        assert first[f"{loop} exact"]["tally.picks"].sum() == 64  # half of the rows, twice
        assert first[f"{loop} lazy"]["last.recorded"] == 64
        assert first[f"{loop} forml"]["tally.picks"].sum() == pytest.approx(128)
    assert first["one at a time lazy"]["tally.picks"].sum() == 64
    whole, accumulated = first["in_trainer exact"], first["one at a time exact"]
    assert accumulated["tally.picks"].sum() == whole["tally.picks"].sum()
    picks = first["sampled"]["tally.picks"]
    assert picks.sum() == 1600
    assert picks[:8].sum() / 1600 == pytest.approx(0.5, abs=0.05)  # as the user's sampler asks
    # Of five rows only the first is wrong, and DDP's sampler deals that one out twice.
    assert first["in_lightning exact"]["accuracy"] == pytest.approx(4 / 5)


@pytest.mark.slow
def test_accelerate_launches_the_command(launch, tables, tmp_path):
    accelerate = ["accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    printed = launch(
        *["-m", "holdfair", "train", *tables, "--steps=10", "--out=run"],
        launcher=[*accelerate, "--main_process_ip=127.0.0.1"],
        port_flag="--main_process_port",
    )
    assert printed.count("Report:") == 1
    assert hf.Run.open(tmp_path / "run").record.device.endswith("2 processes")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("length", "saved"),
    [("--steps=1000000", "checkpoint.safetensors"), ("--steps=1", "*.npy")],
)
def test_a_signal_to_one_rank_saves_and_stops_both(
    request, free_port, tmp_path, make_bars, write_images, length, saved
):
    rows = write_images(tmp_path / "bars.parquet", make_bars(20, 20, seed=0)[0])
    words = ["train", "--train", rows, "--test", rows, "--model=unet", "--guide=uniform", length]
    words += ["--width=8", "--samples=100000", "--sampling-steps=4", "--out=run"]
    command = [sys.executable, "-m", *TORCHRUN, f"--master-port={free_port()}", "-m", "holdfair"]
    with (log := tmp_path / "log").open("w") as file:
        launcher = psutil.Popen(
            [*command, *words], cwd=tmp_path, env=os.environ | LOOPBACK, stderr=file
        )
    request.addfinalizer(lambda: launcher.poll() is None and launcher.terminate())
    work = tmp_path / "run/.unfinished/.work"
    while launcher.poll() is None and not any(work.glob(saved)):
        time.sleep(0.05)
    assert launcher.poll() is None, log.read_text()
    ranks = {rank.environ()["RANK"]: rank for rank in launcher.children()}
    ranks["1"].terminate()
    launcher.wait(60)
    # Only the first rank speaks, and it was not the one that got the signal.
    assert "Stopped, and saved" in log.read_text()
    assert "Connection" not in log.read_text()
    assert not any(rank.is_running() for rank in ranks.values())
