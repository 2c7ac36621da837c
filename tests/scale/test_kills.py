import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_few_killed_runs_end_as_unbroken_ones():
    script = Path(__file__).parents[2] / "benchmarks/scaling/kills.py"
    command = [sys.executable, script, "6", "rho-loss", "forml"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "6 kills" in ended.stdout
