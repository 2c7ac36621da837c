"""Draws of the benchmark of harm in which a correction can ruin the model."""

import pytest

from benchmarks.designs.draws import drawn, trained
from benchmarks.designs.sets import load


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "labels", "design", "again", "seed"),
    [
        ("afrisenti", "clean", "by class, stated", False, 213),  # the class shares seem far out
        ("hausa", "noisy", "random plus appeals, apart", True, 205),  # the labels are nearly even
    ],
)
def test_fit_is_no_worse_than_plain_training(
    name, labels, design, again, seed, real_data, tmp_path
):
    known = load(name, labels, real_data, tmp_path)
    scores, _ = trained(known, drawn(known, design, again, seed))
    assert known.figures(scores)["accuracy"] >= known.figures(known.plain)["accuracy"]
