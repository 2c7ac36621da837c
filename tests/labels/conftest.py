import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def people():
    """`true` follows the score alike in both groups. `hired` hides a share of the south's."""

    def make(rows, seed, missed=0.0, invented=0.0, south=0.4):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(rng.normal(size=(rows, 2)).round(5), columns=["score", "noise"])
        table["region"] = np.where(rng.random(rows) < south, "south", "north")
        table["true"] = 1 * (rng.random(rows) < expit(4 * table["score"] - 1.5))
        is_flipped = rng.random(rows) < np.where(table["true"], missed, invented)
        table["hired"] = table["true"] ^ 1 * (is_flipped & (table["region"] == "south"))
        return table.assign(person=[f"p{seed}-{row}" for row in range(rows)])

    return make


@pytest.fixture(scope="session")
def columns():
    return {
        "label": "hired",
        "group": "region",
        "id": "person",
        "ignore": "true",
        "model": "linear",
    }


@pytest.fixture(scope="session")
def clusters():
    """Rows of these counts by class, as `(X, y)`."""

    def make(counts, seed, apart=2.5):
        rng = np.random.default_rng(seed)
        labels = rng.permutation(np.repeat(range(len(counts)), counts))
        return apart * np.eye(len(counts))[labels] + rng.normal(
            size=(len(labels), len(counts))
        ), labels

    return make
