"""Published tables, read cell for cell."""

import pandas as pd


def read_table(path, **options):
    """Every cell is text, so that an article that reads `None`, or a code such as `?`, stays."""
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def named(codes, names):
    """The class for each of `codes`, which must all be known."""
    if unknown := sorted(set(codes) - set(names)):
        raise ValueError(f"{codes.name} has the unknown label {unknown[0]!r}")
    return codes.map(names)


def require_same_rows(first, second):
    """Two files are joined by position, so a column that both have must be equal."""
    if not first.equals(second):
        raise ValueError(f"two files that describe the same rows differ in {first.name}")
