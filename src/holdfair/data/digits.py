"""The 1,797 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

from holdfair.data.draws import shuffled
from holdfair.data.rows import Rows

_TEST_ROWS = 500


def read_digits() -> tuple[Rows, Rows]:
    """A pool and a test set, as tables of 64 pixels and `digit`."""
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    table = table.iloc[shuffled(len(table), seed=0, stratify=table["digit"])]
    pool, test = table[_TEST_ROWS:], table[:_TEST_ROWS]
    return Rows("digits", pool.reset_index(drop=True)), Rows("digits", test.reset_index(drop=True))
