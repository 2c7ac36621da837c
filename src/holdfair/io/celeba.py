"""CelebA (Liu et al., 2015) in its official and Kaggle layouts. The Hub's is plain Parquet.

Attributes become true or false and people `celeb_id`, as on the Hub, so recipes read all three.
"""

from pathlib import Path

import pandas as pd

from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.io.archives import entry_names
from holdfair.io.image_files import pictures_in
from holdfair.io.rows import Role, Rows
from holdfair.io.tables import read_table

_PARTITIONS: dict[Role, str] = {"train": "0", "holdout": "1", "test": "2"}
_IMAGES = "img_align_celeba"


def is_celeba(folder: Path) -> bool:
    return _find(folder, "list_attr_celeba") is not None


def read_celeba(folder: Path, role: Role) -> Rows:
    """One of the official partitions, which share no person. Validation serves as the holdout."""
    table = _listed(folder, "list_attr_celeba", None)
    if len(odd := table.columns[~table.isin(["1", "-1"]).all()]):
        raise HoldfairError(
            f"In {folder}, the attribute {odd[0]!r} has a value other than 1 and -1. "
            "Download list_attr_celeba again."
        )
    table = table == "1"
    partition = _listed(folder, "list_eval_partition", "partition").iloc[:, 0]
    if len(unlisted := partition.index.difference(table.index, sort=False)):
        log.warning("CelebA: left out %s, for want of attributes.", listing(unlisted, most=3))
    partition = partition.reindex(table.index)
    if not (known := partition.isin(_PARTITIONS.values())).all():
        raise HoldfairError(
            f"In {folder}, {known.idxmin()} has no partition. Download list_eval_partition again."
        )
    if _find(folder, "identity_CelebA"):
        table["celeb_id"] = _listed(folder, "identity_CelebA", "celeb_id").iloc[:, 0]
        if (unknown := table["celeb_id"].isna()).any():
            raise HoldfairError(
                f"In {folder}, {unknown.idxmax()} has no person. Download identity_CelebA again."
            )
        partition = _one_side_each(partition, table["celeb_id"])
    table = table[partition == _PARTITIONS[role]]

    place, present = _images(folder)
    kept = table[table.index.isin(present)]
    if kept.empty:
        raise HoldfairError(f"{place} has no image of CelebA's {role} partition. Add some.")
    if len(kept) < len(table):
        used = f"{len(kept)} of {len(table)} {role} rows"
        log.warning("CelebA: using the %s whose images are in %s.", used, place)
    pictures = pictures_in(place, kept.index.tolist())
    return Rows(str(folder), kept.reset_index(names="file"), pictures)


def _find(folder: Path, stem: str) -> Path | None:
    places = (
        folder / sub / f"{stem}.{end}" for sub in ("", "Anno", "Eval") for end in ("txt", "csv")
    )
    return next((place for place in places if place.is_file()), None)


def _listed(folder: Path, stem: str, only_column: str | None) -> pd.DataFrame:
    """A list indexed by file name. Official lists of one column have no header."""
    path = _find(folder, stem)
    if path is None:
        raise HoldfairError(f"CelebA's {stem}.txt or .csv is missing. Put it in {folder}.")
    table = _read_list(path, only_column)
    if table.empty or not table.index.is_unique or table.index.nlevels > 1:
        raise HoldfairError(f"{path} does not list each image once. Download it again.")
    return table


def _read_list(path: Path, only_column: str | None) -> pd.DataFrame:
    if path.suffix == ".csv":
        table = read_table(path)
        return table.set_index(table.columns[0])
    # The attributes' first line is a count. Their header has no name for the file column.
    layout = {"names": ["file", only_column]} if only_column else {"skiprows": 1}
    try:
        return pd.read_csv(
            path, sep=r"\s+", dtype=str, index_col=0 if only_column else None, **layout
        )
    except ValueError as error:
        raise HoldfairError(f"{path} is damaged ({error}). Download it again.") from None


def _one_side_each(partition: pd.Series, people: pd.Series) -> pd.Series:
    first = partition.groupby(people).transform("min")
    if len(moved := people[first != partition].unique()):
        log.warning("CelebA: %s are in several partitions, and stay in the first.", listing(moved))
    return first


def _images(folder: Path) -> tuple[Path, set[str]]:
    for parent in (folder / _IMAGES, folder / "Img", folder):
        if (place := parent / _IMAGES).is_dir():
            return place, {path.name for path in place.iterdir()}
    for parent in (folder / "Img", folder):
        if (place := parent / f"{_IMAGES}.zip").is_file():
            return place, {entry.rpartition("/")[2] for entry in entry_names(place)}
    raise HoldfairError(f"CelebA's images are missing. Put the folder {_IMAGES} in {folder}.")
