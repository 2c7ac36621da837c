"""Flags from a TOML file. Those on the command line win."""

import logging
from pathlib import Path
from typing import Any

import click

from holdfair.core.errors import HoldfairError, suggestion

# A file that serves several commands may have these keys for another, with another meaning.
_MEANT_FOR_OTHERS = {"train": ["threshold"], "metrics": ["entity", "out"], "compare": ["entity"]}

log = logging.getLogger("holdfair")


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
        if name in _MEANT_FOR_OTHERS.get(str(context.command.name), ()):
            log.info(
                "%s takes --%s only from the command line, not from %s.",
                context.command_path,
                name,
                path,
            )
        elif option := ours.get(name):
            context.default_map[str(option.name)] = _as_typed(option, value, path.parent)


def _options(command: click.Command) -> dict[str, click.Option]:
    options = (each for each in command.params if isinstance(each, click.Option))
    return {each.opts[0][2:]: each for each in options if each.expose_value}


def _as_typed(option: click.Option, value: Any, folder: Path) -> Any:
    """Values pass through the flags' own checks as text, so that 2.5 steps is no 2."""
    if option.multiple:
        if isinstance(value, dict):  # of bands, or of new names
            pairs = ((key, _text(each)) for key, each in value.items())
            return [pair if option.nargs == 2 else "=".join(pair) for pair in pairs]
        return [_text(each) for each in (value if isinstance(value, list) else [value])]
    if option.name == "split" and isinstance(value, bool):
        return option.flag_value if value else None
    is_path = isinstance(option.type, click.Path) or (option.name == "target" and "." in str(value))
    return str(folder / str(value)) if is_path else _text(value)


def _text(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)
