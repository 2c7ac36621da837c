"""Finding and reading a recipe."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.formats import check_format
from holdfair.core.structure import parse_toml, structure
from holdfair.study.recipe import Recipe


def load_recipe(name: str, overrides: Sequence[str] = ()) -> Recipe:
    """A shipped recipe or a TOML file. Each override is a line of TOML: `settings.steps=100`."""
    found = (files("holdfair") / "recipes").iterdir()
    shipped = {f.name.removesuffix(".toml"): f for f in found if f.name.endswith(".toml")}
    source = Path(name) if Path(name).is_file() else shipped.get(name)
    if source is None:
        raise HoldfairError(
            f"{name!r} is no file and no recipe. {suggestion(name, sorted(shipped))}"
        )
    document = parse_toml(source.read_bytes(), name)
    check_format(document, "recipe", name)
    for override in overrides:
        line = override.encode(errors="surrogateescape")  # as bytes that are not UTF-8 arrive
        _merge(document, parse_toml(line, f"--set {override} (text needs quotes)"))
    return structure(document, Recipe, f"the recipe {name}")


def _merge(document: dict[str, Any], changes: dict[str, Any]) -> None:
    for key, value in changes.items():
        if isinstance(value, dict) and isinstance(document.get(key), dict):
            _merge(document[key], value)
        else:
            document[key] = value
