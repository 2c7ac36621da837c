import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from holdfair.core.split import Split
from holdfair.model.folds import fold_of_each


def split(digests, entities=None):
    ids, entities = np.arange(len(digests)), entities and np.uint64(entities)
    groups = pd.DataFrame(index=ids)
    return Split(None, ids, np.uint64(digests), ids % 2, ("a", "b"), groups, entities=entities)


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 9)), min_size=1, max_size=10))
def test_copies_and_an_entitys_rows_share_a_fold(pairs):
    rows = pd.DataFrame(pairs, columns=["digest", "entity"])
    rows["fold"] = fold_of_each(split(rows["digest"], rows["entity"].tolist()), 3, seed=0)
    assert (rows.groupby("digest")["fold"].nunique() == 1).all()
    assert (rows[rows["entity"] > 0].groupby("entity")["fold"].nunique() == 1).all()


def test_a_common_case_is_spread_over_the_folds_with_its_classes():
    folds = fold_of_each(split(np.zeros(120)), 3, seed=0)
    assert pd.crosstab(folds, np.arange(120) % 2).to_numpy().tolist() == [[20, 20]] * 3
