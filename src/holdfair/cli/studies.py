"""The commands that make and report on many runs."""

from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.options import HeadedCommand
from holdfair.cli.outputs import present
from holdfair.core.errors import missing


@click.command(cls=HeadedCommand)
@click.argument("recipe")
@click.option("--data", type=options.PATH, help="Where the recipe's data is.")
@options.out("The study's folder. Runs that it already holds are kept.")
@click.option(
    "--set",
    "overrides",
    metavar="KEY=VALUE",
    multiple=True,
    help="Change the recipe, in TOML: --set settings.steps=100 --set 'seeds=[0]'.",
)
@options.engine
@options.SCALE.option("--workers", type=click.IntRange(1), help="Runs to train side by side.")
@options.ray_address
@options.SCALE.option("--runs-per-gpu", type=click.IntRange(1, 100), help="On Ray; 4 by default.")
def study(recipe: str, out: Path, **flags: Any) -> None:
    """Run a grid of training and holdout compositions.

    RECIPE is a TOML file, or one of cifar-quick, cifar-pixels, cifar-repair, cifar-remedies,
    methods, real-noise, cifar-generative-quick, faces-quick, cifar-table-1, cifar-paper,
    cifar-generative-paper and celeba-paper.
    """
    from holdfair.study.runner import FailedRunsError, run_study

    try:
        run_study(recipe, out=out, **flags)
    except FailedRunsError:
        if any(out.glob("runs/*/run.json")):
            present(out)
        raise
    present(out)


@click.command()
@options.out("The demo's folder.", default="holdfair-demo", show_default=True)
@click.pass_context
def demo(context: click.Context, out: Path) -> None:
    """See a skewed holdout do harm and be repaired, then wrong labels corrected. No download."""
    from holdfair.commands.demo import correct_labels, leave_tickets
    from holdfair.report.page import Page
    from holdfair.report.terminal import print_page

    if not (lacking := missing("torch", "The demo's other part, on a skewed holdout,")):
        click.echo("Learning handwritten digits, under a fair holdout and a skewed one.", err=True)
        context.invoke(study, recipe="demo", out=out / "holdouts")
    print_page(Page("", [correct_labels(out / "labels")]))
    click.echo(f"\nReport: {out / 'labels/fit/report.html'}")
    leave_tickets(out)
    click.echo(f"\nThe README's example goes on from {out / 'tickets.csv'}.")
    if lacking:
        click.echo(f"\n{lacking} Then run the demo again.")


@click.command()
@click.argument("folder", metavar="DIR", type=options.PATH)
def report(folder: Path) -> None:
    """Write the report of a run or a study again, or compare the runs that DIR holds."""
    present(folder)
