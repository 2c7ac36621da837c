"""Flags that several commands share, the headings that help lists them under, and `--config`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import click

from holdfair.core.errors import HoldfairError, suggestion

Command = TypeVar("Command", bound=Callable[..., Any])
CONFIGURED_INPUTS = "holdfair.inputs"  # in click's context: the data files that --config names
_NAMING_DATA = "train", "holdout", "test", "pool", "target", "subset", "exclude"


class _HeadedOption(click.Option):
    def __init__(self, *names: Any, heading: str, **attributes: Any) -> None:
        super().__init__(*names, **attributes)
        self.heading = heading


@dataclass(frozen=True)
class Heading:
    title: str

    def option(self, *names: str, **attributes: Any) -> Callable[[Command], Command]:
        return click.option(*names, cls=_HeadedOption, heading=self.title, **attributes)


class HeadedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for flag in self.get_params(ctx):
            if isinstance(flag, click.Option) and (line := flag.get_help_record(ctx)):
                sections.setdefault(getattr(flag, "heading", "Options"), []).append(line)
        for heading, lines in sections.items():
            with formatter.section(heading):
                formatter.write_dl(lines)


def refuse_second_values(context: click.Context, words: list[str]) -> None:
    """Refuse a repeated single-value flag, of which click would silently keep the last value."""
    _, _, given = context.command.make_parser(context).parse_args(list(words))
    for flag in given:
        takes_one = isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag)
        if takes_one and (times := given.count(flag)) > 1:
            raise HoldfairError(f"{flag.opts[0]} takes one value, and has {times}. Keep one.")


def read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Keys are the flags' names. One file serves every command, and each takes what it knows."""
    if path is None:
        return
    from holdfair.core.structure import parse_toml

    document = parse_toml(path.read_bytes(), path)
    commands = getattr(context.find_root().command, "commands", {}).values()
    known = {name for command in commands for name in _options(command)}
    ours, context.default_map = _options(context.command), {}
    for key, value in document.items():
        if (name := key.replace("_", "-")) not in known:
            raise HoldfairError(f"{path} has the unknown key {key!r}. {suggestion(name, known)}")
        if "\0" in _text(value):
            raise HoldfairError(f"In {path}, {key} holds a null character. Remove it.")
        if name in _NAMING_DATA:
            named = context.meta.setdefault(CONFIGURED_INPUTS, [])
            named += [(path.parent / str(each)).resolve() for each in _listed(value)]
        if option := ours.get(name):
            context.default_map[str(option.name)] = _as_typed(option, value, path.parent)


def _options(command: click.Command) -> dict[str, click.Option]:
    options = (each for each in command.params if isinstance(each, click.Option))
    return {each.opts[0][2:]: each for each in options if each.expose_value}


def _as_typed(option: click.Option, value: Any, folder: Path) -> Any:
    """Turn a TOML value into text for click to parse, so that `steps = 2.5` fails, not rounds."""
    if option.multiple:
        if isinstance(value, dict):  # a TOML table, as for --band or --rename
            pairs = ((key, _text(each)) for key, each in value.items())
            return [pair if option.nargs == 2 else "=".join(pair) for pair in pairs]
        return [_one(option, each, folder) for each in _listed(value)]
    if option.name == "split" and isinstance(value, bool):
        return option.flag_value if value else None
    return _one(option, value, folder)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _one(option: click.Option, value: Any, folder: Path) -> str:
    is_path = isinstance(option.type, click.Path) or (option.name == "target" and "." in str(value))
    return str(folder / str(value)) if is_path else _text(value)


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


PATH = click.Path(path_type=Path)
_FILES, _INPUTS = Heading("Reading files"), Heading("Choosing inputs")


def together(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def out(meaning: str, **extra: Any) -> Callable[[Command], Command]:
    return click.option("--out", type=PATH, help=meaning, **extra or {"required": True})


group = click.option(
    "--group",
    metavar="COL",
    multiple=True,
    help="A column of groups; it may be the label. Repeat it for intersections.",
)
positive = click.option(
    "--positive", metavar="VALUE", help="The positive class, unless it is 1 or true."
)

images = _FILES.option("--images", type=PATH, help="The folder or archive of a table's images.")

target = click.option(
    "--target",
    metavar="auto|equal|train|FILE",
    default="auto",
    help="The groups' shares in the population to serve. `auto` takes the holdout's, as far as "
    "they lie between the training rows' shares and equal ones.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")

threshold = click.option("--threshold", type=float, help="Cut predicted scores at this value.")
config = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=read_config,
    help="A TOML file of these flags. Those given here win.",
)


