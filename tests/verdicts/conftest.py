import numpy as np
import pandas as pd
import pytest
from scipy.special import expit


@pytest.fixture(scope="session")
def people():
    """The south's scores are lower by `behind`, and a share of its positives may be `missed`."""

    def make(rows, seed, missed=0.0, south=0.4, behind=0.0, slope=3.0, level=-1.0):
        rng = np.random.default_rng(seed)
        is_south = rng.random(rows) < south
        score = (rng.normal(size=rows) - behind * is_south).round(5)
        hired = rng.random(rows) < expit(slope * score + level) * (1 - missed * is_south)
        region = np.where(is_south, "south", "north")
        noise = rng.normal(size=rows).round(5)
        return pd.DataFrame({"score": score, "noise": noise, "region": region, "hired": 1 * hired})

    return make


@pytest.fixture
def write_people(people, tmp_path):
    """The flags for three files."""

    def write(missed=0.0, flipped=False):
        holdout = people(800, 1)
        sets = {
            "train": people(3000, 0, missed),
            "holdout": holdout.assign(hired=holdout["hired"] ^ int(flipped)),
            "test": people(3000, 2),
        }
        for role, rows in sets.items():
            rows.to_csv(tmp_path / f"{role}.csv", index=False)
        files = [f"--{role}={tmp_path / role}.csv" for role in sets]
        return [*files, "--label", "hired", "--group", "region", "--group-inputs"]

    return write
