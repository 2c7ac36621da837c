"""Rho-1's harm and its repair: `python -m benchmarks.selection.tokens DATA OUT`.

A small byte-level transformer learns six languages of MasakhaNEWS, with junk planted among them.
Each finished run is kept in OUT, so the script can be stopped and started again.
"""

import argparse
import copy
import json
import math
from pathlib import Path

import numpy as np
import pandas as pd
import torch
import transformers

import holdfair
from benchmarks.tables import publish
from holdfair.integrations.transformers import GuidedTrainer, sequence_loss

LANGUAGES = {
    "eng": "English",
    "fra": "French",
    "hau": "Hausa",
    "swa": "Swahili",
    "yor": "Yoruba",
    "amh": "Amharic",
}
EVEN, SKEWED = [200] * 6, [1080, 60, 60, 0, 0, 0]  # the holdout's passages in each language
ARMS = {
    "every token": None,
    "even holdout": (EVEN, "none"),
    "skewed holdout": (SKEWED, "none"),
    "skewed, quotas": (SKEWED, "quotas"),
    "skewed, auto": (SKEWED, "auto"),
}
LENGTH, BATCH, RATE, STEPS, JUNK = 64, 32, 3e-3, 350, 0.25
SIZES = {"base": 1200, "train": 1200, "holdout": 1080, "test": 400}  # passages in each language


def passages(articles, count, rng):
    text = np.frombuffer(" ".join(articles).encode(), np.uint8)
    return rng.permutation(text[: len(text) // LENGTH * LENGTH].reshape(-1, LENGTH))[:count]


def junk(passage, rng):
    """The passage's bytes in random order, or hexadecimal digits, or random printable ones."""
    digits = np.frombuffer(rng.bytes(LENGTH // 2).hex().encode(), np.uint8)
    return [rng.permutation(passage), digits, rng.integers(33, 127, LENGTH)][rng.integers(3)]


def draw_sets(news, seed):
    """No article gives passages to two sets."""
    rng, rows = np.random.default_rng(seed), []
    for language in LANGUAGES:
        articles = rng.permutation(news.loc[news["language"] == language, "text"].unique())
        for name, own in zip(SIZES, np.array_split(articles, len(SIZES)), strict=True):
            for passage in passages(own, SIZES[name], rng):
                is_junk = name in ("base", "train") and rng.random() < JUNK
                tokens = junk(passage, rng) if is_junk else passage
                rows.append((name, language, is_junk, torch.tensor(tokens).long()))
    return dict(list(pd.DataFrame(rows, columns=["set", "language", "junk", "ids"]).groupby("set")))


def as_rows(frame):
    return [{"input_ids": ids} for ids in frame["ids"]]


def trained(model, frame, guide, seed, out):
    arguments = transformers.TrainingArguments(
        out,
        per_device_train_batch_size=BATCH,
        learning_rate=RATE,
        max_steps=STEPS,
        seed=seed,
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        use_cpu=True,
    )
    GuidedTrainer(model, arguments, train_dataset=as_rows(frame), guide=guide).train()
    return model.eval()


def guide_for(arm, base, sets, seed):
    train, pool = sets["train"], sets["holdout"]
    if ARMS[arm] is None:
        return holdfair.Uniform(loss_fn=sequence_loss)
    counts, repair = ARMS[arm]
    held = pd.concat(
        pool[pool["language"] == name][:n] for name, n in zip(LANGUAGES, counts, strict=True)
    )
    reference = holdfair.fit_token_reference(
        lambda: copy.deepcopy(base),
        as_rows(train),
        as_rows(held),
        repair=repair,
        groups=train["language"],
        holdout_groups=held["language"],
        steps=STEPS,
        batch_size=BATCH,
        learning_rate=RATE,
        seed=seed,
        device="cpu",
    )
    return holdfair.Rho1(reference, groups=train["language"])


def measure(model, guide, sets):
    bits = {}
    for language, rows in sets["test"].groupby("language"):
        with torch.no_grad():
            losses = sequence_loss(model, {"input_ids": torch.stack(list(rows["ids"]))})
        bits[language] = losses.mean().item() / math.log(2)
    if not isinstance(guide, holdfair.Rho1):
        return {"bits": bits}
    train = sets["train"].assign(kept=guide.tally.by_row() * len(sets["train"]) / STEPS / BATCH)
    kept = train.groupby(train["language"].mask(train["junk"], "junk"))["kept"].mean()
    return {"bits": bits, "kept": kept.to_dict()}


def run_seed(news, seed, out):
    missing = {arm: path for arm in ARMS if not (path := out / f"{seed} {arm}.json").exists()}
    if not missing:
        return
    sets = draw_sets(news, seed)
    torch.manual_seed(seed)
    sizes = {"n_positions": LENGTH, "n_embd": 64, "n_layer": 2, "n_head": 2}
    plain = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0, "activation_function": "gelu"}
    config = transformers.GPT2Config(
        vocab_size=256, bos_token_id=0, eos_token_id=0, **sizes, **plain
    )
    every = holdfair.Uniform(loss_fn=sequence_loss)
    base = trained(transformers.GPT2LMHeadModel(config), sets["base"], every, seed, out)
    for arm, path in missing.items():
        guide = guide_for(arm, base, sets, seed)
        model = trained(copy.deepcopy(base), sets["train"], guide, seed, out)
        path.write_text(json.dumps(measure(model, guide, sets)))


def publish_tables(out, seeds):
    runs = {(a, s): json.loads((out / f"{s} {a}.json").read_text()) for a in ARMS for s in seeds}
    bits = pd.DataFrame({key: run["bits"] for key, run in runs.items()}).T[list(LANGUAGES)]
    bits["mean"] = bits.mean(axis=1)
    kept = pd.DataFrame({key: run["kept"] for key, run in runs.items() if "kept" in run}).T
    paired = bits.sub(bits.loc["every token"], level=1)
    for name, table, cell in (
        ("tokens-bits", bits, "{:.2f}"),
        ("tokens-kept", kept[[*LANGUAGES, "junk"]], "{:.0%}"),
    ):
        means = table.groupby(level=0, sort=False).mean().map(cell.format)
        publish(name, means.rename(columns=LANGUAGES).reset_index(names="trained on"))
    errors = paired.groupby(level=0, sort=False).sem().round(3)
    print("Standard error of the difference from every token", errors, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    given = parser.parse_args()
    given.out.mkdir(parents=True, exist_ok=True)
    news = pd.read_parquet(given.data / "masakhanews/all.parquet")
    for seed in given.seeds:
        run_seed(news, seed, given.out)
    publish_tables(given.out, given.seeds)
