"""CelebA may not be redistributed, so these tests write small files in its three layouts."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.io.reading import read_rows
from holdfair.model.encoding import Encoding

ROWS = 240
TABLE = pd.DataFrame(
    {
        "Black_Hair": -1,
        "Male": np.where(np.arange(ROWS) // 2 % 2, 1, -1),
        "Smiling": np.where(np.arange(ROWS) % 2, 1, -1),
    },
    index=[f"{row + 1:06}.jpg" for row in range(ROWS)],
)
PARTITION = pd.Series(np.repeat([0, 1, 2], 80), TABLE.index)
PERSON = pd.Series(np.arange(ROWS) // 2, TABLE.index)
LAYOUTS = ["official", "official in folders", "kaggle", "hub"]


def jpeg(row):
    file = io.BytesIO()
    Image.new("RGB", (178, 218), (row, 100, 200 * (row % 2))).save(file, "JPEG")
    return file.getvalue()


@pytest.fixture
def celeba(tmp_path, write_images):
    def write(layout, person=PERSON):
        root = tmp_path / "celeba"
        if layout == "hub":
            for number, name in enumerate(["train", "valid", "test"]):
                rows = np.flatnonzero(number == PARTITION)
                columns = (TABLE == 1).assign(celeb_id=person).iloc[rows].to_dict("list")
                write_images(root / f"{name}-00000-of-00001.parquet", map(jpeg, rows), **columns)
            return root
        anno, evaluation, img = ("Anno", "Eval", "Img") if "folders" in layout else ("", "", "")
        images = root / ("img_align_celeba" if layout == "kaggle" else img) / "img_align_celeba"
        for folder in (images, root / anno, root / evaluation):
            folder.mkdir(parents=True, exist_ok=True)
        for row, name in enumerate(TABLE.index):
            (images / name).write_bytes(jpeg(row))
        if layout == "kaggle":
            TABLE.to_csv(root / "list_attr_celeba.csv", index_label="image_id")
            PARTITION.rename("partition").to_csv(
                root / "list_eval_partition.csv", index_label="image_id"
            )
            return root
        rows = [
            f"{name} " + " ".join(f"{v:2}" for v in values) for name, values in TABLE.iterrows()
        ]
        lists = {
            root / anno / "list_attr_celeba.txt": [str(ROWS), " ".join(TABLE) + " ", *rows],
            root / evaluation / "list_eval_partition.txt": [
                f"{n} {p}" for n, p in PARTITION.items()
            ],
            root / anno / "identity_CelebA.txt": [f"{n} {p}" for n, p in person.items()],
        }
        for path, lines in lists.items():
            path.write_bytes("\r\n".join([*lines, ""]).encode())
        return root

    return write


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_rows(celeba, layout):
    root = celeba(layout)
    for number, role in enumerate(["train", "holdout", "test"]):
        rows, expected = read_rows(root, role), TABLE[number == PARTITION] == 1
        split = Encoding.fit(rows, "Smiling", ["Male"], Settings()).apply(rows, ["Male"])
        assert split.shape == (64, 64, 3)
        assert split.labels.tolist() == expected["Smiling"].astype(int).tolist()
        assert (split.groups["Male"] == "true").tolist() == expected["Male"].tolist()
        np.testing.assert_allclose(split.inputs()[:, 0, 0, 0], np.arange(80) + 80 * number, atol=3)


def test_a_person_stays_on_one_side(celeba, caplog):
    root = celeba("official", person=PERSON.mask(PERSON == 119, 0))
    people = [set(read_rows(root, role).table["celeb_id"]) for role in ("train", "holdout", "test")]
    assert sum(map(len, people)) == len(set.union(*people)) == 119
    assert "several partitions" in caplog.text


def test_a_partial_copy_is_used_and_said_to_be_partial(celeba, caplog):
    root = celeba("official")
    for name in TABLE.index[10:]:
        (root / "img_align_celeba" / name).unlink()
    assert len(read_rows(root, "train")) == 10
    assert "10 of 80 train rows" in caplog.text
    with pytest.raises(HoldfairError, match="no image of CelebA's test partition"):
        read_rows(root, "test")


@pytest.mark.slow
@pytest.mark.charts
def test_the_papers_recipe_runs_at_a_reduced_size(celeba, cli, tmp_path):
    reduced = [
        "seeds=[0]",
        "data={train_rows=40, holdout_rows=40}",
        "settings={steps=2, width=8, image_size=8, samples=40, sampling_steps=2, group_size=5}",
        "settings={extractor='patches', attribute_steps=20, batch_size=4, precision='float32'}",
    ]
    sets = [word for change in reduced for word in ("--set", change)]
    result = cli(
        "study",
        "celeba-paper",
        "--data",
        celeba("kaggle"),
        *sets,
        "--workers",
        1,
        "--out",
        tmp_path / "study",
    )
    assert len(json.loads((tmp_path / "study/study.json").read_text())["trials"]) == 4 + 2 + 8
    for text in "Paper's FID-D", "7.11", "women", "Smile":
        assert text in result.stdout
    for text in "Mean weight of each group", "Gap in false positives":
        assert text in (tmp_path / "study/report.html").read_text()
