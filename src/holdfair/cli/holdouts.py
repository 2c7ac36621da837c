"""The commands that look at a holdout before any training."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from holdfair.cli import options, settings
from holdfair.cli.deciding import interval_width
from holdfair.cli.options import HeadedCommand
from holdfair.cli.outputs import (
    CHECK_FAILED,
    check_output,
    check_output_table,
    deliver,
    named_inputs,
    report_files,
    require_own_folder,
    save_report,
    show,
)
from holdfair.core.errors import HoldfairError
from holdfair.core.options import CheckOptions
from holdfair.report.page import Page, typed_command

if TYPE_CHECKING:
    from holdfair.audit import Plan
    from holdfair.labels.checking.plan import CheckPlan

_RECORD = "audit.json"
_CHECKER = options.Heading("What the checker sees, with --recheck")


@click.command(cls=HeadedCommand)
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

    The model's flags describe the run to forecast. --regions also uses --encoder.
    """
    from holdfair.audit.holdout import audit_sets
    from holdfair.audit.page import audit_page
    from holdfair.core.files import outputs
    from holdfair.io.sets import Sets
    from holdfair.io.tables import write_table
    from holdfair.runs.run import SPLIT

    sets, given = Sets.of(**flags)
    if not (sets.label or sets.groups or regions):
        raise HoldfairError("Name what to count with --group or --label, or else use --regions.")
    require_own_folder(out, _RECORD)
    if forecast or regions:  # only these need the learners, which are slow to import
        from holdfair.commands.audit import full_audit

        result, examples = full_audit(sets, given, forecast=forecast, regions=regions)
    else:
        result, examples = audit_sets(sets), None
    document = result.to_dict()
    page = audit_page(document, examples, typed_command.get())
    record, split = out and out / _RECORD, out / SPLIT if out and sets.split else None
    with outputs(*report_files(record), split):
        save_report(page, document, record)
        if split:
            write_table(sets.split_table, split)
    show(page, document, as_json, record)
    if check and not result.passed:
        click.get_current_context().exit(CHECK_FAILED)


@click.command(cls=HeadedCommand)
@options.data
@options.as_json
@options.out("A .csv or .parquet file with a verdict on each training row.", required=False)
@click.option(
    "--max-error",
    type=float,
    help="Say which rows can be accepted unchecked, at this share of errors.",
)
@interval_width
@settings.learner
def labels(as_json: bool, out: Path | None, **flags: Any) -> None:
    """Say how many of each group's training labels are wrong, and which rows to check."""
    from holdfair.commands.labels import check_labels
    from holdfair.io.tables import write_table
    from holdfair.labels.page import labels_page

    if out:
        check_output_table(out, *named_inputs(flags))
    check = check_labels(**flags)
    if out:  # before anything is printed, which a closed pipe would cut short
        write_table(check.rows, out)
    deliver(labels_page(document := check.to_dict()), document, as_json)
    if out:
        click.echo(f"\nWrote {len(check.rows):,} rows to {out}", err=as_json)


@click.command(cls=HeadedCommand)
@click.option("--budget", type=int, required=True, help="How many rows can be labelled.")
@click.option("--pool", type=options.PATH, help="The rows to choose from.")
@click.option("--holdout", type=options.PATH, multiple=True, help="The rows checked so far.")
@click.option("--train", type=options.PATH, help="The training rows; by default, the pool.")
@click.option(
    "--recheck", is_flag=True, help="Choose rows of --train to label again. Needs --label and --id."
)
@options.group
@options.label
@options.checking
@options.target
@options.images
@options.inputs
@options.naming
@options.config
@click.option("--seed", type=click.IntRange(0), default=0)
@settings.flags("model", "encoder")
@options.as_json
@_CHECKER.option("--instructions", metavar="TEXT", default="", help="How to choose a class.")
@_CHECKER.option(
    "--class-name", nargs=2, metavar="CLASS NAME", multiple=True, help="Show a class by this name."
)
@_CHECKER.option("--show", metavar="COL", multiple=True, help="Show these, and not the inputs.")
@options.out(
    "A .csv, .xlsx or .parquet file for the rows; without a pool, the counts. With --recheck, "
    "also an .html page to check on, or .json tasks for Label Studio.",
    required=False,
)
def plan(
    recheck: bool, as_json: bool, out: Path | None, instructions: str, class_name: Any, **flags: Any
) -> None:
    """Choose a holdout from a pool, rows to add to one, or training rows to check again.

    The flags that name inputs and a model are for --recheck.
    """
    from holdfair.audit.page import plan_section
    from holdfair.io.tables import write_table

    inputs = flags["pool"], *named_inputs(flags)
    planned: Plan
    if recheck:
        from holdfair.labels.checking.plan import files_of

        for path in files_of(out) if out else ():
            check_output(path, *inputs)
        planned = checks = _checks(**flags)
        told = out and checks.save(out, instructions=instructions, class_name=dict(class_name))
        wrote = f"Wrote {out}. {told}"
    else:
        if out:
            check_output_table(out, *inputs)
        planned = _holdout(**flags)
        table = planned.groups if planned.rows is None else planned.rows
        if out:
            write_table(table, out)
        wrote = f"Wrote {len(table):,} rows to {out}"
    deliver(Page("", [plan_section(document := planned.to_dict())]), document, as_json)
    if out:
        click.echo(f"\n{wrote}", err=as_json)
    elif planned.rows is not None and not as_json:
        click.echo(f"\nTo save the chosen rows, add --out FILE.{'html' if recheck else 'csv'}")


def _holdout(**flags: Any) -> "Plan":
    from holdfair.audit import plan_holdout

    for name in "holdout", "label":
        if len(flags[name]) > 1:
            raise HoldfairError(f"Several of --{name} are for --recheck. Keep one.")
        flags[name] = next(iter(flags[name]), None)
    of_models = "model", "encoder", "text", "inputs", "ignore", "group_inputs"
    unused = "show", *of_models, *CheckOptions.__annotations__
    return plan_holdout(**{name: value for name, value in flags.items() if name not in unused})


def _checks(pool: Path | None, **flags: Any) -> "CheckPlan":
    from holdfair.commands.plan import plan_checks

    if pool or not flags["train"]:
        raise HoldfairError(
            "--recheck chooses among the training rows. Give --train, and no --pool."
        )
    return plan_checks(**flags)
