"""The flags that set a threshold and a report's terms, and the command that changes them."""

from pathlib import Path
from typing import Any

import click

from holdfair.cli import options
from holdfair.cli.options import HeadedCommand, Heading
from holdfair.cli.outputs import present
from holdfair.core.errors import HoldfairError

_REPORT, _THRESHOLD = Heading("The report"), Heading("The threshold")

interval_width = _REPORT.option(
    "--interval-width",
    type=float,
    help="Say how many more checks give intervals this wide, as 0.1.",
)
framing = options.together(
    interval_width,
    _REPORT.option(
        "--harm",
        type=click.Choice(["miss", "false-alarm", "both"], case_sensitive=False),
        help="The error that the verdict judges gaps by. By default, both.",
    ),
    _REPORT.option(
        "--compare-with",
        metavar="[COL=]GROUP",
        multiple=True,
        help="Compare the other groups with this one, and not each with the rest.",
    ),
    _REPORT.option(
        "--smallest-group",
        type=click.IntRange(1),
        metavar="ROWS",
        help="Leave smaller groups out of the gaps. By default: 30, for the verdict only.",
    ),
    _REPORT.option(
        "--class-name",
        "class_names",
        nargs=2,
        metavar="CLASS NAME",
        multiple=True,
        help="What the report calls a class.",
    ),
)
decision = options.together(
    _THRESHOLD.option("--threshold", type=float, help="Flag rows whose probability reaches this."),
    _THRESHOLD.option(
        "--flag-rate", type=float, help="Choose a threshold that flags this share of rows."
    ),
    _THRESHOLD.option(
        "--recall", type=float, help="Choose one that finds this share of true cases."
    ),
    _THRESHOLD.option(
        "--cost-ratio", type=float, help="Choose one for a miss that costs so many false alarms."
    ),
    _THRESHOLD.option(
        "--equalise",
        type=click.Choice(["tpr", "fpr"], case_sensitive=False),
        help="Give each group its own threshold, so that this rate is equal.",
    ),
    _THRESHOLD.option(
        "--min-recall", type=float, help="Lower the threshold of any group below this recall."
    ),
    framing,
)


@click.command(cls=HeadedCommand)
@click.argument("run", type=options.PATH)
@decision
@options.out("A new folder, to change a copy and leave RUN as it is.", required=False)
def decide(run: Path, out: Path | None, **flags: Any) -> None:
    """Change the threshold of a finished RUN, or the terms of its report, without training.

    Test rows have no part in choosing a threshold. With --equalise or --min-recall, predictions
    depend on each row's group.
    """
    from holdfair.commands import predict

    if all(value in (None, ()) for value in flags.values()):
        raise HoldfairError("Say what to change, such as --recall 0.8 or --harm miss.")
    present(predict.decide(run, out=out, **flags).folder, write=False)
