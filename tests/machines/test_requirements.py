"""The declared lower bounds are the tested ones, and a plain install has no torch."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from holdfair.core import errors

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]


def bounds(lines, operator):
    needed = (each for each in map(Requirement, lines) if not each.marker)
    return {r.name: s.version for r in needed for s in r.specifier if s.operator == operator}


def test_every_lower_bound_is_pinned_in_the_oldest_set():
    lines = (ROOT / ".ci/oldest.txt").read_text(encoding="utf-8").splitlines()
    pinned = bounds((line for line in lines if not line.startswith("#")), "==")
    used = [line for name in EXTRAS.keys() - {"dev", "docs", "fid"} for line in EXTRAS[name]]
    needed = bounds([*PROJECT["dependencies"], *used], ">=")
    assert needed.items() <= pinned.items() <= (needed | bounds(EXTRAS["dev"], ">=")).items()


def installed_by(lines):
    """The packages that these requirements name, through any of holdfair's own extras."""
    needed = [Requirement(line) for line in lines]
    implied = (EXTRAS[extra] for each in needed if each.name == "holdfair" for extra in each.extras)
    return {each.name for each in needed}.union(*map(installed_by, implied)) - {"holdfair"}


@pytest.mark.parametrize("extra", errors.EXTRAS)
def test_the_extra_that_a_message_names_installs_what_was_missed(extra):
    packages = {module.replace("_", "-") for module in errors.EXTRAS[extra]}
    assert packages <= installed_by(EXTRAS[extra])
    assert not packages & installed_by(PROJECT["dependencies"])


@pytest.mark.parametrize("extra", ["fid", "tensorboard"])
def test_an_extra_for_networks_brings_torch(extra):
    assert "torch" in installed_by(EXTRAS[extra])
