"""Most benchmarks need real data, so nothing else notices when a name that they import moves."""

import ast
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]


def exists(module, name):
    found = import_module(module)
    return hasattr(found, name) or (hasattr(found, "__path__") and find_spec(f"{module}.{name}"))


def test_each_name_that_a_benchmark_takes_from_holdfair_exists():
    taken = [
        (path.relative_to(ROOT).as_posix(), node.module, alias.name)
        for path in ROOT.glob("benchmarks/**/*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "holdfair"
        for alias in node.names
    ]
    assert taken
    assert [each for each in taken if not exists(*each[1:])] == []
