"""What commands hand back."""

import json
from pathlib import Path
from typing import Any

import click

from holdfair.core.errors import HoldfairError


def check_output_table(out: Path, *inputs: Path | None) -> None:
    """Refuse, before any work, a table that could not be written or would replace an input."""
    from holdfair.data.tables import check_table_name

    check_table_name(out)
    target = out.resolve()
    for source in (path.resolve() for path in inputs if path):
        is_shard = target.match(str(source)) or (source in target.parents and out.suffix != ".csv")
        if out.exists() and (target == source or is_shard):
            raise HoldfairError(f"--out would replace {out}, which is an input. Give another name.")


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, indent=1, allow_nan=False))


def present(folder: Path) -> None:
    """Write the report of the runs in a folder, and summarise it."""
    from holdfair.report.html import write_page
    from holdfair.report.pages import page_of
    from holdfair.report.terminal import print_page

    page = page_of(folder)
    write_page(page, folder / "report.html")
    print_page(page)
    click.echo(f"\nReport: {folder / 'report.html'}")
