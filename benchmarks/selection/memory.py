"""Select from a corpus of five times a memory cap of 1 GB, and report the peak.

python -m benchmarks.selection.memory [GIGABYTES]    5 by default; it needs HOLDFAIR_DATA
"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.selection.large import peak_of, select_command, write_corpus

CAP = 1e9

size = float(sys.argv[1] if sys.argv[1:] else 5) * 1e9
with TemporaryDirectory() as scratch:
    os.environ["HOLDFAIR_CACHE"] = scratch
    rows, started = write_corpus(Path(scratch), size), time.perf_counter()
    peak = peak_of(select_command(Path(scratch), "--workers=2"))
    seconds = time.perf_counter() - started
print(f"{size / 1e9:.1f} GB, {rows:,} rows: peak {peak / 1e9:.2f} GB, {seconds:.0f} s")
sys.exit(peak > CAP)
