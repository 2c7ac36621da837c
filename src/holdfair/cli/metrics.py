from pathlib import Path

import click

from holdfair.cli import options
from holdfair.cli.outputs import print_json


@click.command()
@click.argument("file", type=options.PATH)
@click.option("--label", metavar="COL", required=True, help="The column of true classes.")
@click.option("--prediction", metavar="COL", required=True, help="The column of predicted classes.")
@options.group
@options.positive
@click.option("--threshold", type=float, help="Read predictions as scores, and cut them here.")
@options.as_json
def metrics(
    file: Path,
    label: str,
    prediction: str,
    groups: tuple[str, ...],
    positive: str | None,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Measure each group's error rates in a file of predictions."""
    from holdfair.data.shards import find_shards, read_shards
    from holdfair.metrics import group_metrics
    from holdfair.report.page import Page
    from holdfair.report.rates import rate_sections
    from holdfair.report.terminal import print_page

    rows = read_shards(find_shards(file, "test"), str(file))
    measured = group_metrics(
        rows.find(label),
        rows.find(prediction),
        [rows.find(group) for group in groups],
        data=rows.table,
        positive=positive,
        threshold=threshold,
    ).to_dict()
    if as_json:
        print_json(measured)
    else:
        print_page(Page(str(file), rate_sections(measured)))
