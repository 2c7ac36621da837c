from pathlib import Path

import click

from holdfair.cli import options
from holdfair.cli.outputs import present


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
def report(folder: Path) -> None:
    """Write the report of a run or a study again, or compare the runs that DIR holds."""
    present(folder)
