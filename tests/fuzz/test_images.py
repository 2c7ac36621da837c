import bz2
import gzip
import io
import lzma

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from holdfair import HoldfairError
from holdfair.io import archives, datasets
from holdfair.io.image_files import pictures_in
from holdfair.io.pixels import choose_shape, decode
from holdfair.io.reading import read_rows
from holdfair.io.rows import Picture, Pictures

from .harness import attempt, folder_of, logged
from .strategies import damaged, one_damaged, tarred, zipped

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:PIL")


def encoded(form, mode, **options):
    image = Image.fromarray(np.arange(90, dtype=np.uint8).reshape(5, 6, 3)).convert(mode)
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x011A: 72.0, 0x010F: "camera"})
    image.save(file := io.BytesIO(), form, exif=exif, **options)
    return file.getvalue()


IMAGES = [
    *(encoded("JPEG", mode) for mode in ("RGB", "CMYK")),
    *(encoded("PNG", mode) for mode in ("RGBA", "I;16")),
    *(encoded(form, "P", transparency=0) for form in ("PNG", "GIF")),
    *(encoded("TIFF", mode) for mode in ("RGB", "F", "LA")),
    *(encoded(form, "RGB") for form in ("WEBP", "BMP", "PPM")),
]
FILES = {"pictures/a.png": b"first" * 9, "pictures/b.png": b"second" * 9}
ARCHIVES = {
    **{f"{method}.zip": zipped(FILES, method) for method in (0, 8, 12, 14)},
    "a.tar": tarred(FILES),
    "a.tar.gz": gzip.compress(tarred(FILES), mtime=0),
    "a.tar.bz2": bz2.compress(tarred(FILES)),
    "a.tar.xz": lzma.compress(tarred(FILES)),
}
CIFAR = {
    "train.bin": bytes([1, 2]) + bytes(3072) + bytes([0, 1]) + bytes(3072),
    "coarse_label_names.txt": b"fish\ntrees\n",
    "fine_label_names.txt": b"ray\nshark\noak_tree\n",
}
CELEBA = {
    "list_attr_celeba.txt": "3\nMale Smiling\n1.jpg  1 -1\n2.jpg -1  1\n3.jpg  1  1\n",
    "list_eval_partition.txt": "1.jpg 0\n2.jpg 0\n3.jpg 0\n",
    "identity_CelebA.txt": "1.jpg 7\n2.jpg 7\n3.jpg 8\n",
}
FACES = {f"img_align_celeba/{number}.jpg": b"" for number in (1, 2, 3)}


@pytest.fixture(autouse=True)
def small_cifar(monkeypatch):
    monkeypatch.setattr(datasets, "_CIFAR_ROWS", {"train": 2})


def pixels_of(content):
    pictures = Pictures(content.hex(), 1, lambda: iter([Picture(0, "a.png", content)]))
    return decode(pictures, choose_shape(pictures, 4, 64))[0]


def unpacked(name, content):
    with folder_of({name: content}) as folder:
        return [each.content for each in pictures_in(folder / name, ["a.png", "b.png"]).read()]


def read(files):
    with folder_of(files) as folder:
        return read_rows(folder, "train")


@given(st.one_of(map(damaged, IMAGES)))
def test_a_damaged_image_is_decoded_or_refused(content):
    pixels = attempt(pixels_of, content)
    assert pixels is None or pixels.shape[:3] == (1, 4, 4)


@given(st.one_of(st.tuples(st.just(name), damaged(each)) for name, each in ARCHIVES.items()))
def test_a_damaged_archive_gives_every_image_or_is_refused(archive):
    contents = attempt(unpacked, *archive)
    if contents is not None:
        assert len(contents) == len(FILES)
        assert contents == list(FILES.values()) or archive[0] == "a.tar"  # which has no checksum


@given(
    one_damaged(CIFAR)
    | damaged(gzip.compress(tarred(CIFAR), mtime=0)).map(lambda c: {"cifar-100-binary.tar.gz": c})
)
def test_damaged_cifar_keeps_its_rows_or_is_refused(files):
    rows = attempt(read, files)
    if rows is not None:
        assert len(rows) == rows.pictures.count == 2
        assert "train.bin" in files or rows.table.equals(read(CIFAR).table)