def _numbers(text: str) -> tuple[float, ...]:
    return tuple(float(part) for part in text.split(","))


def _bands(text: str) -> tuple[str, tuple[float, ...]]:
    name, _, edges = text.rpartition("=")
    if not name:
        raise ValueError("name the column and its edges, as in age=25,45,65")
    return name, _numbers(edges)


def _confidence(text: str) -> tuple[str, str]:
    label, _, column = text.partition("=")
    if not column:
        raise ValueError("name the label's column and its confidence's, as in by_gpt=sureness")
    return label, column


def _names(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in text.split(","))


def _types(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name:
        raise ValueError("name the column and its type, as in zip=category")
    return name, kind.strip().lower()


reading = together(
    _FILES.option(
        "--columns", type=_names, metavar="A,B,C", help="The columns of a file without a header."
    ),
    _FILES.option("--sheet", metavar="NAME", help="The sheet to read, in a workbook of several."),
    _FILES.option(
        "--encoding", metavar="NAME", help="Of files that are not UTF-8, such as cp1250."
    ),
    _FILES.option(
        "--missing", metavar="MARK", multiple=True, help="A value that means none, such as -999."
    ),
)
naming = together(
    reading,
    _FILES.option(
        "--band",
        type=_bands,
        metavar="COL=25,45",
        multiple=True,
        help="Cut a numeric --group at these edges.",
    ),
    _FILES.option(
        "--rename", nargs=2, metavar="OLD NEW", multiple=True, help="Respell a class or a group."
    ),
)
row_id = _INPUTS.option("--id", metavar="COL", help="A column of row ids, which outputs carry.")
inputs = together(
    click.option("--text", metavar="COL", help="A column of text to learn from."),
    _INPUTS.option("--inputs", metavar="COL", multiple=True, help="Learn only from these columns."),
    _INPUTS.option(
        "--ignore", metavar="COL", multiple=True, help="Do not learn from these columns."
    ),
    _INPUTS.option("--group-inputs", is_flag=True, help="Let the model see the group columns."),
    _INPUTS.option(
        "--type",
        "types",
        type=_types,
        metavar="COL=number|date|category",
        multiple=True,
        help="A column's type, where its values do not show it.",
    ),
    row_id,
    _INPUTS.option(
        "--entity", metavar="COL", help="Ids, as of people, that each stay in one split."
    ),
)

_CHECKS = Heading("Label sources and checked rows")
label = click.option(
    "--label",
    metavar="COL",
    multiple=True,
    help="The column of classes. For several sources, repeat it, or give a pattern such as 'by_*'.",
)
checking = together(
    _CHECKS.option(
        "--truth", metavar="COL", help="The trusted labels, if they are not in --label."
    ),
    _CHECKS.option(
        "--drawn",
        type=click.Choice(["random", "by-class", "by-group", "chosen"], case_sensitive=False),
        help="How a holdout without recorded probabilities came about.",
    ),
    _CHECKS.option(
        "--appeals", type=PATH, help="Rows that were corrected for a reason, and are no sample."
    ),
    _CHECKS.option("--source", metavar="COL", help="In a row for each annotation, who gave it."),
    _CHECKS.option(
        "--confidence",
        type=_confidence,
        metavar="LABEL=COL",
        multiple=True,
        help="The column of a source's own confidence.",
    ),
    _CHECKS.option(
        "--unlabelled",
        metavar="MARK",
        multiple=True,
        help="A value that means no label, such as -1.",
    ),
)

data = together(
    click.option("--train", type=PATH, required=True, help="The training rows."),
    click.option(
        "--holdout",
        type=PATH,
        multiple=True,
        help="Rows with trusted labels. Repeat it for rounds.",
    ),
    click.option(
        "--split",
        type=_numbers,
        metavar="[0.1,0.2]",
        is_flag=False,
        flag_value="0.1,0.2",
        help="Draw a holdout and test rows from --train, in these shares. One share draws a "
        "holdout.",
    ),
    click.option("--split-seed", type=click.IntRange(0), help="--seed leaves the split alone."),
    label,
    checking,
    group,
    positive,
    target,
    images,
    inputs,
    naming,
    config,
)


SCALE = Heading("Spreading out")
engine = SCALE.option(
    "--engine", type=click.Choice(["local", "ray"]), default="local", show_default=True
)
ray_address = SCALE.option(
    "--ray-address",
    metavar="HOST:PORT",
    help="The Ray cluster to join. Without it or RAY_ADDRESS, Ray starts on this machine.",
)
