import numpy as np
import pytest

from holdfair import HoldfairError
from holdfair.audit.regions import uncovered_regions


def blobs(counts, seed):
    blob = np.repeat(range(4), counts)
    return 8 * np.eye(40)[blob] + np.random.default_rng(seed).normal(size=(len(blob), 40)), blob


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("angular", [False, True])
def test_the_starved_blob_is_found_and_no_other(angular, labelled):
    (train, ours), (holdout, theirs) = blobs([200] * 4, 0), blobs([100, 100, 100, 1], 1)
    labels = (ours // 2, theirs // 2) if labelled else ()
    regions = uncovered_regions(train, holdout, *labels, angular=angular)
    assert regions
    for region in regions:
        assert set(ours[list(region.examples)]) == {3}
        assert region.label == ("1" if labelled else None)
        assert region.expected_rows == pytest.approx(region.train_rows * 301 / 800)


def test_a_representative_holdout_shows_none_even_where_rows_tie():
    for seed in range(10):
        train, holdout = blobs([150] * 4, seed)[0], blobs([50] * 4, 100 + seed)[0]
        assert not uncovered_regions(train, holdout)
        assert not uncovered_regions(train > 4, holdout > 4, angular=False)


def test_a_tiny_holdout_is_refused_rather_than_passed():
    with pytest.raises(HoldfairError, match="too few"):
        uncovered_regions(blobs([50] * 4, 0)[0], blobs([2] * 4, 1)[0])
