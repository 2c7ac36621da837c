"""What commands hand back."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from holdfair.core.errors import HoldfairError

if TYPE_CHECKING:
    from holdfair.report.page import Page

CHECK_FAILED = 3


def check_output_table(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a table that could not be written or would replace an input."""
    from holdfair.io.tables import check_table_name

    check_table_name(out)
    target = out.resolve()
    for source in (path.resolve() for path in inputs if path):
        is_inside, is_run = source in target.parents, (source / "run.json").exists()
        is_runs_own = is_inside and (out.suffix != ".csv" or out.name == "split.csv")
        if out.exists() and (target == source or target.match(str(source)) or is_runs_own):
            raise HoldfairError(f"--out would replace {out}, which is an input. Give another name.")
        if is_inside and not is_run:
            raise HoldfairError(
                f"{out} would lie in {source}, which is an input. Put it elsewhere."
            )


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1, allow_nan=False))


def require_own_folder(out: Path | None, record: str) -> None:
    """A command may replace its own earlier report, and nothing else."""
    from holdfair.runs.folder import require_unused

    if out and not (out / record).exists():
        require_unused(out)


def deliver(page: "Page", document: Any, as_json: bool, record: Path | None = None) -> None:
    """Print a result and, given a place for its JSON, save it with its report."""
    from holdfair.core.files import write_json
    from holdfair.report.terminal import print_page

    if record:  # first, since printing ends the command if its reader has gone, as `head` does
        from holdfair.report.html import write_page

        write_json(record, document)
        write_page(page, record.with_name("report.html"))
    if as_json:
        print_json(document)
    else:
        print_page(page)
    if record:
        click.echo(f"\nReport: {record.with_name('report.html')}", err=as_json)


def present(folder: Path, *, write: bool = True) -> None:
    """Write the report of the runs in a folder, and summarise it."""
    from holdfair.report.html import write_page
    from holdfair.report.terminal import print_page
    from holdfair.study.report import page_of

    page = page_of(folder)
    if write:
        write_page(page, folder / "report.html")
    print_page(page)
    click.echo(f"\nReport: {folder / 'report.html'}")
