from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.core.launch import is_first_process


@click.command()
@click.argument("run", type=options.PATH)
@click.option("--count", type=click.IntRange(1, 10_000_000), required=True, help="How many images.")
@options.out("A new folder for the images.")
@click.option(
    "--class", "only_class", metavar="NAME", help="Draw one class of a conditional model."
)
@click.option("--seed", type=int, help="By default, the run's.")
@options.sampling
def sample(run: Path, count: int, out: Path, only_class: str | None, **settings: Any) -> None:
    """Draw images from a finished diffusion RUN."""
    from holdfair.results.run import Run
    from holdfair.training.export import write_samples

    write_samples(Run.open(run), out, only_class, settings | {"samples": count})
    if is_first_process():
        click.echo(f"{out} holds {count:,} images.")
