"""Data on disk gives what data in memory gives."""

import numpy as np
import pytest

import holdfair as hf
from holdfair.core import disk
from holdfair.core.files import cache_folder
from holdfair.data import scan


@pytest.fixture
def small_memory(monkeypatch):
    def shrink():
        monkeypatch.setattr(disk, "MOST_HELD_BYTES", 100)
        monkeypatch.setattr(disk, "_MOST_HELD_STATE", 100)
        monkeypatch.setattr(scan, "_CHUNK_CELLS", 350)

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
    with pytest.raises(hf.HoldfairError, match=r"is damaged .* Delete it"):
        train("damaged")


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
