from pathlib import Path

import click

from holdfair.cli import options
from holdfair.cli.study import study


@click.command()
@options.out("The demo's folder.", default="holdfair-demo", show_default=True)
@click.pass_context
def demo(context: click.Context, out: Path) -> None:
    """Audit a skewed holdout, forecast its harm, see it, and repair it. Needs no download."""
    context.invoke(study, recipe="demo", out=out)
