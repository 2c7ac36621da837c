"""The 1,797 handwritten digits that ship with scikit-learn (Alpaydin and Kaynak, 1998)."""

import pandas as pd

from holdfair.core.draws import shuffled
from holdfair.io.layout import Layout
from holdfair.io.rows import Rows

_TEST_ROWS = 500
_STAMP_PIXELS = 16


def read_digits() -> tuple[Rows, Rows]:
    """A pool and a test set, as tables of 64 pixels and `digit`."""
    from sklearn.datasets import load_digits

    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    table = table.iloc[shuffled(len(table), seed=0, stratify=table["digit"])]
    pool, test = table[_TEST_ROWS:], table[:_TEST_ROWS]
    return Rows("digits", pool.reset_index(drop=True)), Rows("digits", test.reset_index(drop=True))


def stamped(digits: Rows) -> Rows:
    """A task with a spurious cue: is the digit `small` (0 to 4) or `large`?

    Each image comes twice, with a stamp that is `matching` for its class and one that is
    `misleading`. The stamp is far easier to read than the digit.
    """
    is_large = digits.table["digit"] >= 5
    table = digits.table.drop(columns="digit").assign(
        image=range(len(digits)), size=is_large.map({False: "small", True: "large"})
    )
    copies = [
        table.assign(stamp=name, **{f"stamp_{pixel}": mark for pixel in range(_STAMP_PIXELS)})
        for name, mark in {"matching": is_large, "misleading": ~is_large}.items()
    ]
    return Rows(digits.origin, pd.concat(copies, ignore_index=True), layout=Layout(entity="image"))
