from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import present


@click.command()
@options.data
@click.option("--test", type=options.PATH, help="The rows to measure the model on.")
@options.out("A new folder for the run.")
@click.option(
    "--reference",
    type=options.PATH,
    help="A .parquet reference to reuse. If there is none yet, the fitted one is saved there.",
)
@options.settings
def train(
    train: Path,
    holdout: Path | None,
    test: Path | None,
    label: str | None,
    groups: tuple[str, ...],
    positive: str | None,
    target: str,
    images: Path | None,
    out: Path,
    reference: Path | None,
    **settings: Any,
) -> None:
    """Train a model under a holdout's guidance, and report on each group."""
    from holdfair.training.inputs import read_job
    from holdfair.training.runner import run_job

    run_job(
        read_job(train, holdout, test, label, groups, positive, images, settings), out, reference
    )
    present(out)