@given(one_damaged(CELEBA))
def test_damaged_celeba_lists_lose_no_row_without_saying_so(lists):
    with logged() as messages:
        rows = attempt(read, lists | FACES)
    if rows is not None:
        assert rows.table["file"].is_unique
        assert rows.table.notna().all(axis=None)
        is_repartitioned = lists["list_eval_partition.txt"] != CELEBA["list_eval_partition.txt"]
        assert len(rows) == 3 or messages or is_repartitioned


FOLDERS = st.sampled_from([".", "cat", "dog", "cat/young", "é [1]"])


@given(
    st.sets(st.tuples(FOLDERS, st.sampled_from(["a.png", "B.JPG", "notes.txt"])), max_size=5),
    st.dictionaries(FOLDERS, FOLDERS | st.sampled_from(["link", "gone"]), max_size=3),
)
def test_class_folders_give_each_image_once_whatever_their_links(files, links):
    names = {f"{parent}/{name}".removeprefix("./") for parent, name in files}
    with folder_of(dict.fromkeys(names, b"")) as folder:
        for parent, target in links.items():
            (folder / parent).mkdir(parents=True, exist_ok=True)
            (folder / parent / "link").symlink_to(folder / target)
        rows = attempt(read_rows, folder, "train")
    if rows is not None:
        found = set(rows.table["file"])
        assert found >= {name for name in names if not name.endswith(".txt")}
        assert max(name.count("link") for name in found) <= len(links)


def test_links_back_to_a_parent_are_refused(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "up").symlink_to(tmp_path)
    with pytest.raises(HoldfairError, match="leads back"):
        read_rows(tmp_path, "train")


@pytest.mark.parametrize(
    "content",
    [
        ARCHIVES["0.zip"].replace(b"first", b"", 1),
        ARCHIVES["14.zip"][:53] + b"\xff" * 4 + ARCHIVES["14.zip"][57:],
    ],
    ids=["offset before the start", "lzma stream"],
)
def test_a_damaged_zip_is_named(content):
    with pytest.raises(HoldfairError, match=r"a\.zip cannot be read"):
        unpacked("a.zip", content)


def test_a_changed_byte_in_a_compressed_tar_is_noticed():
    stored = gzip.compress(tarred(FILES) + bytes(10_000), compresslevel=0)
    with pytest.raises(HoldfairError, match="CRC check failed"):
        unpacked("a.tar.gz", stored.replace(b"first", b"worst", 1))


@pytest.mark.parametrize(
    ("name", "cause"), [("a.png", r"'a\.png' .* is over 1 MB"), ("unused", "200 times its size")]
)
def test_an_archive_that_unpacks_to_too_much_is_refused(monkeypatch, name, cause):
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 1 << 20)
    files = {name: bytes(2 << 20)}
    for archive in ("a.zip", zipped(files)), ("a.tar.gz", gzip.compress(tarred(files))):
        with pytest.raises(HoldfairError, match=cause):
            unpacked(*archive)


def test_a_number_among_the_names_of_images_is_a_missing_image():
    lines = '{"file": "a.png"}\n' * 2 + '{"file": 7}\n'
    with (
        folder_of({"rows.jsonl": lines, "a.png": b""}) as folder,
        pytest.raises(HoldfairError, match=r"Cannot find 1 image .*'7'"),
    ):
        read_rows(folder / "rows.jsonl", "train")


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"identity_CelebA.txt": "1.jpg 7\n2.jpg 7\n"}, "3.jpg has no person"),
        ({"list_eval_partition.txt": "1.jpg 0\n1.jpg 0\n"}, "each image once"),
    ],
)
def test_celeba_lists_that_disagree_are_refused(lists, cause):
    with pytest.raises(HoldfairError, match=cause):
        read(CELEBA | FACES | lists)


def test_a_truncated_list_of_attributes_is_pointed_out(caplog):
    attributes = CELEBA["list_attr_celeba.txt"].partition("3.jpg")[0]
    assert len(read(CELEBA | FACES | {"list_attr_celeba.txt": attributes})) == 2
    assert "left out '3.jpg'" in caplog.text
