"""Time whole selections against the data-selection package, on the same cores.

python -m benchmarks.selection.speed [MEGABYTES]    60 by default; it needs HOLDFAIR_DATA
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.selection.large import select_command, timed, write_corpus
from benchmarks.tables import publish

PACKAGE = """
import sys
from pathlib import Path
from data_selection import HashedNgramDSIR

folder, rows = Path(sys.argv[1]), int(sys.argv[2])
shards = sorted(map(str, folder.glob("train/*")))
dsir = HashedNgramDSIR(shards, [str(folder / "holdout.jsonl")], cache_dir=str(folder / "cache"))
dsir.fit_importance_estimator(num_tokens_to_fit="auto")
dsir.compute_importance_weights()
dsir.resample(str(folder / "resampled"), rows // 2, cache_dir=str(folder / "resampling"))
"""

size = int(sys.argv[1] if sys.argv[1:] else 60) * 10**6
with TemporaryDirectory() as scratch:
    os.environ.update(HOLDFAIR_CACHE=scratch, TQDM_DISABLE="1")
    shared, small, large = (Path(scratch, name) for name in ("shared", "small", "large"))
    rows = write_corpus(shared, size)
    package = timed([sys.executable, "-c", PACKAGE, shared, str(rows)])
    dsir = timed(select_command(shared, "--scorer=dsir", "--repair=none"))
    default = timed(select_command(shared))
    write_corpus(small, size // 2)
    write_corpus(large, 5 * size)
    once, tenfold = (timed(select_command(folder)) for folder in (small, large))
timings = [
    ("`data-selection`", size, package),
    ("`--scorer dsir --repair none`", size, dsir),
    ("the default", size, default),
    ("the default", size / 2, once),
    ("the default", 5 * size, tenfold),
]
cells = [(name, f"{size / 1e6:.0f}", f"{seconds:.1f}") for name, size, seconds in timings]
publish("selection-speed", pd.DataFrame(cells, columns=["command", "MB", "seconds"]))
