"""How a study's workers are dealt among GPUs. The GPUs are only described, and none is used."""

import pytest
import torch

from holdfair.study import runner
from holdfair.study.engines import gpu_seats, take_seat

GB = 1 << 30


@pytest.fixture
def with_free(monkeypatch):
    def describe(*gigabytes):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gigabytes))
        monkeypatch.setattr(torch.cuda, "mem_get_info", lambda gpu: (gigabytes[gpu] * GB, 80 * GB))

    return describe


@pytest.mark.parametrize(
    ("free", "seats"),
    [((8, 13, 2), (1, 0, 1, 0, 1)), ((80, 80), (0, 1) * 8), ((1, 2), (1,))],
    ids=["by their room", "at most eight each", "one even without room"],
)
def test_each_gpu_takes_the_workers_that_fit(with_free, free, seats):
    with_free(*free)
    assert gpu_seats(step_bytes=GB) == seats


def test_no_two_workers_take_one_seat_and_a_dead_ones_is_free(tmp_path, monkeypatch):
    moves = []
    monkeypatch.setattr(torch.cuda, "set_device", moves.append)
    locks = [take_seat.__wrapped__((1, 0, 1), tmp_path) for _ in range(3)]
    locks[1].release()
    take_seat.__wrapped__((1, 0, 1), tmp_path)
    assert moves == [1, 0, 1, 0]


@pytest.mark.parametrize(("asked", "seats"), [(None, (0, 1, 0)), (5, (0, 1, 0, 0, 1))])
def test_a_study_has_a_worker_for_each_seat_unless_told(with_free, monkeypatch, asked, seats):
    with_free(8, 4)
    monkeypatch.setattr(runner, "estimate_seconds", lambda jobs: [60.0] * 15)
    monkeypatch.setattr(runner, "best_device", lambda: torch.device("cuda"))
    monkeypatch.setattr(runner.joblib, "cpu_count", lambda **_: 16)
    monkeypatch.setattr(torch.cuda, "get_device_name", str)
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: GB)
    engine = runner._local_engine(asked, [])
    assert (engine.workers, engine.seats) == (len(seats), seats)
