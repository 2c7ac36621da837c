"""The commands that measure predictions."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.deciding import framing
from holdfair.cli.options import HeadedCommand
from holdfair.cli.outputs import CHECK_FAILED, deliver, require_own_folder
from holdfair.report.page import typed_command

_SHARE = click.FloatRange(0, 1)
_RECORD, _MEASURED = "comparison.json", "group-metrics.json"
_ENTITY = click.option(
    "--entity", metavar="COL", help="Ids, as of people, whose several rows are not independent."
)


@click.command(cls=HeadedCommand)
@click.argument("file", type=options.PATH)
@click.option(
    "--label",
    metavar="COL",
    required=True,
    multiple=True,
    help="The column of true classes; or with checked rows, of doubtful ones, or several such.",
)
@click.option("--prediction", metavar="COL", required=True, help="The column of predicted classes.")
@options.group
@options.positive
@options.threshold
@click.option("--score", metavar="COL", help="The positive class's scores, beside its predictions.")
@_ENTITY
@click.option("--holdout", type=options.PATH, multiple=True, help="Rows of FILE that were checked.")
@click.option("--id", metavar="COL", help="Match the checked rows by this column.")
@options.checking
@framing
@options.naming
@options.as_json
@options.out(f"A folder for report.html and {_MEASURED}.", required=False)
@options.config
def metrics(file: Path, as_json: bool, out: Path | None, **flags: Any) -> None:
    """Say what the predictions in FILE find and miss, and for whom."""
    from holdfair.commands.metrics import measured_sets
    from holdfair.io.sets import Sets
    from holdfair.metrics.framing import Framing
    from holdfair.report.classifier import metrics_page

    require_own_folder(out, _MEASURED)
    sets, given = Sets.of(file, **flags)
    columns = given["prediction"], given.get("score"), given.get("threshold")
    found = measured_sets(replace(sets, has_inputs=False), *columns, Framing().updated(given))
    measured = found.to_dict()
    page = metrics_page(file.name, measured, typed_command.get())
    deliver(page, measured, as_json, out and out / _MEASURED)


@click.command(cls=HeadedCommand)
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@click.option("--label", metavar="COL", default="label", help="For files: the true classes.")
@click.option("--prediction", metavar="COL", default="prediction", help="For files.")
@options.group
@options.positive
@options.threshold
@click.option("--id", metavar="COL", help="Pair rows by this column, and not by their order.")
@_ENTITY
@options.naming
@click.option("--check", is_flag=True, help="Exit with status 3 if a rate fails.")
@click.option("--max-tpr-drop", type=_SHARE, default=0.02, show_default=True, help="For any group.")
@click.option("--max-fpr-rise", type=_SHARE, default=0.02, show_default=True, help="For any group.")
@click.option("--max-accuracy-drop", type=_SHARE, default=0.01, show_default=True)
@click.option("--strict", is_flag=True, help="Also fail where the rows cannot rule a breach out.")
@options.as_json
@options.out(f"A folder for report.html and {_RECORD}.", required=False)
@options.config
def compare(
    before: Path, after: Path, check: bool, as_json: bool, out: Path | None, **flags: Any
) -> None:
    """Compare two runs, or two files of predictions for the same rows.

    A rate fails if it gets worse by more than its limit, and chance cannot explain the change.
    """
    from holdfair.metrics.estimates import as_json as plain
    from holdfair.report.comparison import comparison_page
    from holdfair.runs.pairing import compare_runs

    require_own_folder(out, _RECORD)
    limits = "max_tpr_drop", "max_fpr_rise", "max_accuracy_drop", "strict"
    comparison = compare_runs(before, after, **{k: flags[k] for k in flags if k not in limits})
    failures = comparison.failures(**{name: flags[name] for name in limits})
    document = {"passed": not failures, "failures": plain(failures), **comparison.to_dict()}
    page = comparison_page(before.name, after.name, comparison, failures, typed_command.get())
    deliver(page, document, as_json, out and out / _RECORD)
    if check and failures:
        click.get_current_context().exit(CHECK_FAILED)
