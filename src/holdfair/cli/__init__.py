"""The command line. Each command imports what it needs when it runs, so that help is instant."""

import codecs
import io
import logging
import shlex
import sys
from functools import partial
from typing import Any

import click

from holdfair.cli.deciding import decide
from holdfair.cli.holdouts import audit, labels, plan
from holdfair.cli.measuring import compare, metrics
from holdfair.cli.options import refuse_second_values
from holdfair.cli.selecting import select
from holdfair.cli.studies import demo, report, study
from holdfair.cli.training import fit, predict, repair, sample, score, train
from holdfair.core.errors import HoldfairError
from holdfair.core.process_group import is_first_process, launched_processes
from holdfair.core.stopping import interruptible
from holdfair.extras import guarded, naming_extras
from holdfair.report.page import typed_command

_HEADINGS = {
    "Everyday commands, in the order of the job": (plan, labels, fit, decide, predict),
    "Measuring": (metrics, compare, report),
    "Guiding a network by a holdout": (audit, score, repair, train, sample, study),
    "More": (select, demo),
}
_DIFFERENCES = """\
`fit` chooses the model and the correction for you, and measures the result from the checked rows.
`train` runs the method that you name, such as RHO-Loss, and needs test rows.

`labels` judges the table's labels. `audit` judges the holdout: whom it leaves out. `score` writes
the value that a method gives each row, for a training loop of your own."""
_SHARED_AMONG_PROCESSES = train, score, repair, predict, sample
_STAND_INS = {"▲": "!", "◆": "?", "●": "*", "→": ">", "†": "+", "\u00a0": " "}


def _respelled(error: UnicodeError) -> tuple[str, int]:
    """Codec error handler: use ASCII for the report's symbols, and escape other characters."""
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].translate(str.maketrans(_STAND_INS))
    return text.encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error("holdfair-respell", _respelled)


class _BadInput(click.ClickException):
    exit_code = 2


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from tqdm import tqdm

        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


class _Commands(click.Group):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, command in self.commands.items():
            assert command.callback
            command.callback = guarded(command.callback, f"`holdfair {name}`")

    def main(self, *args: Any, **options: Any) -> Any:
        # Output that is sent to a file has the locale's encoding, which may lack a name's letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="holdfair-respell")
        # On Windows click would expand `shards/*.parquet` or `?`, even between quotes.
        return super().main(*args, **{"windows_expand_args": False, **options})

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in _HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(str(c.name), c.get_short_help_str(200)) for c in commands])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        earlier = typed_command.set(shlex.join(["holdfair", *args]))
        ctx.call_on_close(partial(typed_command.reset, earlier))
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        name, command, words = super().resolve_command(ctx, args)
        if command and not ctx.resilient_parsing:
            refuse_second_values(click.Context(command, ctx, name), words)
        return name, command, words

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with interruptible(), naming_extras("This command"):
                return super().invoke(ctx)
        except HoldfairError as error:
            raise _BadInput(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise _BadInput(
                f"{error}. Check the path, its permissions and the free space."
            ) from None


@click.group(
    cls=_Commands,
    commands=[command for commands in _HEADINGS.values() for command in commands],
    epilog=_DIFFERENCES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="holdfair")
@click.pass_context
def main(context: click.Context) -> None:
    """From doubtful labels and a few hundred checks, a model that is measured for every group."""
    log = logging.getLogger("holdfair")
    log.handlers = [_Messages()]
    log.setLevel(logging.INFO if is_first_process() else logging.ERROR)
    if launched_processes() > 1:
        if context.invoked_subcommand not in (each.name for each in _SHARED_AMONG_PROCESSES):
            raise HoldfairError(
                f"`holdfair {context.invoked_subcommand}` runs in one process. Start it without "
                "a launcher. A study spreads out with --workers or --engine ray."
            )
        from holdfair.core import process_group

        context.with_resource(process_group.joined())
