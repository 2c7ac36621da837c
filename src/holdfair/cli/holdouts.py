"""The commands that look at a holdout before any training."""

from pathlib import Path
from typing import Any

import click

from holdfair.cli import options, settings
from holdfair.cli.outputs import (
    CHECK_FAILED,
    check_output_table,
    deliver,
    print_json,
    require_own_folder,
)
from holdfair.core.errors import HoldfairError
from holdfair.core.launch import typed_command

_RECORD = "audit.json"


@click.command()
@options.data
@click.option("--test", type=options.PATH, help="Test rows, to check for leaks.")
@click.option("--forecast", is_flag=True, help="Predict each group's change in TPR. Needs --label.")
@click.option("--regions", is_flag=True, help="Look for gaps that no group column names.")
@click.option("--check", is_flag=True, help="Exit with status 3 if there is any finding.")
@options.as_json
@options.out("A folder for report.html and audit.json.", required=False)
@settings.flags("guide", "model", "encoder", "image_size", "steps", "seed")
def audit(
    forecast: bool, regions: bool, check: bool, as_json: bool, out: Path | None, **flags: Any
) -> None:
    """Check whom a holdout leaves out, before training.

    --guide and the flags after it describe the run to forecast. --regions also uses --encoder.
    """
    from holdfair.data.sets import Sets
    from holdfair.data.tables import write_table
    from holdfair.jobs.audits import full_audit
    from holdfair.report.audit import audit_page
    from holdfair.results.run import SPLIT

    sets, given = Sets.of(**flags)
    if not (sets.label or sets.groups or regions):
        raise HoldfairError("Name what to count with --group or --label, or else use --regions.")
    require_own_folder(out, _RECORD)
    result, examples = full_audit(sets, given, forecast=forecast, regions=regions)
    document = result.to_dict()
    page = audit_page(document, examples, typed_command.get())
    deliver(page, document, as_json, out and out / _RECORD)
    if out and sets.split:
        write_table(sets.split_table, out / SPLIT)
    if check and not result.passed:
        click.get_current_context().exit(CHECK_FAILED)


@click.command()
@click.option("--budget", type=int, required=True, help="How many rows can be labelled.")
@click.option("--pool", type=options.PATH, help="The rows to choose from.")
@click.option("--holdout", type=options.PATH, help="A holdout to add to.")
@click.option("--train", type=options.PATH, help="The training rows; by default, the pool.")
@options.group
@click.option("--label", metavar="COL", help="Keep the pool's mix of these classes in each group.")
@options.target
@options.images
@options.row_id
@options.naming
@options.config
@click.option("--seed", type=click.IntRange(0), default=0)
@options.as_json
@options.out("A .csv or .parquet file for the rows; without a pool, the counts.", required=False)
def plan(as_json: bool, out: Path | None, **flags: Any) -> None:
    """Choose a holdout from a pool, or say which rows to add to one."""
    from holdfair.audit import plan_holdout
    from holdfair.data.tables import write_table
    from holdfair.report.audit import plan_section
    from holdfair.report.page import Page
    from holdfair.report.terminal import print_page

    if out:
        inputs = (flags[name] for name in ("pool", "holdout", "train"))
        check_output_table(out, *inputs, Path(flags["target"]))
    planned = plan_holdout(**flags)
    if as_json:
        print_json(planned.to_dict())
    else:
        print_page(Page("", [plan_section(planned.to_dict())]))
    if out:
        table = planned.groups if planned.rows is None else planned.rows
        write_table(table, out)
        click.echo(f"\nWrote {len(table):,} rows to {out}", err=as_json)
    elif flags["pool"] and not as_json:
        click.echo("\nTo save the chosen rows, add --out FILE.csv")
