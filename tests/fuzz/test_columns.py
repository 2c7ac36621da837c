import datetime
import decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.core.settings import Settings
from holdfair.io.rows import Rows
from holdfair.model.encoding import Encoding

from .harness import attempt
from .strategies import damaged

NUMBERS = ["1", "-2.5", "1,200.5", "1.200,5", "(40)", "$3", "12%", "1 200", "1e5", "true", "٣"]
DATES = ["2020-03-14", "14/03/2020", "3/14/99", "14-Mar-2020", "March 14, 2020", "0001-01-01"]
TIMES = ["2020-03-14T10:30:00+02:00", "14.03.2020 10:30 pm", "2020-03-14 10:30:00.123456789"]
SPELLED = st.sampled_from(NUMBERS + DATES + TIMES)
VALUES = st.one_of(
    SPELLED,
    SPELLED.flatmap(damaged).map(lambda content: content.decode(errors="ignore")),
    st.sampled_from([None, "", "NA", True, 10**30, decimal.Decimal("1.5"), datetime.time(3)]),
    st.floats(-1e100, 1e100) | st.sampled_from([np.inf, np.nan]),
)


def rows_of(values):
    return Rows("rows", pd.DataFrame({"x": values, "y": np.arange(len(values)) % 2}))


def fitted_to(values):
    return Encoding.fit(rows_of(values), "y", (), Settings())


def parsed(values):
    return fitted_to(values).apply(rows_of(values)).columns.values[0].tolist()


@given(SPELLED, st.lists(VALUES, max_size=2), st.lists(VALUES, min_size=1, max_size=3))
def test_any_column_gives_finite_inputs_or_is_refused(usual, strays, later):
    trained = [usual] * 20 + strays
    if encoding := attempt(fitted_to, trained):
        for values in (trained, later):
            if split := attempt(encoding.apply, rows_of(values)):
                assert len(split) == len(values)
                assert np.isfinite(split.inputs()).all()


SPELLINGS = [
    "{:.2f}".format,
    "{:,.2f}".format,
    "${:,.2f}".format,
    "{:.12e}".format,
    lambda n: f"{n:.2f} €".replace(".", ","),
    lambda n: f"{n:,.2f}".translate(str.maketrans(",.", ".,")),
    lambda n: f"{n:,.2f}".translate(str.maketrans(",.", " ,")),
    lambda n: f"({-n:,.2f})" if n < 0 else f"{n:,.2f}",
    lambda n: f"{-n:,.2f}-" if n < 0 else f"{n:,.2f}",
    lambda n: f"{n * 100:,.1f}%",
]


@example([2770857, 4565208], SPELLINGS[6])
@given(st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=5), st.sampled_from(SPELLINGS))
def test_numbers_read_back_the_same_however_they_are_spelled(cents, spell):
    numbers = [each / 100 for each in cents]
    assert parsed([spell(number) for number in numbers]) == numbers


# Before pandas 3, a time is counted in nanoseconds, and other years are refused.
YEARS = (1000, 9999) if int(pd.__version__.split(".")[0]) >= 3 else (1678, 2261)
SPAN = datetime.date(YEARS[0], 1, 1), datetime.date(YEARS[1], 12, 31)
FORMS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y"]


@given(
    st.lists(st.dates(*SPAN), min_size=2, max_size=4),
    st.sampled_from(FORMS),
    st.sampled_from(["", " 06:00", " 6:00 AM", " 08:00:00+02:00"]),
)
def test_dates_read_back_the_same_or_are_refused_as_unclear(dates, form, time):
    days = attempt(parsed, [date.strftime(form) + time for date in dates])
    if days is None:
        assert all(date.day <= 12 for date in dates)
    else:
        assert days == [(date - datetime.date(1970, 1, 1)).days + bool(time) / 4 for date in dates]


def test_excels_day_numbers_keep_their_order_and_never_pass_for_dates():
    dates, serials = ["2020-03-14", "2021-01-02"], ["43904", "44198"]
    assert np.diff(parsed(serials)) == np.diff(parsed(dates))
    for trained, later in (dates, serials), (serials, dates):
        with pytest.raises(HoldfairError, match=f"row 1 has '{later[0]}'"):
            fitted_to(trained).apply(rows_of(later))
