import shlex
from pathlib import Path
from typing import Any

import click

from holdfair.cli import options, settings
from holdfair.cli.outputs import deliver, typed_command
from holdfair.core.launch import is_first_process


@click.command()
@options.data
@options.out("A new folder for the repaired reference.")
@options.as_json
@settings.reference
def repair(out: Path, as_json: bool, **flags: Any) -> None:
    """Fit a reference that makes up for what the holdout lacks. Your files are only read."""
    from holdfair.core.files import write_json
    from holdfair.core.reference import FILE_NAME
    from holdfair.core.structure import plain
    from holdfair.data.sets import Sets
    from holdfair.data.tables import write_table
    from holdfair.jobs.inputs import job_of
    from holdfair.jobs.runner import score_job
    from holdfair.parallel import process_group
    from holdfair.report.html import write_page
    from holdfair.report.reference import repair_page
    from holdfair.results.folder import WORK, require_unused, staged
    from holdfair.results.run import REPORT, SPLIT

    process_group.from_first(lambda: require_unused(out))
    sets = Sets.take(flags)
    job = job_of(sets, flags)
    with process_group.folder_of_first(staged(out, FILE_NAME, plain(job.identity))) as stage:
        reference = score_job(job, stage / WORK)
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
