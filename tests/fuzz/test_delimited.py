import csv
import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from holdfair import HoldfairError
from holdfair.io.tables import read_table

from .harness import attempt, fewer, folder_of, logged
from .strategies import damaged

NAMES = ["id", "pay", "note", "area"]
CELLS = st.one_of(
    st.sampled_from(["1,5", "NA", "01", "#7", "é"]),
    st.text("ab1 ,;|\t\"'\\\n#", max_size=5).map(str.strip),
)


def read(content):
    with folder_of({"rows.csv": content}) as folder:
        return read_table(folder / "rows.csv")


def cells_of(table):
    return [list(table), *table.fillna("").to_numpy().tolist()]


@st.composite
def saved_tables(draw):
    width = draw(st.integers(2, 4))
    row = st.tuples(st.sampled_from(["7", "2,5", "k"]), *[CELLS] * (width - 1)).map(list)
    rows = [NAMES[:width], *draw(st.lists(row, min_size=1, max_size=5))]
    lines = list(rows)
    for place in draw(st.lists(st.integers(0, len(rows)), max_size=2)):
        lines.insert(place, draw(st.sampled_from([[], [""] * width])))
    title = draw(st.sampled_from([[], [["Staff list"]], [["Staff list", *[""] * (width - 1)]]]))
    text = io.StringIO()
    text.write(draw(st.sampled_from(["", "\ufeff"])))
    csv.writer(
        text,
        delimiter=draw(st.sampled_from(",;\t|")),
        lineterminator=draw(st.sampled_from(["\n", "\r\n"])),
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
    ).writerows(title + lines)
    return rows, text.getvalue()


@fewer
@given(saved_tables())
def test_a_table_reads_back_the_same_however_it_is_saved(saved):
    rows, content = saved
    table = attempt(read, content)
    if table is None:
        # In a TSV file, such a value cannot be told from a stray quote.
        assert any("\t" in cell and "\n" in cell for row in rows for cell in row)
    else:
        assert cells_of(table) == rows


@fewer
@given(
    st.one_of(
        damaged('id,pay,note\n1,2.5,"a, b"\n2,3.5,c\n3,,"d ""e"""\n4,5,f\n'),
        damaged("id;pay;note\r\n1;2,5;a\r\n2;3,5;b\r\n3;4,5;c\r\n"),
        damaged("id\tnote\n1\ta, b\n2\tc\n3\td\n"),
    )
)
def test_a_damaged_table_loses_nothing_without_saying_so(content):
    with logged() as messages:
        table = attempt(read, content)
    if table is None:
        return
    kept = "".join(cell for row in cells_of(table) for cell in row).replace("(unnamed)", "")
    is_windows = any("Windows-1252" in message.getMessage() for message in messages)
    written = content.decode("cp1252" if is_windows else "utf-8")
    kept, written = (re.sub(r"\W", "", text) for text in (kept, written))
    has_title = any("above the table" in message.getMessage() for message in messages)
    assert written.endswith(kept) if has_title else written == kept
    if not messages and b'"' not in content:
        assert len(table) == sum(bool(line.strip()) for line in content.splitlines()) - 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('a,b\n1,"x\n2,y\n3,z\n', "quote is left open"),
        ('a,b\n1,2\n"c:\\d","x \\"y\\" z"\n1,2\n', "a backslash does not escape"),
        ('a,b\n1,"x" y\n2,z\n', "text follows a closing one"),
    ],
)
def test_broken_lines_are_refused_with_their_cause(content, cause):
    with pytest.raises(HoldfairError, match=cause):
        read(content)


@pytest.mark.parametrize(("inside", "end"), [("\n", "\r\n"), ("\r\n", "\n"), ("\n", "\r")])
def test_a_line_break_in_a_name_is_not_the_files_line_end(inside, end):
    content = f'"net{inside}pay",b{end}1,2{end}'
    assert cells_of(read(content)) == [[f"net{inside}pay", "b"], ["1", "2"]]


def test_a_backslash_before_a_quote_is_text():
    assert cells_of(read('a,b\n"c:\\d","e:\\"\n')) == [["a", "b"], ["c:\\d", "e:\\"]]


def test_a_title_does_not_turn_decimal_commas_into_separators():
    assert cells_of(read("Pay\na;b\n1,0;2,5\n3,0;4,5\n")) == [
        ["a", "b"],
        ["1,0", "2,5"],
        ["3,0", "4,5"],
    ]
