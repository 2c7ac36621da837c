from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.outputs import CHECK_FAILED, deliver, require_own_folder, typed_command

_SHARE = click.FloatRange(0, 1)
_RECORD = "comparison.json"


@click.command()
@click.argument("before", type=options.PATH)
@click.argument("after", type=options.PATH)
@click.option("--label", metavar="COL", default="label", help="For files: the true classes.")
@click.option("--prediction", metavar="COL", default="prediction", help="For files.")
@options.group
@options.positive
@options.threshold
@click.option("--id", metavar="COL", help="Pair rows by this column, and not by their order.")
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
    from holdfair.data.layout import Layout
    from holdfair.metrics.estimates import as_json as plain
    from holdfair.report.comparison import comparison_page
    from holdfair.results.pairing import Columns, compare_paths

    require_own_folder(out, _RECORD)
    named = {
        key: flags.pop(key) for key in ("label", "prediction", "groups", "positive", "threshold")
    }
    comparison = compare_paths(before, after, Columns(**named, layout=Layout.take(flags)))
    failures = comparison.failures(**flags)
    document = {"passed": not failures, "failures": plain(failures), **comparison.to_dict()}
    page = comparison_page(before.name, after.name, comparison, failures, typed_command())
    deliver(page, document, as_json, out and out / _RECORD)
    if check and failures:
        click.get_current_context().exit(CHECK_FAILED)
