from pathlib import Path

import click

from holdfair.cli import options
from holdfair.cli.outputs import check_output_table


@click.command()
@click.argument("run", type=options.PATH)
@click.argument("path", type=options.PATH)
@options.out("A .csv or .parquet file.")
@options.images
def predict(run: Path, path: Path, out: Path, images: Path | None) -> None:
    """Predict the class of each row in PATH with a finished RUN."""
    from holdfair.data.reading import read_rows
    from holdfair.data.tables import write_table
    from holdfair.results.run import Run
    from holdfair.training import classification

    check_output_table(out, path, run)
    predictions = classification.predict(Run.open(run), read_rows(path, "test", images))
    write_table(predictions, out)
    click.echo(f"Wrote {len(predictions):,} predictions to {out}")
