"""A page's verdict, findings and main tables, for a terminal."""

import re
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable

from holdfair.core.verdict import Verdict
from holdfair.report.page import Page, Table

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def print_page(page: Page) -> None:
    # Names from users' files are text: no markup, no emoji codes, no escape sequences.
    console = Console(markup=False, emoji=False, highlight=False)
    console.width = min(console.width, 110) if console.is_terminal else 110
    if page.verdict:
        _print_verdict(console, page.verdict, page.story)
    for section in page.sections:
        tables = section.main_tables
        if not (tables or section.findings):
            continue
        console.print(f"\n{_plain(section.title)}", style="bold")
        for finding in section.findings:
            console.print(f"\n{_plain(finding)}")
        for table in tables:
            console.print(f"\n{_plain(table.title)}", style="italic")
            console.print(_layout(table))
            if (hidden := len(table.rows) - table.unfolded) > 0:
                console.print(f"{hidden:,} more rows are in the JSON.", style="dim")
            if table.note:
                console.print(_plain(table.note), style="dim")


def _print_verdict(console: Console, verdict: Verdict, story: Mapping[str, Sequence[str]]) -> None:
    console.print(f"\n{_plain(verdict.headline)}", style="bold")
    for reason in verdict.reasons:
        console.print(_plain(reason))
    for question, told in story.items():
        console.print(f"\n{question}", style="bold")
        console.print(_plain(" ".join(told)))
    for title, lines in ("Who is affected", verdict.affected), ("What to do", verdict.actions):
        if lines:
            console.print(f"\n{title}", style="bold")
        for line in lines:
            advice, _, command = line.partition("\n`")
            console.print(f"- {_plain(advice)}")
            if command:
                console.print(f"    {_plain(command[:-1])}")


def _layout(table: Table) -> RichTable:
    layout = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        justify = "left" if index < table.text_columns else "right"
        layout.add_column(_plain(name), justify=justify, overflow="fold")  # type: ignore[arg-type]
    for row in table.rows[: table.unfolded]:
        layout.add_row(*map(_plain, row))
    return layout


def _plain(text: str) -> str:
    return _CONTROL.sub(" ", text)
