import shlex
from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import deliver, typed_command
from holdfair.core.launch import is_first_process


@click.command()
@options.data
@options.out("A new folder for the repaired reference.")
@options.as_json
@options.settings
def repair(out: Path, as_json: bool, **flags: Any) -> None:
    """Fit a reference that makes up for what the holdout lacks. Your files are only read."""
    from holdfair.core.files import write_json
    from holdfair.core.reference import FILE_NAME
    from holdfair.data.sets import Sets
    from holdfair.data.tables import write_table
    from holdfair.parallel import team
    from holdfair.report.html import write_page
    from holdfair.report.reference import repair_page
    from holdfair.results.folder import staged
    from holdfair.results.run import REPORT, SPLIT
    from holdfair.training.inputs import job_of
    from holdfair.training.runner import score_job

    sets = Sets.take(flags)
    with team.folder_of_first(staged(out, last=FILE_NAME)) as stage:
        reference = score_job(job_of(sets, flags))
        document = reference.to_dict()
        page = repair_page(reference.details, typed_command())
        reference.save(stage / FILE_NAME)
        write_json(stage / "repair.json", document)
        write_page(page, stage / REPORT)
        if sets.split:
            write_table(sets.split_table, stage / SPLIT)
    if not is_first_process():
        return
    deliver(page, document, as_json)
    click.echo(
        f"\nTo use it, add `--reference {shlex.quote(str(out))}` to `holdfair train`, or call "
        f"holdfair.Reference.load({str(out)!r}).",
        err=as_json,
    )
