"""Plain TOML or JSON into frozen dataclasses and back, with no value quietly coerced."""

import json
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import fields
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_args, get_origin

import cattrs
from cattrs.strategies import configure_union_passthrough
from cattrs.v import format_exception

from holdfair.core.errors import HoldfairError, suggestion

T = TypeVar("T")

_ACCEPTED: dict[type, Any] = {bool: (bool,), int: (int,), float: (int, float), str: (str,)}


def _scalar(value: Any, wanted: type) -> Any:
    # By default cattrs calls the type, which turns "false" into True and 2.5 into 2.
    if type(value) not in _ACCEPTED[wanted]:
        raise HoldfairError(f"{value!r} should be of type {wanted.__name__}")
    return wanted(value)


def _is_literal(hint: Any) -> bool:
    origin: object = get_origin(hint)
    return origin is Literal


def _choice(value: Any, wanted: Any) -> str:
    if value not in get_args(wanted):
        raise HoldfairError(f"unknown choice {value!r}. {suggestion(str(value), get_args(wanted))}")
    return value


def _is_sequence(hint: Any) -> bool:
    return get_origin(hint) is tuple and get_args(hint)[-1] is ...


def _sequence(value: Any, wanted: Any) -> tuple[Any, ...]:
    # By default cattrs iterates over anything, which turns a word into its letters.
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        raise HoldfairError(f"{value!r} should be a list, in square brackets")
    as_list: Any = GenericAlias(list, get_args(wanted)[0])
    return tuple(converter.structure(value, as_list))


converter = cattrs.Converter(forbid_extra_keys=True)
configure_union_passthrough(bool | int | float | str | None, converter)
converter.register_structure_hook_func(_is_literal, _choice)
converter.register_structure_hook_func(_is_sequence, _sequence)
for scalar in _ACCEPTED:
    converter.register_structure_hook(scalar, _scalar)


def parse_toml(content: bytes, origin: object) -> dict[str, Any]:
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise HoldfairError(f"Correct the TOML in {origin}: {error}.") from None


def structure(document: Any, cls: type[T], origin: object) -> T:
    def explain(error: BaseException, wanted: type | None) -> str:
        is_clear = isinstance(error, ValueError | OverflowError)
        return str(error) if is_clear else format_exception(error, wanted)

    try:
        return converter.structure(document, cls)
    except (cattrs.BaseValidationError, cattrs.ForbiddenExtraKeysError) as error:
        problems = cattrs.transform_error(error, path="", format_exception=explain)
        parts = (problem.rpartition(" @ ") for problem in problems)
        listed = "; ".join(f"{place[1:]}: {text}" if place else text for text, _, place in parts)
        raise HoldfairError(f"Correct {origin}: {listed}") from None


def plain(instance: Any) -> dict[str, Any]:
    """A dataclass as it reads back from JSON, so that the two compare equal."""
    return json.loads(json.dumps(instance, default=_fields))


def _fields(instance: Any) -> dict[str, Any]:
    return {each.name: getattr(instance, each.name) for each in fields(instance)}
