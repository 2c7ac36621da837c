"""A study gives one table, wherever it runs and whatever dies."""

import os
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest
from filelock import FileLock

from holdfair.study import engines
from holdfair.study.ray_engine import loopback_only

CHANGES = ["seeds=[0,1]", "settings.steps=40", "settings.reference_steps=20"]
STUDY = ["study", "demo", "--set=experiments.digits.audited_seeds=0"]
STUDY += [f"--set={each}" for each in CHANGES]
CLUSTER = """
import sys
from ray.cluster_utils import Cluster

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 100_000_000, "num_gpus": 0}
head = node | {"num_cpus": 0, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=head)
for _ in range(2):
    cluster.add_node(num_cpus=1, **node)
print("Address:", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def results(folder):
    names = "metrics.json", "model.safetensors"
    files = (path for name in names for path in folder.glob(f"runs/*/{name}"))
    return {path.relative_to(folder): path.read_bytes() for path in files}


def start(*words):
    env = os.environ | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "holdfair", *STUDY, *map(str, words)]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, env=env, process_group=0
    )


def wait_for(found, process):
    for _ in range(12_000):
        if (result := found()) or process.poll() is not None:
            break
        time.sleep(0.01)
    assert result
    return result


def worker_in(folder):
    """The process that holds a run's lock."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            held = (file.path for file in process.open_files())
            if any(path.startswith(f"{folder}/runs/") and path.endswith(".lock") for path in held):
                return process
    return None


@pytest.fixture
def cluster():
    """A head that takes no work, and two worker nodes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with loopback_only():
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        os.environ["RES_OPTIONS"] = "attempts:0"  # or Ray's head sends the resolver one query
        with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as nodes:
            yield next(line.split()[1] for line in nodes.stdout if line.startswith("Address:"))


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


@pytest.mark.slow
def test_a_study_on_ray_outlives_a_worker(cli, cluster, tmp_path):
    printed = require_same_after_a_kill(cli, tmp_path, "--engine=ray", "--ray-address", cluster)
    assert "Ray has 3 nodes" in printed


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["local", "ray"])
def test_so_does_one_on_this_machine(cli, tmp_path, engine):
    require_same_after_a_kill(cli, tmp_path, "--engine", engine, "--workers=2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("send", "number"),
    [(os.kill, signal.SIGTERM), (os.killpg, signal.SIGINT)],
    ids=["term", "ctrl-c"],
)
def test_a_stopped_study_leaves_no_worker_and_can_be_finished(cli, tmp_path, send, number):
    study = start("--workers=2", "--out", tmp_path)
    wait_for(lambda: worker_in(tmp_path), study)
    workers = psutil.Process(study.pid).children(recursive=True)
    send(study.pid, number)
    printed = study.communicate(timeout=60)[1].decode()
    assert study.returncode == 128 + number, printed
    _, left = psutil.wait_procs(workers, timeout=5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)
    cli(*STUDY, "--workers=1", "--out", tmp_path)
    assert len(results(tmp_path)) == 16


def test_a_run_that_always_fails_sinks_no_other(cli, tmp_path, monkeypatch):
    tried, run_job = [], engines.run_job

    def failing(job, *places):
        if job.settings.guide == "uniform" and job.settings.seed == 0:
            tried.append(job)
            raise MemoryError("no room")
        run_job(job, *places)

    monkeypatch.setattr(engines, "run_job", failing)
    printed = cli(*STUDY, "--workers=1", "--out", tmp_path, status=2).stderr
    assert "uniform, balanced training rows, seed 0: Traceback" in printed
    assert "MemoryError: no room" in printed
    assert (len(tried), len(results(tmp_path))) == (3, 14)
    assert (tmp_path / "report.html").exists()


def test_a_study_in_progress_is_refused(cli, tmp_path):
    with FileLock(tmp_path / ".lock"):
        assert "Another holdfair command" in cli(*STUDY, "--out", tmp_path, status=2).stderr
