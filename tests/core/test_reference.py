import json

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from holdfair import HoldfairError, Reference


@pytest.fixture
def saved(tmp_path):
    values, labels = np.float32([0.5, 2.0, 0.25]), np.array([1, 0, 1])
    Reference("irreducible_loss", values, "t", "h", labels, {"step": 7}).save(
        tmp_path / "r.parquet"
    )
    return tmp_path / "r.parquet"


def test_a_saved_reference_comes_back_whole_and_is_an_ordinary_table(saved):
    reference = Reference.load(saved)
    assert reference.values.tolist() == [0.5, 2.0, 0.25]
    assert reference.labels.tolist() == [1, 0, 1]
    assert reference.details == {"step": 7}
    assert pd.read_parquet(saved)["irreducible_loss"].tolist() == [0.5, 2.0, 0.25]


@pytest.mark.parametrize(
    ("asked", "cause"),
    [
        (("irreducible_loss", "other", "h", "none"), "other training rows"),
        (("irreducible_loss", "t", "other", "none"), "another holdout"),
        (("weight", "t", "h", "none"), "needs its weight"),
        (("irreducible_loss", "t", "h", "auto"), "repair 'none', not 'auto'"),
    ],
)
def test_a_reference_from_other_data_is_refused(saved, asked, cause):
    with pytest.raises(HoldfairError, match=cause):
        Reference.load(saved).check(*asked)


def test_a_truncated_reference_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-40])
    with pytest.raises(HoldfairError, match="cannot be read as a reference"):
        Reference.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    table = pq.read_table(saved)
    header = json.loads(table.schema.metadata[b"holdfair"]) | {"format": 99}
    pq.write_table(table.replace_schema_metadata({"holdfair": json.dumps(header)}), saved)
    with pytest.raises(HoldfairError, match="Upgrade holdfair"):
        Reference.load(saved)


def test_a_value_that_is_not_finite_names_its_row():
    with pytest.raises(HoldfairError, match="row 1 is nan"):
        Reference("weight", np.float32([1, np.nan]), "t", "h")
