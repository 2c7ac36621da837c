from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import check_output_table


@click.command()
@options.data
@options.out("A .csv or .parquet file. A .parquet one also serves as `train --reference`.")
@options.settings
def score(out: Path, **flags: Any) -> None:
    """Write what the holdout says about each training row."""
    from holdfair.data.tables import PARQUET, write_table
    from holdfair.report.page import Page
    from holdfair.report.reference import reference_sections
    from holdfair.report.terminal import print_page
    from holdfair.training.inputs import read_job
    from holdfair.training.runner import score_job

    data = options.take_data(flags)
    check_output_table(out, data["train"], data["holdout"], Path(data["target"]))
    reference = score_job(read_job(flags | {"repair": flags["repair"] or "none"}, **data))
    if out.suffix.lower() in PARQUET:
        reference.save(out)
    else:
        write_table(reference.to_frame(), out)
    print_page(Page("", reference_sections(reference.details)))
    click.echo(f"Wrote the {reference.kind} of {len(reference):,} rows to {out}")
