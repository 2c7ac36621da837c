"""A study gives one table, wherever it runs and whatever dies."""

import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from tempfile import TemporaryDirectory

import pytest
from filelock import FileLock

from holdfair.study import chores
from holdfair.study.engines.ray import loopback_only

CHANGES = ["seeds=[0,1]", "settings.steps=40", "settings.reference_steps=20"]
STUDY = ["study", "demo", "--set=experiments.digits.audited_seeds=0"]
STUDY += [f"--set={each}" for each in CHANGES]
RAY = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats"]
RAY += ["--node-ip-address=127.0.0.1", "--object-store-memory=100000000", "--num-gpus=0"]


def results(folder):
    names = "metrics.json", "model.safetensors"
    files = (path for name in names for path in folder.glob(f"runs/*/{name}"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def start(*words):
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "holdfair", *STUDY, *map(str, words)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env)


def wait_for(found, process):
    for _ in range(12_000):
        if (result := found()) or process.poll() is not None:
            break
        time.sleep(0.01)
    assert result
    return result


def worker_in(folder):
    """The process that holds a run's lock."""
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error):
            held = (file.path for file in process.open_files())
            if any(path.startswith(f"{folder}/runs/") and path.endswith(".lock") for path in held):
                return process
    return None


@pytest.fixture
def cluster(free_port):
    """A head that takes no work, and two worker nodes."""
    port, nodes = free_port(), []

    def node(*flags):
        first = 21_000 + 200 * len(nodes)
        ports = [f"--min-worker-port={first}", f"--max-worker-port={first + 199}"]
        command = [*RAY, *flags, *ports]
        nodes.append(subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True))

    def started(process):
        assert any(b"Ray runtime started" in line for line in process.stdout)

    with loopback_only(), TemporaryDirectory() as sockets:
        os.environ.update(PYTHONUNBUFFERED="1", RAY_AUTH_TOKEN=secrets.token_hex(32))
        try:
            head = "--head", f"--port={port}", "--include-dashboard=false", f"--temp-dir={sockets}"
            node(*head, "--num-cpus=0")
            started(nodes[0])
            for _ in range(2):
                node(f"--address=127.0.0.1:{port}", "--num-cpus=1")
            started(nodes[1])
            started(nodes[2])
            yield f"127.0.0.1:{port}"
        finally:
            for process in nodes:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()


def require_same_after_a_kill(cli, tmp_path, *placing):
    study = start(*placing, "--out", tmp_path / "spread")
    wait_for(lambda: worker_in(tmp_path / "spread"), study).kill()
    cli(*STUDY, "--workers=1", "--out", tmp_path / "alone")
    printed = study.communicate(timeout=200)[1].decode()
    assert study.returncode == 0, printed
    assert "again" in printed
    assert len(results(tmp_path / "alone")) == 16
    assert results(tmp_path / "spread") == results(tmp_path / "alone")
    return printed


def test_a_study_on_ray_outlives_a_worker(cli, cluster, tmp_path):
    printed = require_same_after_a_kill(cli, tmp_path, "--engine=ray", "--ray-address", cluster)
    assert "Ray has 3 nodes" in printed


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "ray"])
def test_so_does_one_on_this_machine(cli, tmp_path, engine):
    require_same_after_a_kill(cli, tmp_path, "--engine", engine, "--workers=2")


def test_a_run_that_always_fails_sinks_no_other(cli, tmp_path, monkeypatch):
    tried, run_job = [], chores.run_job

    def failing(job, *places):
        if job.settings.guide == "uniform" and job.settings.seed == 0:
            tried.append(job)
            raise MemoryError("no room")
        run_job(job, *places)

    monkeypatch.setattr(chores, "run_job", failing)
    printed = cli(*STUDY, "--workers=1", "--out", tmp_path, status=2).stderr
    assert "uniform, balanced training rows, seed 0: MemoryError: no room" in printed
    assert (len(tried), len(results(tmp_path))) == (3, 14)
    assert (tmp_path / "report.html").exists()


def test_a_study_in_progress_is_refused(cli, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "Another holdfair command" in cli(*STUDY, "--out", tmp_path, status=2).stderr
