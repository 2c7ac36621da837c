import shlex
from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import print_json


@click.command()
@options.data
@options.out("A new folder for the repaired reference.")
@options.as_json
@options.settings
def repair(out: Path, as_json: bool, **flags: Any) -> None:
    """Fit a reference that makes up for what the holdout lacks. Your files are only read."""
    from holdfair.core.files import write_json
    from holdfair.core.reference import FILE_NAME
    from holdfair.report.html import write_page
    from holdfair.report.page import Page
    from holdfair.report.reference import reference_sections
    from holdfair.report.terminal import print_page
    from holdfair.results.folder import staged
    from holdfair.training.inputs import read_job
    from holdfair.training.runner import score_job

    data = options.take_data(flags)
    with staged(out, last=FILE_NAME) as stage:
        reference = score_job(read_job(flags, **data))
        document = {"kind": reference.kind, "rows": len(reference), **reference.details}
        page = Page("Repaired reference", reference_sections(reference.details))
        reference.save(stage / FILE_NAME)
        write_json(stage / "repair.json", document)
        write_page(page, stage / "report.html")
    if as_json:
        print_json(document)
    else:
        print_page(page)
    click.echo(
        f"\nTo use it, add `--reference {shlex.quote(str(out))}` to `holdfair train`, or call "
        f"holdfair.Reference.load({str(out)!r}).",
        err=as_json,
    )
