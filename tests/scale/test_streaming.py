"""Data on disk gives what data in memory gives."""

import numpy as np
import pytest
import torch

import holdfair as hf
from holdfair.core import disk
from holdfair.core.draws import resampled
from holdfair.core.files import cache_folder
from holdfair.io import tables


@pytest.fixture
def small_memory(monkeypatch):
    def shrink():
        monkeypatch.setattr(disk, "MOST_HELD_BYTES", 100)
        monkeypatch.setattr(disk, "_MOST_HELD_STATE", 100)
        monkeypatch.setattr(tables, "_CHUNK_CELLS", 350)

    return shrink


@pytest.mark.parametrize("kind", ["tables", "pixels"])
def test_a_streamed_run_is_the_same_run(
    tmp_path, make_table, make_bars, write_images, small_memory, kind
):
    (shards := tmp_path / "shards").mkdir()
    for part in range(3):
        if kind == "tables":
            make_table(150, part).to_parquet(shards / f"{part}.parquet")
        else:
            images, bars = make_bars(20, 20, part)
            write_images(shards / f"{part}.parquet", images, hired=1 * (bars == "down"))

    def train(name):
        brief = {"steps": 8, "reference_steps": 4, "scoring": "lazy"}
        return hf.train_model(shards, split=True, label="hired", out=tmp_path / name, **brief)

    held = train("held").record
    small_memory()
    streamed = train("streamed").record
    assert streamed.fingerprints == held.fingerprints
    for name in "model.safetensors", "picks.parquet", "predictions.parquet":
        assert streamed.checksums[name] == held.checksums[name]
    for path in cache_folder(kind).glob("*.v1.npy"):
        path.write_bytes(path.read_bytes()[:-9])
    assert (
        train("damaged").record.checksums["model.safetensors"]
        == held.checksums["model.safetensors"]
    )


def test_rows_on_disk_are_read_as_an_array_is(tmp_path, small_memory):
    whole, path = np.arange(600, dtype=np.float32).reshape(100, 3, 2), tmp_path / "rows.npy"
    order = np.r_[50:100, 0:50]
    disk.write_rows(path, 100, [(rows, whole[rows]) for rows in np.split(order, 5)])
    small_memory()
    stored = disk.open_rows(path)
    assert isinstance(stored, disk.DiskRows)
    for rows in np.array([7, 8, 9, 3, 3, 99]), slice(90, None), slice(0), 4:
        np.testing.assert_array_equal(stored[rows], whole[rows])
    np.testing.assert_array_equal(np.load(path), whole)


def test_a_notice_counts_the_rows_of_every_chunk(cli, tmp_path, make_table, small_memory):
    make_table(300, 0).to_parquet(train := tmp_path / "train.parquet")
    make_table(300, 1).assign(sector="mine").to_parquet(holdout := tmp_path / "holdout.parquet")
    small_memory()
    data = ["--train", train, "--holdout", holdout, "--label=hired", "--steps=2"]
    printed = cli("score", *data, "--out", tmp_path / "scores.csv").stderr
    assert printed.count("too rare in training") == 1
    assert "in 300 rows, the value of 'sector'" in printed


def test_more_rows_than_float32_can_count_keep_their_own_weights():
    """torch's own weighted sampler stops at 2**24 rows, and a float32 id would round."""
    weights = np.ones(2**24 + 2, np.float32)
    weights[-1] = 3
    guide = hf.FairGen(hf.Reference("weight", weights, "", ""), loss_fn=lambda model, data: data)
    rows = torch.tensor([2**24, 2**24 + 1])
    loss = guide.loss(torch.nn.Linear(1, 1), hf.Batch(rows, torch.tensor([1.0, 10.0])))
    assert loss.item() == pytest.approx((1 + 3 * 10) / 2)
    assert guide.tally.by_row()[-2:] == pytest.approx([1, 3])
    weights[-1] = len(weights)
    assert resampled(weights, 2, seed=0).max() == len(weights) - 1
