"""Every public call says what it takes and what it returns, and has an example that runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import griffe
import pytest

import holdfair

ROOT = Path(__file__).parents[2]
PINNED = (ROOT / "tests/promises/interface.txt").read_text()
CALLS = [f"holdfair.{name}" for name in holdfair.__all__]
CALLS += re.findall(r"^holdfair\.integrations\.\w+\.\w+$", PINNED, re.MULTILINE)
# Users are handed these, and never call their constructors.
HANDED = {"HoldfairError", "Holdout", "Model", "Reference", "Run", "Workbench"}


def found(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def faults(call, is_whole=True):
    """Unless it must be whole, a docstring need only be right about any parameters it lists."""
    parsed = griffe.Docstring(inspect.cleandoc(call.__doc__ or "")).parse("google", warnings=False)
    sections = {section.kind.value: section.value for section in parsed}
    if hasattr(call, "_fields"):  # a named tuple's attributes are its parameters
        sections["parameters"] = sections.get("attributes", ())
    if call.__name__ not in HANDED and (is_whole or "parameters" in sections):
        described = {each.name.lstrip("*") for each in sections.get("parameters", ())}
        taken = set(inspect.signature(call).parameters) - {"self", "cls"}
        yield from (f"{name} is not described" for name in sorted(taken - described))
        yield from (f"{name} is no parameter" for name in sorted(described - taken))
    if is_whole and not inspect.isclass(call) and "returns" not in sections:
        yield "no Returns"
    if is_whole and ">>>" not in str(sections.get("examples")):
        yield "no example"


@pytest.fixture(scope="module")
def names():
    """What the reference page defines for its examples."""
    page, defined = (ROOT / "docs/reference/python.md").read_text(), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, defined)
    return defined


@pytest.mark.parametrize("name", CALLS)
def test_a_public_call_is_described_and_its_example_runs(name, names, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CI", "1")  # or TRL reports each trainer to its makers
    call = found(name)
    assert not list(faults(call))
    for method in filter(inspect.isfunction, vars(call).values() if inspect.isclass(call) else ()):
        assert not list(faults(method, is_whole=False)), method.__name__
    own = names | {key: names[key].copy() for key in ("people", "checks")}
    example = doctest.DocTestParser().get_doctest(call.__doc__, own, name, None, None)
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example)
    assert result.attempted and not result.failed


def test_each_lack_is_found():
    def call(rows, seed):
        """Count.

        Args:
            rows: Some rows.
            sed: A slip.
        """

    lacks = ["seed is not described", "sed is no parameter", "no Returns", "no example"]
    assert list(faults(call)) == lacks
