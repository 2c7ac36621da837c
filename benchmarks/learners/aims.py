"""Whether a threshold meets its aim on new rows. It goes on where it stopped.

python -m benchmarks.learners.aims DATA RESULTS [SEEDS]

The tables are small, since those are the ones that a model memorises.
"""

import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import holdfair
from benchmarks.learners.libraries import adult
from benchmarks.sources.sets import frames
from benchmarks.tables import publish
from holdfair.core.files import write_json
from holdfair.core.formats import read_json

ROWS, HOLDOUT_ROWS = 1000, 200
COMMANDS = {
    "`fit`": holdfair.fit_model,
    "`train --model mlp`": partial(holdfair.train_model, model="mlp"),
    "`fit --quality best`": partial(holdfair.fit_model, quality="best"),
}
AIMS = {"flag_rate": 0.15, "recall": 0.8}


def sets_of(name, folder, seed):
    """Training, holdout and test rows, all with true labels in `y`."""
    if name == "Adult":
        rows = adult(folder, seed)[0]
    else:
        rows = pd.concat(frames(name, folder))
        rows = rows[["text"]].assign(y=(rows["clean"] == rows["clean"].min()).astype(int))
    rows = rows.sample(frac=1, random_state=seed, ignore_index=True)
    return rows[:ROWS], rows[ROWS : ROWS + HOLDOUT_ROWS], rows[ROWS + HOLDOUT_ROWS :][:4000]


def reached(name, command, seed, folder):
    train, holdout, test = sets_of(name, folder, seed)
    text = {"text": "text"} if "text" in train else {}
    with TemporaryDirectory() as out:
        run = COMMANDS[command](train, holdout, test, label="y", seed=seed, out=out, **text)
        rates = {k: holdfair.decide(run, **{k: v}).metrics["overall"] for k, v in AIMS.items()}
    return {
        "flagged, for an aim of 15%": 100 * rates["flag_rate"]["flagged"]["value"],
        "recall, for an aim of 80%": 100 * rates["recall"]["tpr"]["value"],
    }


def main(folder, out, seeds=3):
    out.mkdir(parents=True, exist_ok=True)
    found = []
    for seed in range(int(seeds)):
        for name in "Adult", "politeness":
            for place, command in enumerate(COMMANDS):
                if not (path := out / f"aims-{name}-{place}-{seed}.json").exists():
                    write_json(path, reached(name, command, seed, folder))
                found.append({"data": name, "command": command} | read_json(path))
    by_cell = pd.DataFrame(found).groupby(["data", "command"], sort=False)
    table = by_cell.agg(lambda each: f"{each.mean():.1f} ({each.min():.1f} to {each.max():.1f})")
    publish("aims", table.reset_index())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
