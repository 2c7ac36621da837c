import io
import tarfile
import zipfile

import numpy as np
import pytest
from PIL import Image

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.io import pixels
from holdfair.io.reading import read_rows
from holdfair.io.rows import Picture
from holdfair.model.encoding import Encoding


def png(colour, size=(8, 8), mode="L"):
    file = io.BytesIO()
    Image.new(mode, size, colour).save(file, "PNG")
    return file.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def pack(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
        return
    with tarfile.open(path, "w:gz") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))


def load(path, label=None, role="train", images=None, **settings):
    rows = read_rows(path, role, images)
    return Encoding.fit(rows, label, [], Settings(**settings)).apply(rows)


def test_each_folder_is_a_class_and_hidden_ones_are_not(tmp_path):
    files = {
        "cat/1.png": png(10),
        "dog/1.PNG": png(20),
        "dog/deep/2.png": png(30),
        "dog/notes.txt": b"",
    }
    write(tmp_path, files | {".ipynb_checkpoints/1.png": png(0), "cat/._1.png": b"junk"})
    split = load(tmp_path, "label")
    assert (split.classes, split.labels.tolist()) == (("cat", "dog"), [0, 1, 1])
    assert split.inputs()[:, 0, 0].tolist() == [[10], [20], [30]]


def test_split_folders_are_chosen_by_role(tmp_path):
    write(tmp_path, {"train/a/1.png": png(1), "val/a/1.png": png(2), "test/a/1.png": png(3)})
    assert [load(tmp_path, role=r).inputs().max() for r in ("train", "holdout", "test")] == [
        1,
        2,
        3,
    ]


def test_modes_sizes_and_orientations_all_come_out_alike(tmp_path):
    sideways = Image.new("RGB", (16, 16), "blue")
    sideways.paste("red", (0, 0, 8, 16))
    exif = Image.Exif()
    exif[0x0112] = 6  # shown turned a quarter clockwise, which puts the left side on top
    sideways.save(tmp_path / "a.jpg", exif=exif, quality=100)
    Image.fromarray(np.full((9, 9), 65535 // 5, np.uint16)).save(tmp_path / "e.png")
    write(
        tmp_path,
        {
            "b.png": png(77, (30, 12)),
            "c.png": png((0, 0, 0, 0), mode="RGBA"),
            "d.png": png((1, 2, 3), (5, 40), "RGB"),
        },
    )
    turned, grey, clear, tall, deep = load(tmp_path, image_size=8).inputs()
    assert (turned[0, 7].argmax(), turned[7, 0].argmax()) == (0, 2)
    assert [each[4, 4].tolist() for each in (grey, clear, tall, deep)] == [
        [77] * 3,
        [255] * 3,
        [1, 2, 3],
        [51] * 3,
    ]


@pytest.mark.parametrize("place", [".", "pictures", "pictures.zip", "pictures.tar.gz"])
def test_a_table_finds_the_images_that_it_names(tmp_path, place):
    files = {"x/2.png": png(2), "x/1.png": png(1), "x/unused.png": b""}
    if "." in place[1:]:
        pack(tmp_path / place, {f"top/{name}": content for name, content in files.items()})
    else:
        write(tmp_path / place, files)
    (tmp_path / "rows.csv").write_text("file,age\nx/1.png,3\nx\\2.png,4\nx/1.png,5\n")
    assert load(tmp_path / "rows.csv").inputs()[:, 0, 0, 0].tolist() == [1, 2, 1]


def test_images_are_decoded_once_unless_they_change(tmp_path, monkeypatch):
    write(tmp_path, {"1.png": png(1)})
    load(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(pixels, "_decoded", lambda *_: pytest.fail("decoded again"))
        assert isinstance(load(tmp_path).source, np.memmap)
    write(tmp_path, {"1.png": png(200, (9, 9))})
    assert load(tmp_path, image_size=8).inputs().max() == 200


@pytest.mark.parametrize("place", ["pictures", "pictures.zip", "pictures.tar.gz"])
@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (None, r"Cannot find 1 image in .*'2\.png'"),
        (png(5, (64, 64))[:60], r"2\.png.* is corrupt"),
        (b"%!PS-Adobe-3.0 EPSF-3.0", r"2\.png.* is corrupt"),
        (png(0, (9000, 9000), "1"), r"2\.png.* more than 80,000,000 pixels"),
    ],
    ids=["missing", "truncated", "postscript", "huge"],
)
def test_a_bad_image_is_named(tmp_path, place, second, cause):
    files = {"1.png": png(1)} | ({"2.png": second} if second else {})
    (pack if "." in place else write)(tmp_path / place, files)
    (tmp_path / "rows.csv").write_text("file,age\n1.png,3\n2.png,4\n")
    with pytest.raises(HoldfairError, match=cause):
        load(tmp_path / "rows.csv", images=tmp_path / place)


@pytest.mark.parametrize("place", ["pictures.zip", "pictures.tar.gz"])
@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("../2.png", "points outside"),
        ("/abs/2.png", "points outside"),
        ("a\\..\\..\\2.png", "points outside"),
        ("other/1.png", "could be"),
    ],
)
def test_a_doubtful_archive_entry_is_refused(tmp_path, place, entry, cause):
    pack(tmp_path / place, {"1.png": png(1), entry: png(2)})
    (tmp_path / "rows.csv").write_text("file,age\n1.png,3\n")
    with pytest.raises(HoldfairError, match=cause):
        load(tmp_path / "rows.csv")


@pytest.mark.slow
def test_fairface_is_read_from_its_archive(real_data):
    split = load(real_data / "fairface32/fairface_label_val.csv", "gender")
    assert (len(split), split.shape, split.classes) == (10_954, (32, 32, 1), ("Female", "Male"))


def test_deep_pixels_are_scaled_or_refused_and_never_clipped(tmp_path):
    deep = np.full((8, 8), 65535 // 5, ">u2").tobytes()
    (tmp_path / "deep.pgm").write_bytes(b"P5 8 8 65535 " + deep)
    Image.fromarray(np.full((8, 8), 0.2, np.float32)).save(tmp_path / "float.tif")

    def opened(name):
        return pixels.open_picture(Picture(0, name, (tmp_path / name).read_bytes()))

    assert opened("deep.pgm").getpixel((0, 0)) == 51
    with pytest.raises(HoldfairError, match="32-bit pixels"):
        opened("float.tif")
