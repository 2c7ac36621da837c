"""Time whole selections against the data-selection package, on the same cores.

python -m benchmarks.selection.speed [MEGABYTES]    60 by default; it needs HOLDFAIR_DATA
"""

import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.selection.large import select_command, timed, write_corpus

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
    print(f"On {size / 1e6:.0f} MB, data-selection takes {package:.1f} s")
    print(f"DSIR: {dsir:.1f} s, {package / dsir:.1f} times as fast (target: 5)")
    print(
        f"default: {default:.1f} s, {package / default:.1f} times as fast (target: 3)", flush=True
    )
    write_corpus(small, size // 2)
    write_corpus(large, 5 * size)
    once, tenfold = (timed(select_command(folder)) for folder in (small, large))
    print(f"{size / 2e6:.0f} MB: {once:.1f} s; ten times that: {tenfold:.1f} s")
    print(f"{tenfold / once:.1f} times as long (target: at most 11)")
sys.exit(package < 5 * dsir or package < 3 * default or tenfold > 11 * once)
