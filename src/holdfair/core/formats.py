"""The version of each stored format, and the check that a stored thing can be read."""

import json
from pathlib import Path
from typing import Any, Literal, get_args

from holdfair.core.errors import HoldfairError

Kind = Literal[
    "run", "reference", "study", "recipe", "checkpoint", "samples", "cache", "selection", "receipt"
]
VERSIONS: dict[Kind, int] = {**dict.fromkeys(get_args(Kind), 1), "run": 2, "selection": 2}


def check_format(document: Any, kind: Kind, origin: object) -> None:
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise HoldfairError(
            f"{origin} is not a holdfair {kind}: it gives no format version. "
            f"A {kind} says `format = {VERSIONS[kind]}` at its top level."
        )
    if version > VERSIONS[kind]:
        raise HoldfairError(
            f"{origin} has {kind} format {version}, and this holdfair reads up to "
            f"{VERSIONS[kind]}. Upgrade holdfair."
        )


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8"))
    except (ValueError, RecursionError) as error:
        raise HoldfairError(f"{path} is damaged ({error}). Restore it, or make it again.") from None


def read_versioned(path: Path, kind: Kind) -> dict[str, Any]:
    document = read_json(path)
    check_format(document, kind, path)
    return document
