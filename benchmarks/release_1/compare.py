"""How far two folders that `spread.py` wrote differ, run by run.

python benchmarks/release_1/compare.py RELEASE_1_FOLDER NEW_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

import holdfair as hf

RESULTS = "model.safetensors", "picks.parquet", "predictions.parquet", "metrics.json", "drawn.csv"


def differing(old, new):
    files = [path.relative_to(old) for name in RESULTS for path in old.rglob(name)]
    return {path.name for path in files if (old / path).read_bytes() != (new / path).read_bytes()}


def reference_change(old, new):
    files = [path.relative_to(old) for path in old.rglob("reference.parquet")]
    pairs = ([hf.Reference.load(side / path).values for side in (old, new)] for path in files)
    return max((float(np.abs(was - now).max()) for was, now in pairs), default=0)


def forecasts(folder):
    groups = json.loads((folder / "audit.json").read_text())["groups"]
    return [group["forecast"] for group in groups]


def main(before, after):
    for old in sorted(before.iterdir()):
        new = after / old.name
        changed = differing(old, new)
        if (old / "audit.json").exists() and forecasts(old) != forecasts(new):
            changed.add("forecast")
        if change := reference_change(old, new):
            changed.add(f"reference by {change:.1e}")
        print(f"{old.name:20} {', '.join(sorted(changed)) or 'the same'}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
