"""The manual as `make docs` builds it."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from mkdocs.commands.build import build
from mkdocs.config import load_config

import holdfair

ROOT = Path(__file__).parents[2]


def test_the_manual_builds_whole_and_loads_nothing_from_outside(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path), strict=True))
    pages = {
        page.relative_to(tmp_path).as_posix(): page.read_text() for page in tmp_path.rglob("*.html")
    }
    assert "blind spots" in pages["index.html"]
    for page in pages.values():
        assert not re.findall(r'<(?:script|link|img)[^>]*="(?:https?:)?//[^>]*', page)

    pinned = (ROOT / "tests/promises/interface.txt").read_text()
    adapters = re.findall(r"^holdfair\.integrations\.\w+\.(\w+)$", pinned, re.MULTILINE)
    results = re.findall(r"^([A-Z]\w+)\.", pinned, re.MULTILINE)
    for name in {*holdfair.__all__, *adapters, *results}:
        entry = re.search(
            rf'<h3 id="holdfair[\w.]*\.{name}"(.*?)<h[234] ', pages["reference/python.html"], re.S
        )
        assert entry, f"docs/reference/python.md lacks {name}"
        assert "<p>" in entry[1], f"{name} has no docstring"
    for flag in re.findall(r"^holdfair \w+ (--\S+)", pinned, re.MULTILINE):
        assert flag in pages["reference/commands.html"]


@pytest.mark.parametrize("key", ["version", "license"])
def test_the_citation_agrees_with_the_package(key):
    citation = yaml.safe_load((ROOT / "CITATION.cff").read_text())
    assert citation[key] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][key]


def test_the_pages_that_teach_stay_short():
    patterns = "README.md", "docs/concepts.md", "docs/tutorials/*.md", "docs/how-to/*.md"
    pages = [page for pattern in patterns for page in ROOT.glob(pattern)]
    assert sum(len(page.read_text().split()) for page in pages) < 10_000


def test_the_results_pages_show_the_stored_tables():
    subprocess.run([sys.executable, "-m", "benchmarks.tables", "--check"], cwd=ROOT, check=True)
