from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import present, typed_command
from holdfair.core.errors import HoldfairError


@click.command()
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
@click.option("--engine", type=click.Choice(["local", "ray"]), default="local", show_default=True)
@click.option("--workers", type=click.IntRange(1), help="Runs to train side by side.")
@click.option(
    "--ray-address",
    metavar="HOST:PORT",
    help="The Ray cluster to join. Without it or RAY_ADDRESS, Ray starts on this machine.",
)
@click.option("--runs-per-gpu", type=click.IntRange(1, 100), help="On Ray; 4 by default.")
def study(
    recipe: str, data: Path | None, out: Path, overrides: tuple[str, ...], **placing: Any
) -> None:
    """Run a grid of training and holdout compositions.

    RECIPE is a TOML file, or one of cifar-quick, cifar-pixels, cifar-repair, cifar-remedies,
    methods, faces-quick, cifar-table-1, cifar-paper, cifar-generative-paper and celeba-paper.
    """
    from holdfair.study.recipes import load_recipe

    placing = {name: value for name, value in placing.items() if value}
    if placing["engine"] != "ray" and placing.keys() & {"ray_address", "runs_per_gpu"}:
        raise HoldfairError("--ray-address and --runs-per-gpu are for Ray. Add --engine ray.")
    loaded = load_recipe(recipe, overrides)

    from holdfair.study.runner import FailedRunsError, run_study

    try:
        run_study(loaded, data, out, typed_command(), **placing)
    except FailedRunsError:
        if any(out.glob("runs/*/run.json")):
            present(out)
        raise
    present(out)
