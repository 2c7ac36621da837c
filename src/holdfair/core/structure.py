"""Plain TOML or JSON into frozen dataclasses and back, with no value quietly coerced."""

import json
from dataclasses import asdict
from typing import Any, TypeVar

import cattrs
from cattrs.strategies import configure_union_passthrough
from cattrs.v import format_exception

from holdfair.core.errors import HoldfairError

T = TypeVar("T")

_ACCEPTED: dict[type, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (int, float),
    str: (str,),
}


def _scalar(value: Any, wanted: type) -> Any:
    # By default cattrs calls the type, which turns "false" into True and 2.5 into 2.
    if type(value) not in _ACCEPTED[wanted]:
        raise HoldfairError(f"{value!r} should be of type {wanted.__name__}")
    return wanted(value)


converter = cattrs.Converter(forbid_extra_keys=True)
configure_union_passthrough(bool | int | float | str | None, converter)
for scalar in _ACCEPTED:
    converter.register_structure_hook(scalar, _scalar)


def structure(document: Any, cls: type[T], origin: object) -> T:
    def explain(error: BaseException, wanted: type | None) -> str:
        return str(error) if isinstance(error, ValueError) else format_exception(error, wanted)

    try:
        return converter.structure(document, cls)
    except (cattrs.BaseValidationError, cattrs.ForbiddenExtraKeysError) as error:
        problems = cattrs.transform_error(error, path="", format_exception=explain)
        listed = "; ".join(text.replace(" @ .", " at ").removesuffix(" @ ") for text in problems)
        raise HoldfairError(f"Correct {origin}: {listed}") from None


def plain(instance: Any) -> dict[str, Any]:
    """A dataclass as it reads back from JSON, so that the two compare equal."""
    return json.loads(json.dumps(asdict(instance)))
