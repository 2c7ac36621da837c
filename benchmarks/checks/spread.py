"""Small runs of every kind, through the public interface alone, under whichever holdfair imports.

python -m benchmarks.checks.spread DATA_FOLDER OUT_FOLDER
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn

import holdfair as hf
from holdfair.cli import main

GUIDES = [
    "uniform",
    "pooled",
    "balanced",
    "group-dro",
    "reducr",
    "reweight",
    "forml",
    "divdis",
    "fairgen",
]
REPAIRS = ["none", "auto", "resample", "quotas", "prior", "cross-fit", "vetted"]
UNET = "--model unet --steps 4 --batch-size 8 --width 8 --samples 16 --sampling-steps 2"


def digits():
    """Noisy training rows, a holdout that is short of the large digits, and test rows."""
    table = load_digits(as_frame=True).frame.sample(frac=1, random_state=0)
    rng = np.random.default_rng(0)
    table["size"] = np.where(table["target"] > 6, "large", "small")
    table["pen"] = rng.choice(["ink", "lead", None], len(table))
    table["note"] = [f"digit {n + rng.integers(2)} on page {rng.integers(9)}" for n in table.target]
    train, pool, test = table[:800].copy(), table[800:1400], table[1400:]
    train.iloc[:160, 64] = rng.integers(10, size=160)
    holdout = pool[(pool["size"] == "small") | (rng.random(len(pool)) < 0.1)]
    return {"train": train, "holdout": holdout, "test": test}


def write_data(folder):
    for role, table in digits().items():
        (folder / role).mkdir(parents=True)
        table.to_csv(folder / f"{role}.csv", index=False)
        files = [f"{role}/{row}.png" for row in range(len(table))]
        for name, pixels in zip(files, table.iloc[:, :64].to_numpy(np.uint8), strict=True):
            Image.fromarray(15 * pixels.reshape(8, 8)).save(folder / name)
        table[["target", "size"]].assign(file=files).to_csv(
            folder / f"{role}-images.csv", index=False
        )


def commands(data):
    def sets(kind="", test=True):
        roles = ["train", "holdout", "test"][: 2 + test]
        files = " ".join(f"--{role} {data}/{role}{kind}.csv" for role in roles)
        return f"{files} --label target --group size"

    table, images = f"train {sets()} --ignore note --steps 60", f"train {sets('-images')}"
    untested = f"{sets(test=False)} --ignore note --steps 60"
    runs = {f"rho-loss-{name}": f"{table} --repair {name}" for name in REPAIRS}
    runs |= {
        f"{guide}-{name}": f"{table} --guide {guide} --repair {name}"
        for guide in GUIDES
        for name in (["none", "auto"] if guide in GUIDES[4:] else ["none"])
    }
    return runs | {
        "lazy": f"{table} --repair none --scoring lazy",
        "steered": f"{table} --repair prior --steer 0.5",
        "unmatched": f"{table} --guide fairgen --repair none --no-match-groups",
        "sharpened": f"{table} --guide fairgen --repair none --no-match-groups --sharpen",
        "text": f"train {sets()} --text note --inputs note --steps 30 --repair none",
        "cnn-patches": f"{images} --steps 20 --reference-steps 40 --repair none",
        "cnn-cnn": f"{images} --steps 20 --reference-model cnn --repair cross-fit",
        "cnn-reweight": f"{images} --steps 8 --guide reweight --repair resample",
        "unet-fairgen": f"{images} {UNET} --attribute-steps 5",
        "unet-tiw": f"{images} {UNET} --attribute-steps 5 --guide tiw --reference-steps 5",
        "fit-trees": f"fit {sets()} --ignore note",
        "fit-linear": f"fit {sets()} --ignore note --model linear --positive 8 --recall 0.9",
        "fit-text": f"fit {sets()} --text note --inputs note",
        "fit-mlp": f"fit {sets()} --ignore note --model mlp --steps 60",
        "trees-fairgen": f"train {sets()} --ignore note --model trees --guide fairgen",
        "linear-balanced": f"train {sets()} --model linear --guide balanced",
        "linear-reference": f"{table} --reference-model linear --repair auto",
        "repair": f"repair {untested}",
        "audit": f"audit {untested} --forecast --regions",
        "audit-images": f"audit {sets('-images', test=False)} --steps 30 --forecast",
        "study": "study demo --workers 1 --set seeds=[0] --set settings.steps=30",
    }


def own_loop(out):
    sets = [
        (table.iloc[:, :64].to_numpy(np.float32) / 16, table["target"].to_numpy())
        for table in list(digits().values())[:2]
    ]

    def brier(model, batch):
        return (model(batch[0]).softmax(1) - nn.functional.one_hot(batch[1], 10)).square().sum(1)

    options = {name: {"repair": name} for name in REPAIRS}
    options |= {"by-group": {"by_group": True}, "own-loss": {"loss_fn": brier, "repair": "auto"}}
    for name, each in options.items():
        path = out / f"own-{name}" / "reference.parquet"
        hf.fit_reference(
            lambda: nn.Linear(64, 10), *sets, steps=80, learning_rate=0.05, path=path, **each
        )
    hf.fit_weights(sets[0][0], sets[1][0]).save(out / "own-weights" / "reference.parquet")
    holdout = hf.repair_holdout(lambda: nn.Linear(64, 10), *sets, steps=80, learning_rate=0.05)
    (out / "own-holdout").mkdir(exist_ok=True)
    drawn = holdout.draw(0, 64, torch.device("cpu")).data[0]
    pd.DataFrame(drawn.numpy()).to_csv(out / "own-holdout" / "drawn.csv")


def labels(data, out):
    sets = {role: data / f"{role}.csv" for role in ("train", "holdout")}
    train, holdout = (pd.read_csv(path).drop(columns="note") for path in sets.values())
    named = {"label": "target", "group": "size"}
    train = train.assign(id=range(len(train)))
    both = pd.concat([train.iloc[:, :65], holdout.iloc[:, :65]], ignore_index=True)
    inputs, is_trusted = both.drop(columns="target"), both.index >= len(train)
    classifier = hf.HoldoutClassifier(LogisticRegression(max_iter=50))
    classifier.fit(inputs, both["target"], trusted=is_trusted)
    text = pd.read_csv(sets["train"])[["note", "size"]].rename(columns={"note": "text"})
    tables = {
        "selection": hf.select_text(text, text[:100], keep=0.5, group="size").to_frame(),
        "labels": hf.check_labels(train.drop(columns="id"), holdout, **named).rows,
        "checks": hf.plan_checks(train, budget=50, id="id", **named).rows,
        "classifier": pd.DataFrame(classifier.predict_proba(inputs)),
    }
    for name, table in tables.items():
        (out / name).mkdir(exist_ok=True)
        table.to_csv(out / name / "drawn.csv")


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    if not data.exists():
        write_data(data)
    for name, command in commands(data).items():
        if name != "repair" or not (out / name).exists():
            main([*command.split(), "--out", str(out / name)], standalone_mode=False)
    own_loop(out)
    labels(data, out)
