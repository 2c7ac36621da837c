"""How far two folders that `spread.py` wrote differ, run by run.

python -m benchmarks.checks.compare OLD_FOLDER NEW_FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

import holdfair as hf

RESULTS = "model.safetensors", "picks.parquet", "predictions.parquet", "metrics.json", "drawn.csv"


def keeps(old, new):
    """Whether all that a file held is still there. It may have gained keys or columns."""
    if isinstance(old, dict):
        return all(key in new and keeps(old[key], new[key]) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(keeps, old, new))
    return old == new


def content(path):
    if path.suffix == ".parquet":
        return pd.read_parquet(path).to_dict("list")
    return json.loads(path.read_text()) if path.suffix == ".json" else path.read_bytes()


def differing(old, new):
    files = [path.relative_to(old) for name in RESULTS for path in old.rglob(name)]
    return {path.name for path in files if not keeps(content(old / path), content(new / path))}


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
