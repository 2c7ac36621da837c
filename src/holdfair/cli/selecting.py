"""The command that chooses text for a language model."""

from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.options import HeadedCommand, Heading
from holdfair.cli.outputs import CHECK_FAILED, check_output, report_files, save_report, show
from holdfair.core.errors import HoldfairError
from holdfair.report.page import typed_command

_RECORD = "selection.json"
_BUDGET, _METHOD = Heading("Other budgets"), Heading("The method")


@click.command(cls=HeadedCommand)
@click.option(
    "--train",
    type=options.PATH,
    required=True,
    help="The corpus: a file, a folder or a quoted pattern, of JSON or Parquet.",
)
@click.option("--holdout", type=options.PATH, required=True, help="Trusted text.")
@click.option(
    "--text",
    metavar="COL",
    default="text",
    show_default=True,
    help="The field of the text, the response or the chat's messages.",
)
@click.option("--prompt", metavar="COL", help="The field of the prompt that --text responds to.")
@click.option(
    "--group",
    metavar="COL",
    multiple=True,
    help="A field of groups, such as meta.language. Repeat it for intersections. Without it, "
    "groups are found by clustering.",
)
@click.option("--keep", type=float, metavar="SHARE", help="Keep this share of the rows.")
@_BUDGET.option("--keep-rows", type=int, metavar="N", help="Keep this many rows.")
@_BUDGET.option("--keep-tokens", type=int, metavar="N", help="Keep at most this many tokens.")
@_BUDGET.option("--tokenizer", metavar="NAME|DIR", help="Count tokens as this model does.")
@_METHOD.option(
    "--exclude",
    type=options.PATH,
    multiple=True,
    help="Drop rows that overlap this evaluation set. It may be repeated.",
)
@_METHOD.option("--subset", type=options.PATH, help="Audit these rows, which another tool chose.")
@_METHOD.option(
    "--scorer",
    metavar="ngram|dsir|NAME|DIR",
    default="ngram",
    show_default=True,
    help="What learns the holdout. Any other name or folder is a causal language model's.",
)
@_METHOD.option(
    "--repair",
    type=click.Choice(["auto", "none"]),
    default="auto",
    show_default=True,
    help="`none` is the scorer's published method, which can drop whole languages.",
)
@options.target
@_METHOD.option("--seed", type=click.IntRange(0), default=0, help="Fixes the draw; 0 by default.")
@options.out("A .parquet or .jsonl[.gz|.zst|.bz2] file for the kept rows.", required=False)
@click.option("--report", type=options.PATH, help="A folder for report.html and selection.json.")
@click.option("--examples/--no-examples", default=True, help="Quote some rows, or none.")
@click.option(
    "--check",
    is_flag=True,
    help="Exit with status 3 if a group is starved, rows are dropped in bulk, or junk is kept.",
)
@click.option(
    "--junk",
    metavar="REASON",
    multiple=True,
    help="Let --check pass when rows are dropped in bulk for this reason. It may be repeated.",
)
@options.as_json
@options.engine
@options.SCALE.option(
    "--workers", type=click.IntRange(1), help="Processes; by default, one for each core."
)
@options.ray_address
@options.config
def select(report: Path | None, check: bool, as_json: bool, **flags: Any) -> None:
    """Choose text for a language model, with no language or kind of text left out."""
    from holdfair.core.files import outputs
    from holdfair.corpus.page import selection_page
    from holdfair.corpus.selecting import select_text

    inputs = [flags["train"], flags["holdout"], flags["subset"], *flags["exclude"]]
    if report:
        _require_room_for_report(report, inputs)
    if flags["out"]:
        check_output(flags["out"], *inputs)
    record = report and report / _RECORD
    with outputs(flags["out"], *report_files(record)):
        selection = select_text(**flags)
        page = selection_page(document := selection.to_dict(), typed_command.get())
        save_report(page, document, record)
    show(page, document, as_json, record)
    if flags["out"]:
        click.echo(f"\nWrote {len(selection.kept):,} rows to {flags['out']}", err=as_json)
    elif not (flags["subset"] or as_json):
        click.echo("\nTo save the kept rows, add --out FILE.jsonl")
    if check and not selection.passed:
        click.get_current_context().exit(CHECK_FAILED)


def _require_room_for_report(folder: Path, inputs: list[Path | None]) -> None:
    """Refuse a --report folder that is a file, has another report, or lies inside an input."""
    if folder.is_file() or ((folder / "report.html").exists() and not (folder / _RECORD).exists()):
        raise HoldfairError(
            f"{folder} is a file, or has another report. Give --report a new folder."
        )
    for source in filter(None, inputs):
        if source.resolve() in (folder / _RECORD).resolve().parents:
            raise HoldfairError(
                f"{folder} would lie in {source}, which is an input. Put it elsewhere."
            )
