"""The commands that fit a model or a reference, and that use a finished run."""

import shlex
from pathlib import Path
from typing import Any

import click

from holdfair.cli import options, settings
from holdfair.cli.deciding import decision
from holdfair.cli.options import HeadedCommand
from holdfair.cli.outputs import check_output_table, deliver, named_inputs, present
from holdfair.core.process_group import is_first_process
from holdfair.core.settings import SAMPLING
from holdfair.report.page import Page, typed_command


@click.command(cls=HeadedCommand)
@options.data
@click.option("--test", type=options.PATH, help="The rows to measure the model on.")
@options.out("A new folder for the run.")
@decision
@settings.learner
def fit(**flags: Any) -> None:
    """Train the best model that the labels allow. Start here.

    It picks a learner (trees for a table; linear for text and images), tries correcting the
    training labels by the holdout's, and keeps plain training unless that does better.
    """
    from holdfair.commands.fit import fit_model

    present(fit_model(**flags).folder, write=False)


@click.command(cls=HeadedCommand)
@options.data
@click.option("--test", type=options.PATH, help="The rows to measure the model on.")
@options.out("A new folder for the run.")
@click.option(
    "--reference",
    type=options.PATH,
    help="A folder from `holdfair repair`, or a .parquet reference, to reuse. If there is none "
    "yet, the fitted one is saved there.",
)
@click.option("--tensorboard", type=options.PATH, help="A folder to write TensorBoard events to.")
@decision
@settings.every
def train(**flags: Any) -> None:
    """Train a model under a holdout's guidance, and report on each group."""
    from holdfair.commands.train import train_model

    run = train_model(**flags)
    if is_first_process():
        present(run.folder, write=False)


@click.command(cls=HeadedCommand)
@options.data
@options.out("A .csv or .parquet file. A .parquet one also serves as `train --reference`.")
@settings.reference
def score(out: Path, **flags: Any) -> None:
    """Write what the holdout says about each training row."""
    from holdfair.commands.train import score_rows
    from holdfair.core.files import outputs
    from holdfair.io.tables import PARQUET, write_table
    from holdfair.report.terminal import print_page
    from holdfair.runs.pages.reference import reference_sections

    check_output_table(out, *named_inputs(flags))
    reference = score_rows(**flags)
    if not is_first_process():
        return
    if out.suffix.lower() in PARQUET:
        with outputs(out):
            reference.save(out)
    else:
        write_table(reference.to_frame(), out)
    print_page(Page("", reference_sections(reference.details)))
    click.echo(f"Wrote the {reference.kind} of {len(reference):,} rows to {out}")


@click.command(cls=HeadedCommand)
@options.data
@options.out("A new folder for the repaired reference.")
@options.as_json
@settings.reference
def repair(out: Path, as_json: bool, **flags: Any) -> None:
    """Fit a reference that makes up for what the holdout lacks. Your files are only read."""
    from holdfair.commands.train import repair_reference
    from holdfair.runs.pages.reference import repair_page

    reference = repair_reference(out=out, **flags)
    if not is_first_process():
        return
    deliver(repair_page(reference.details, typed_command.get()), reference.to_dict(), as_json)
    click.echo(
        f"\nTo use it, add `--reference {shlex.quote(str(out))}` to `holdfair train`, or call "
        f"holdfair.Reference.load({str(out)!r}).",
        err=as_json,
    )


@click.command(cls=HeadedCommand)
@click.argument("run", type=options.PATH)
@click.argument("path", type=options.PATH)
@options.out("A .csv or .parquet file.")
@click.option(
    "--explain",
    type=click.IntRange(1),
    metavar="N",
    help="Add the N columns or words that moved each score most.",
)
@options.images
@options.reading
@options.config
def predict(run: Path, path: Path, out: Path, **flags: Any) -> None:
    """Predict each row's class, and every class's probability, with a finished RUN."""
    from holdfair.commands.predict import predict as predicted
    from holdfair.io.tables import write_table

    check_output_table(out, path, run)
    predictions = predicted(run, path, aligned=False, **flags)
    if is_first_process():
        write_table(predictions, out)
        click.echo(f"Wrote {len(predictions):,} predictions to {out}")


@click.command(cls=HeadedCommand)
@click.argument("run", type=options.PATH)
@click.option("--count", type=click.IntRange(1, 10_000_000), required=True, help="How many images.")
@options.out("A new folder for the images.")
@click.option("--class", "only_class", metavar="NAME", help="Draw a conditional model's class.")
@click.option("--seed", type=int, help="By default, the run's.")
@settings.flags(*SAMPLING)
def sample(run: Path, count: int, out: Path, only_class: str | None, **flags: Any) -> None:
    """Draw images from a finished diffusion RUN."""
    from holdfair.generation.diffusion import sample_images

    sample_images(run, count, out=out, only_class=only_class, **flags)
    if is_first_process():
        click.echo(f"{out} holds {count:,} images.")
