"""Ctrl-C gives status 130 and no traceback, whenever it comes."""

import signal
import subprocess
import sys

import pytest

from holdfair import HoldfairError
from holdfair.commands import train

# Ctrl-C comes as a module loads, and the module swallows it, as some do.
DURING_IMPORT = """
import runpy, signal, sys

class Finder:
    def find_spec(self, name, *_, wanted=sys.argv.pop(1)):
        if name == wanted:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                pass

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
runpy.run_module("holdfair", run_name="__main__")
"""


@pytest.fixture(autouse=True)
def in_the_foreground():
    """A shell starts a background job with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("module", ["click", "pandas", "torch"])
def test_during_an_import(tables, tmp_path, module):
    words = [module, "repair", *map(str, tables), "--out", str(tmp_path / "repair")]
    ended = subprocess.run([sys.executable, "-c", DURING_IMPORT, *words], capture_output=True)
    assert (ended.returncode, ended.stderr.split()) == (130, [b"Stopped."])


@pytest.mark.parametrize("disguise", [KeyboardInterrupt, RuntimeError, HoldfairError])
def test_whatever_a_library_makes_of_it(cli, tables, tmp_path, monkeypatch, disguise):
    def interrupted(*_):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise disguise("Query interrupted") from None

    words = "repair", *tables, "--steps=2", "--repair=none", "--out", tmp_path / "repair"
    with monkeypatch.context() as patch:
        patch.setattr(train, "score_job", interrupted)
        assert cli(*words, status=130).stderr.split() == ["Stopped."]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    cli(*words)
    cli(*words, status=2)  # a later error is not taken for an interrupt
