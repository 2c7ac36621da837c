"""What commands hand back."""

import json
from pathlib import Path
from typing import Any

import click

from holdfair.cli.options import CONFIGURED_INPUTS
from holdfair.core.errors import HoldfairError
from holdfair.report.page import Page

CHECK_FAILED = 3


def named_inputs(flags: dict[str, Any]) -> list[Path | None]:
    """The files that the shared data flags name."""
    return [flags["train"], *flags["holdout"], flags["appeals"], Path(flags["target"])]


def check_output_table(out: Path, *inputs: Path | None) -> None:
    from holdfair.io.tables import check_table_name

    check_table_name(out)
    check_output(out, *inputs)


def check_output(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a file that may not be replaced.

    An earlier output is protected too, if this command or its --config names it as an input.
    """
    from holdfair.core.files import require_replaceable

    target, sources = out.resolve(), [path.resolve() for path in inputs if path]
    for source in sources + click.get_current_context().meta.get(CONFIGURED_INPUTS, []):
        if out.exists() and (target == source or target.match(str(source))):
            raise HoldfairError(f"--out would replace {out}, which is an input. Give another name.")
    for source in (each for each in sources if each in target.parents):
        if not (source / "run.json").exists():
            raise HoldfairError(
                f"{out} would lie in {source}, which is an input. Put it elsewhere."
            )
        if out.exists() and (out.suffix not in (".csv", ".xlsx") or out.name == "split.csv"):
            raise HoldfairError(f"--out would replace {out}, which is an input. Give another name.")
    require_replaceable(out)


def require_own_folder(out: Path | None, record: str) -> None:
    """A command may replace its own earlier report, and nothing else."""
    from holdfair.runs.folder import require_unused

    if out and not (out / record).exists():
        require_unused(out)
    for path in report_files(out and out / record):
        check_output(path)


def report_files(record: Path | None) -> list[Path]:
    return [record, record.with_name("report.html")] if record else []


def save_report(page: Page, document: Any, record: Path | None) -> None:
    """Given a place for a result's JSON, save it there with its report."""
    if record:
        from holdfair.core.files import outputs, write_json
        from holdfair.report.html import write_page

        with outputs(*report_files(record)):
            write_json(record, document)
            write_page(page, record.with_name("report.html"))


def deliver(page: Page, document: Any, as_json: bool, record: Path | None = None) -> None:
    save_report(page, document, record)  # first, since a reader such as `head` may end the command
    show(page, document, as_json, record)


def show(page: Page, document: Any, as_json: bool, record: Path | None) -> None:
    from holdfair.report.terminal import print_page

    if as_json:
        click.echo(json.dumps(document, indent=1, allow_nan=False))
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
