from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import check_output_table


@click.command()
@options.data
@options.out("A .csv or .parquet file. A .parquet one also serves as `train --reference`.")
@options.settings
def score(
    train: Path,
    holdout: Path | None,
    label: str | None,
    groups: tuple[str, ...],
    positive: str | None,
    target: str,
    images: Path | None,
    out: Path,
    **settings: Any,
) -> None:
    """Write what the holdout says about each training row."""
    from holdfair.data.tables import PARQUET, write_table
    from holdfair.report.page import Page
    from holdfair.report.terminal import print_page
    from holdfair.report.weights import weights_section
    from holdfair.training.inputs import read_job
    from holdfair.training.runner import score_job

    check_output_table(out, train, holdout)
    reference = score_job(read_job(train, holdout, None, label, groups, positive, images, settings))
    if out.suffix.lower() in PARQUET:
        reference.save(out)
    else:
        write_table(reference.to_frame(), out)
    if "effective_share" in reference.details:
        print_page(Page("", [weights_section(reference.details)]))
    click.echo(f"Wrote the {reference.kind} of {len(reference):,} rows to {out}")
