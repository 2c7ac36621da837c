"""What a holdout says about each training row."""

import json
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic, exclusive
from holdfair.core.formats import VERSIONS, check_format
from holdfair.core.objects import named_rows
from holdfair.core.progress import log
from holdfair.core.split import Split
from holdfair.metrics.estimates import Shown

COLUMNS = "token_ids", "token_losses"
FILE_NAME = "reference.parquet"
_HEADER = "kind", "train_fingerprint", "holdout_fingerprint", "details"
Values = tuple[NDArray[np.float32], dict[str, Any]]  # with the details of their fit
KINDS_OF_SOFT_LABEL = "soft_label", "chosen_label"


@dataclass(frozen=True, eq=False)
class TokenLosses:
    """Rows lie end to end, without padding. Row `i` is `starts[i]:starts[i + 1]`."""

    starts: NDArray[np.int64]
    ids: NDArray[np.int32]
    losses: NDArray[np.float32]

    @classmethod
    def from_table(cls, table: pa.Table) -> Self:
        ids, losses = (table[name].combine_chunks() for name in COLUMNS)
        starts = np.append(0, np.cumsum(ids.value_lengths()))
        return cls(starts, np.array(ids.flatten()), np.array(losses.flatten()))

    def appended_to(self, table: pa.Table) -> pa.Table:
        for name, values in zip(COLUMNS, (self.ids, self.losses), strict=True):
            table = table.append_column(name, pa.LargeListArray.from_arrays(self.starts, values))
        return table

    def means(self) -> NDArray[np.float32]:
        """Each row's mean loss, leaving out its first token, which is stored with a loss of 0."""
        sums = np.append(0, np.cumsum(self.losses, dtype=np.float64))[self.starts]
        return (np.diff(sums) / np.maximum(np.diff(self.starts) - 1, 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Reference(Shown):
    """One value for each training row, in order, with the fingerprints of the data behind it.

    `kind` is `irreducible_loss`, `weight`, `borrowed`, or `group_loss`, which has a column for each
    of `details["groups"]`. From relabelling it is `soft_label`, or `chosen_label` where the given
    labels may have been kept, with a probability for each of `details["classes"]`.
    For `token_loss`, a row's value is its mean, and `tokens` holds each token's.
    `labels` lets a guide notice a batch from other data.
    `details` holds what the fit measured, such as the checkpoint chosen or the effective sample.

    Examples:
        >>> hf.Reference.from_losses([0.5, 2.0]).values.tolist()
        [0.5, 2.0]
    """

    kind: str
    values: NDArray[np.float32] = field(repr=False)
    train_fingerprint: str
    holdout_fingerprint: str
    labels: NDArray[np.int64] | None = field(default=None, repr=False)
    details: dict[str, Any] = field(default_factory=dict)
    names: pd.DataFrame | None = field(default=None, repr=False)  # `row`, and any id of the user's
    tokens: TokenLosses | None = field(default=None, repr=False)

    @classmethod
    def from_losses(cls, losses: Any) -> Self:
        """From each training row's loss, in order, under a model that never trained on that row."""
        values = np.array(losses.tolist() if hasattr(losses, "detach") else losses, np.float32)
        if values.ndim != 1 or not len(values):
            raise HoldfairError(
                f"The losses have shape {values.shape}. Give one number for each training row."
            )
        return cls("irreducible_loss", values, "", "")

    def __post_init__(self) -> None:
        if len(broken := np.nonzero(~np.isfinite(self.values))[0]):
            raise HoldfairError(
                f"The {self.kind} of row {broken[0]} is {self.values[broken[0]]}. "
                "Check that row's inputs, or lower the learning rate."
            )

    def __len__(self) -> int:
        return len(self.values)

    @property
    def repair(self) -> dict[str, Any]:
        """What was `asked` for and `applied`, the `target`, and the `reasons`. Empty if none."""
        return self.details.get("repair", {})

    def to_frame(self) -> pd.DataFrame:
        """One row for each training row: `row`, any id, and its value.

        Soft labels also give the `suggested` class, and the `weight` of `sample_weight`.
        """
        names = pd.DataFrame({"row": np.arange(len(self))}) if self.names is None else self.names
        columns = _value_columns(self.kind, self.details)
        values = pd.DataFrame(self.values, columns=columns)
        if classes := self.details.get("classes"):
            values.insert(0, "suggested", pd.Categorical.from_codes(self.values.argmax(1), classes))
            values.insert(1, "weight", self.sample_weight())
        return named_rows(names, values)

    def to_dict(self) -> dict[str, Any]:
        """What the fit measured. The values themselves are in `to_frame`."""
        measured = {name: value for name, value in self.details.items() if name != "marks"}
        return {"kind": self.kind, "rows": len(self), **measured}

    def sample_weight(self) -> NDArray[np.float64]:
        """Weights of mean 1, for the `fit` of scikit-learn or XGBoost.

        With soft labels, a row's weight is in proportion to the probability that its given label is
        right. That suits a tool that takes no soft labels, but cannot mend a label.
        """
        if "classes" in self.details:
            right = self.values[np.arange(len(self)), self.labels].astype(float)
            return right / right.mean()
        if self.kind != "weight":
            raise HoldfairError(
                f"This reference holds each row's {self.kind}, which is no weight. "
                "Use `fit_weights`, or `score_rows` with guide='fairgen'."
            )
        return self.values / self.values.mean(dtype=np.float64)

    def _headlines(self) -> list[str]:
        notes = self.repair.get("reasons") or self.details.get("relabelling", {}).get("notes", [])
        return [f"The {self.kind} of {len(self):,} rows.", *notes]

    def check(self, kind: str, train: str, holdout: str, repair: str) -> None:
        """Refuse a reference that was made for another method, or from other rows."""
        asked = self.repair.get("asked", "none")
        for matches, problem in [
            (self.kind == kind, f"holds each row's {self.kind}, and this guide needs its {kind}"),
            (self.train_fingerprint in (train, ""), "was made from other training rows"),
            (self.holdout_fingerprint in (holdout, ""), "was made from another holdout"),
            (
                asked == repair or "classes" in self.details,
                f"was made with the repair {asked!r}, not {repair!r}",
            ),
        ]:
            if not matches:
                raise HoldfairError(
                    f"The saved reference {problem}. Give what it was made from, with the rows in "
                    "the same order, or name a new file to fit a new reference."
                )

    def save(self, path: str | PathLike[str]) -> None:
        """Write a Parquet file that any tool can read. Its metadata holds the provenance."""
        if Path(path).is_file():
            try:
                self.load(path)
            except HoldfairError:
                raise HoldfairError(
                    f"{path} is there already, and is no reference. Give another name."
                ) from None
        frame = self.to_frame()
        if self.labels is not None:
            frame["label_id"] = self.labels
        header = {"format": VERSIONS["reference"]} | {name: getattr(self, name) for name in _HEADER}
        table = self.tokens.appended_to(pa.table(frame)) if self.tokens else pa.table(frame)
        table = table.replace_schema_metadata({"holdfair": json.dumps(header)})
        with atomic(Path(path)) as scratch:
            pq.write_table(table, scratch, write_page_checksum=True)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """From a file that `save` wrote, or the folder of a repair or a run."""
        path = Path(path) / FILE_NAME if Path(path).is_dir() else path
        try:
            table = pq.ParquetFile(path, page_checksum_verification=True).read()
            header = json.loads(table.schema.metadata[b"holdfair"])
        except (pa.ArrowException, OSError, KeyError, TypeError) as error:
            raise HoldfairError(
                f"{path} cannot be read as a reference ({error}). "
                "`holdfair repair` and `holdfair score --out FILE.parquet` each make one."
            ) from None
        check_format(header, "reference", path)
        del header["format"]
        if set(COLUMNS) <= set(table.column_names) and header["kind"] == "token_loss":
            header["tokens"], table = TokenLosses.from_table(table), table.drop(list(COLUMNS))
        labels = table["label_id"].to_numpy() if "label_id" in table.column_names else None
        frame, columns = table.to_pandas(), _value_columns(header["kind"], header["details"])
        has_classes = "classes" in header["details"]
        is_matrix = has_classes or "groups" in header["details"]
        values = frame[columns if is_matrix else columns[0]].to_numpy()
        derived = ["label_id", *(["suggested", "weight"] if has_classes else [])]
        names = frame.drop(columns=[*columns, *derived], errors="ignore")
        return cls(values=values, labels=labels, names=names, **header)


def _value_columns(kind: str, details: dict[str, Any]) -> list[str]:
    if "classes" in details:
        return [f"probability_of_{name}" for name in details["classes"]]
    return [f"{kind}:{group}" for group in details.get("groups", ())] or [kind]


def kept_reference(
    kind: str,
    train: Split,
    holdout: Split,
    repair: str,
    fit: Callable[[], Values],
    saved: Path | None = None,
) -> Reference:
    """Load the reference from `saved` if that exists. Otherwise fit it, and save it there."""
    prints = train.fingerprint, holdout.fingerprint

    def stored() -> Reference | None:
        if not (saved and saved.exists()):
            return None
        found = Reference.load(saved)
        found.check(kind, *prints, repair)
        if len(found) != len(train):
            raise HoldfairError(
                f"{saved} has {len(found):,} rows, and there are {len(train):,} training rows. "
                "Give one value for each, in order."
            )
        log.info("Reusing the reference in %s, as it was fitted.", saved)
        return found

    is_first = process_group.rank() == 0
    with exclusive(saved) if saved and is_first else nullcontext():
        if found := process_group.from_first(stored):
            return found
        started = time.perf_counter()
        values, details = fit()
        details["seconds"] = round(time.perf_counter() - started, 2)
        if marks := getattr(train.source, "marks", None):  # of a user's data set
            details["marks"] = marks()
        tokens = details.pop("tokens", None)
        fitted = Reference(kind, values, *prints, train.labels, details, train.names, tokens)
        if saved and is_first:
            fitted.save(saved)
        return process_group.from_first(lambda: fitted)  # ranks may round differently
