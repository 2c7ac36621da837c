"""`fit --quality best` against the default, on text. It goes on where it stopped.

python -m benchmarks.learners.best DATA RESULTS [SEEDS] [SET ...]

Each run has 200 random checks and no test rows, as a user's would. The test rows only judge it.
Its file in RESULTS has the seconds of its whole command, from an empty cache.
"""

import os
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

import holdfair
from benchmarks.sources import sets
from benchmarks.speed.commands import HOLDFAIR, run
from benchmarks.tables import publish
from holdfair.core.files import write_json
from holdfair.core.formats import read_json
from holdfair.core.split import Split
from holdfair.model.blend import encoder_for
from holdfair.model.encoders.features import on_this_machine
from holdfair.model.encoders.hub import pinned
from holdfair.model.encoders.sentences import sentence_recipe
from holdfair.model.fine_tuning import FineTuning

CHECKS, RIVAL = 200, "fine-tuned on the vote, then the checks"

REAL_NOISE, ROWS, TEST_ROWS = {"hausa": None, "noisyag": None, "afrisenti": "language"}, 2000, 1500
GROUPS = sets.GROUPS | REAL_NOISE


def frames(name, folder):
    """The table and the test rows. A set of real noise has one source, and is cut to `ROWS`."""
    if name in sets.GROUPS:
        return sets.frames(name, folder)
    paths = sorted((folder / name).glob("*.parquet"), key=lambda path: path.stem != "train")
    rows = pd.concat(pd.read_parquet(path).sample(frac=1, random_state=0) for path in paths)
    rows = rows.drop_duplicates("text").rename(columns={"noisy": "by_source"})
    return rows[:ROWS].reset_index(drop=True), rows[ROWS:][-TEST_ROWS:]


def with_checks(table, seed):
    rows = np.random.default_rng(seed).choice(len(table), CHECKS, replace=False)
    return table.assign(clean=table["clean"].iloc[rows])


def of_fit(name, table, test, quality, seed, out):
    checked, sources = with_checks(table, seed), list(table.filter(regex="^by_"))
    flags = ["--text=text", "--inputs=text", "--truth=clean", "--drawn=random", f"--seed={seed}"]
    flags += [f"--label={each}" for each in sources]
    for sure in table.filter(regex="^confidence_"):
        flags.append(f"--confidence={sure.replace('confidence', 'by')}={sure}")
    if GROUPS[name]:
        flags.append(f"--group={GROUPS[name]}")
    if table["clean"].nunique() == 2:
        flags.append(f"--positive={table['clean'].min()}")
    checked.to_parquet(train := out.with_suffix(".parquet"))
    with TemporaryDirectory() as cache:
        os.environ["HOLDFAIR_CACHE"] = cache
        flags += [f"--train={train}", f"--quality={quality}", f"--out={out}"]
        seconds, _ = run(*HOLDFAIR, "fit", *flags)
        model, stated = holdfair.load(out), holdfair.Run.open(out).metrics["accuracy"]
        guesses = model.predict(test[["text"]])
    labels = model.classes_[holdfair.Reference.load(out).values.argmax(axis=1)]
    is_judged = checked["clean"].isna() & table[sources].notna().any(axis=1)
    return {
        "accuracy": np.mean(guesses == test["clean"].to_numpy()),
        "labels": np.mean((labels == table["clean"].to_numpy())[is_judged]),
        "seconds": seconds,
        **{f"stated {end}": stated[end] for end in ("value", "low", "high")},
    }


def of_rival(table, test, seed):
    classes, rng = pd.Index(sorted(set(table["clean"]))), np.random.default_rng(seed)
    votes = table.filter(regex="^by_")
    counts = np.column_stack([votes.isin([each]).to_numpy(bool).sum(axis=1) for each in classes])
    vote, rows = (counts + rng.random(counts.shape)).argmax(axis=1), counts.any(axis=1).nonzero()[0]
    texts = table["text"].to_numpy(object)
    voted = Split(texts, rows, rows, vote[rows], tuple(classes), pd.DataFrame(index=rows))
    encoder = encoder_for(texts)
    recipe = on_this_machine(replace(sentence_recipe(pinned(encoder)), route="bfloat16"))
    network = FineTuning.of(encoder, recipe, seed, None).fit(voted).predictor
    checked = with_checks(table, seed)["clean"].notna().to_numpy().nonzero()[0]
    true, optimiser = (
        classes.get_indexer(table["clean"]),
        torch.optim.AdamW(network.parameters(), 5e-5, fused=True),
    )
    for _ in range(3):
        for batch in np.array_split(rng.permutation(checked), CHECKS // 16):
            logits = network(texts[batch])
            F.cross_entropy(logits, torch.as_tensor(true[batch], device=logits.device)).backward()
            optimiser.step()
            optimiser.zero_grad()
    guesses = classes[network.logits(test["text"].to_numpy(object)).argmax(axis=1)]
    return {"accuracy": np.mean(guesses == test["clean"].to_numpy())}


def result(name, method, seed, folder, out):
    if not (path := out / f"best-{name}-{method.split()[0]}-{seed}.json").exists():
        table, test = frames(name, folder)
        found = (
            of_rival(table, test, seed)
            if method == RIVAL
            else of_fit(name, table, test, method, seed, path.with_suffix(""))
        )
        write_json(path, {"set": name, "method": method} | found)
    return read_json(path)


def tables(found):
    means = 100 * found.groupby(["method", "set"], sort=False).mean()
    fast, best = means.loc["fast"], means.loc["best"]
    table = {
        "the default": fast["accuracy"],
        "`best`": best["accuracy"],
        RIVAL: means.loc[RIVAL, "accuracy"],
        "the default's own estimate": fast["stated value"],
        "`best`'s own estimate": best["stated value"],
        "right labels, default": fast["labels"],
        "right labels, `best`": best["labels"],
    }
    table = pd.DataFrame(table)
    if len(table) > 1:
        table.loc["mean"] = table.mean()
    publish("best-text", table.round(1).reset_index())


def main(folder, out, seeds=3, *names):
    out.mkdir(parents=True, exist_ok=True)
    cells = [
        (name, method, seed)
        for seed in range(int(seeds))
        for method in ("fast", "best", RIVAL)
        for name in names or GROUPS
    ]
    tables(pd.DataFrame([result(*cell, folder, out) for cell in cells]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
