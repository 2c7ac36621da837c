import hashlib
import http.server
import tarfile
import threading
from functools import partial

import numpy as np
import pytest

from holdfair import HoldfairError
from holdfair.core.files import cache_folder
from holdfair.io import datasets
from holdfair.io.reading import read_rows


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """Records as the data set's page gives them: coarse, fine, then red, green and blue planes."""
    monkeypatch.setattr(datasets, "_CIFAR_ROWS", {"train": 2, "test": 1})
    folder = tmp_path / "unpacked" / "cifar-100-binary"
    folder.mkdir(parents=True)
    red = bytearray([10] * 1024)
    red[32 * 2 + 5] = 99
    image = bytes(red) + bytes([20] * 1024) + bytes([30] * 1024)
    (folder / "train.bin").write_bytes(bytes([1, 2]) + image + bytes([0, 0]) + image)
    (folder / "test.bin").write_bytes(bytes([0, 1]) + image)
    (folder / "coarse_label_names.txt").write_text("fish\ntrees\n\n")
    (folder / "fine_label_names.txt").write_text("ray\nshark\noak_tree\n")
    with tarfile.open(tmp_path / "cifar-100-binary.tar.gz", "w:gz") as file:
        file.add(folder, "cifar-100-binary")
    return tmp_path / "cifar-100-binary.tar.gz"


@pytest.fixture
def served(archive, monkeypatch):
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=archive.parent)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(
            datasets, "CIFAR_URL", f"http://127.0.0.1:{server.server_port}/{archive.name}"
        )
        yield archive
        server.shutdown()


@pytest.mark.parametrize("place", ["cifar-100-binary.tar.gz", ".", "unpacked"])
def test_the_binary_layout_is_read(archive, place):
    train = read_rows(archive.parent / place, "train")
    assert train.table.to_numpy().tolist() == [["trees", "oak_tree"], ["fish", "ray"]]
    image = next(train.pictures.read()).content
    assert (image[2, 5].tolist(), image[5, 2].tolist()) == ([99, 20, 30], [10, 20, 30])
    assert read_rows(archive.parent / place, "test").table["fine_label"].tolist() == ["shark"]


@pytest.mark.parametrize("rest", [b"", b"\xff" * 500], ids=["cut", "not deflate"])
def test_a_damaged_archive_is_refused(archive, rest):
    archive.write_bytes(archive.read_bytes()[:150] + rest)
    with pytest.raises(HoldfairError, match="cannot be read"):
        read_rows(archive, "train")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("train.bin", bytes(3074), "exactly 2 images"),
        ("train.bin", bytes(3 * 3074), "exactly 2 images"),
        ("fine_label_names.txt", b"ray\n", "lists of names disagree"),
        ("fine_label_names.txt", None, "fine_label_names.txt is missing"),
    ],
    ids=["cut between records", "too long", "few names", "no names"],
)
def test_a_partial_copy_is_refused(archive, name, content, cause):
    (file := archive.parent / "unpacked/cifar-100-binary" / name).unlink()
    if content:
        file.write_bytes(content)
    with pytest.raises(HoldfairError, match=cause):
        read_rows(file.parent, "train")


def test_the_archive_is_downloaded_once(served, monkeypatch):
    content = served.read_bytes()
    monkeypatch.setattr(datasets, "CIFAR_MD5", hashlib.md5(content).hexdigest())
    first = datasets.download_cifar()
    served.unlink()
    assert datasets.download_cifar() == first
    assert first.read_bytes() == content


def test_a_download_with_the_wrong_checksum_is_not_kept(served):
    with pytest.raises(HoldfairError, match="wrong checksum"):
        datasets.download_cifar()
    assert not list(cache_folder("downloads").iterdir())


def test_a_failed_download_says_how_to_go_on(served):
    served.unlink()
    with pytest.raises(HoldfairError, match=r"404.*--data"):
        datasets.download_cifar()


def test_the_real_shards_hold_five_fine_classes_in_each_coarse_one(real_data):
    train = read_rows(real_data / "cifar100", "train").table
    assert np.unique(train["fine_label"].value_counts()).tolist() == [500]
    flowers = set(train.query("coarse_label == 'flowers'")["fine_label"])
    assert flowers == {"orchid", "poppy", "rose", "sunflower", "tulip"}
