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
    help="A folder from `holdfair repair`, or a .parquet reference, to reuse. If there is none "
    "yet, the fitted one is saved there.",
)
@options.settings
def train(test: Path | None, out: Path, reference: Path | None, **flags: Any) -> None:
    """Train a model under a holdout's guidance, and report on each group."""
    from holdfair.core.reference import Reference
    from holdfair.training.inputs import read_job
    from holdfair.training.runner import run_job

    data = options.take_data(flags)
    if reference and reference.exists():
        flags["repair"] = flags["repair"] or Reference.load(reference).repair.get("asked", "none")
    run_job(read_job(flags, test=test, **data), out, reference)
    present(out)
