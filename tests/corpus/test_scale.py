"""One result, wherever the blocks are scored and whatever dies."""

import os
import secrets
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from holdfair.core.files import cache_folder
from holdfair.corpus import census, selecting
from holdfair.corpus.reading import Corpus
from holdfair.corpus.scoring import Scoring
from holdfair.corpus.store import RayEngine
from holdfair.study.ray_engine import loopback_only

CLUSTER = """
import sys
from ray.cluster_utils import Cluster

node = {"node_ip_address": "127.0.0.1", "object_store_memory": 200_000_000, "num_gpus": 0}
head = node | {"num_cpus": 0, "include_dashboard": False}
cluster = Cluster(initialize_head=True, head_node_args=head)
for _ in range(2):
    cluster.add_node(num_cpus=1, **node)
print("Address:", cluster.address, flush=True)
sys.stdin.read()
cluster.shutdown()
"""


def scored_blocks():
    return sorted(cache_folder("selection").glob("*/scoring/[0-9]*.npz"))


@pytest.fixture
def interrupted(select, small_blocks, monkeypatch):
    """Three blocks are scored. It gives the first line of each block that is scored after them."""
    seen, score = [], Scoring.__call__

    def failing(self, block):
        if len(scored_blocks()) == 3 and not seen:
            seen.append(None)
            raise MemoryError
        seen.extend([block.first] if seen else [])
        return score(self, block)

    select("--out=whole.jsonl")
    monkeypatch.setattr(Scoring, "__call__", failing)
    with pytest.raises(MemoryError):
        select("--out=kept.jsonl", "--workers=1")
    assert not Path("kept.jsonl").exists()
    return seen


def test_a_rerun_scores_only_what_is_missing_or_damaged(select, interrupted):
    scored_blocks()[1].write_bytes(b"")
    assert (
        "Scoring: an earlier run did 2 blocks" in select("--out=kept.jsonl", "--workers=1").stderr
    )
    assert 1 not in interrupted
    assert Path("kept.jsonl").read_bytes() == Path("whole.jsonl").read_bytes()
    assert not scored_blocks()


@pytest.mark.parametrize("change", ["--seed=1", "--group=lang", "--repair=none", "the file"])
def test_stale_scores_are_not_used(select, interrupted, rows, write_lines, change):
    if change == "the file":
        write_lines("train.jsonl", rows[::-1])
    select("--workers=1", *[change] * change.startswith("--"))
    assert 1 in interrupted


@pytest.mark.parametrize("step", ["fit_scoring", "write_rows"])
def test_an_input_that_changes_meanwhile_gives_no_output(
    select, rows, write_lines, monkeypatch, step
):
    original = getattr(selecting, step)

    def meddling(*arguments):
        write_lines("train.jsonl", rows[:300])
        return original(*arguments)

    monkeypatch.setattr(selecting, step, meddling)
    assert "changed while" in select("--out=kept.jsonl", status=2).stderr
    assert not Path("kept.jsonl").exists()


def test_a_sample_is_enough_for_a_small_language(make_rows, trusted, monkeypatch):
    monkeypatch.setattr(census, "_MOST_CHARACTERS", 200_000)
    rows = make_rows({"eng": 1500, "rus": 100}, junk=0.25)
    kept = selecting.select_text(rows, trusted, keep=0.5, group="lang").kept
    assert [rows[row]["junk"] for row in kept if rows[row]["lang"] == "rus"] == [""] * 50


@pytest.fixture
def large(select, make_rows, write_lines):
    """Shards of several blocks, and what one process keeps of them."""
    rows = make_rows({"eng": 3000, "rus": 1000, "zho": 1000}, junk=0.25)
    rows = [row | {"padding": "x" * 3000} for row in rows]
    write_lines("large/0.jsonl", rows[:4000])
    write_lines("large/1.jsonl.gz", rows[4000:])
    select("--train=large", "--workers=1", "--out=alone.jsonl")
    return Path("alone.jsonl").read_bytes()


def start(*flags):
    data = "--train=large", "--holdout=holdout.jsonl", "--keep=0.5", "--out=kept.jsonl"
    command = [sys.executable, "-m", "holdfair", "select", *data, *flags]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, process_group=0, **pipes)


def finish(*flags, status=0):
    printed = (process := start(*flags)).communicate(timeout=300)[1]
    assert process.returncode == status, printed
    return printed


@pytest.fixture
def cluster():
    """A head that takes no work, and two worker nodes."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with loopback_only():
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)
        os.environ["RES_OPTIONS"] = "attempts:0"  # or Ray's head sends the resolver one query
        with subprocess.Popen([sys.executable, "-c", CLUSTER], **pipes) as nodes:
            yield next(line.split()[1] for line in nodes.stdout if line.startswith("Address:"))


def kill_while_scoring():
    with start("--workers=2") as process:
        while not scored_blocks() and process.poll() is None:
            time.sleep(0.002)
        os.killpg(process.pid, signal.SIGKILL)
    assert not Path("kept.jsonl").exists()


@pytest.mark.slow
def test_a_killed_selection_goes_on(large):
    kill_while_scoring()
    assert "Scoring: an earlier run did" in finish("--workers=2")
    assert Path("kept.jsonl").read_bytes() == large


@pytest.mark.slow
def test_a_ray_cluster_gives_the_same_and_names_a_bad_line(large, cluster):
    assert "Ray has 3 nodes" in finish("--engine=ray", "--ray-address", cluster)
    assert Path("kept.jsonl").read_bytes() == large
    Path("large/2.jsonl").write_text('{"text": "a"}\n{')
    printed = finish("--engine=ray", "--ray-address", cluster, status=2)
    assert "Line 2 of" in printed
    assert "Traceback" not in printed


@pytest.mark.slow
def test_ray_on_this_machine_finishes_a_killed_selection(large, monkeypatch):
    monkeypatch.setenv("RES_OPTIONS", "attempts:0")
    kill_while_scoring()
    assert "Scoring: an earlier run did" in finish("--engine=ray", "--workers=2")
    assert Path("kept.jsonl").read_bytes() == large


def test_a_cluster_with_no_cpus_yet_is_given_the_work(rows):
    ray = Mock(cluster_resources=dict)
    done = {"shard": 0, "block": 0, "content": b"scores", "refusal": ""}
    ray.data.from_items.return_value.flat_map.return_value.iter_rows.return_value = [done]
    results = RayEngine(ray, 0).run(len, Corpus.open(rows, "the corpus", "text"), ["text"], ())
    assert list(results) == [((0, 0), b"scores")]
    assert ray.data.from_items.call_args.args == ([{"shard": 0, "first": 0, "step": 1}],)
