"""A large corpus to time, and a command's time and memory."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from itertools import count

import numpy as np
import psutil

from benchmarks.selection.corpora import HOLDOUTS, passages

SHARD_BYTES = 250_000_000


def write_corpus(folder, size):
    """MasakhaNEWS, two passages to a row, paired anew each time round. It gives the rows.

    The holdout is about sport, so that it has a preference, and the scorer has work to do.
    """
    table, written, rows = passages("masakhanews"), 0, 0
    (folder / "train").mkdir(parents=True)
    trusted = table[(table["part"] != "corpus") & (table["category"] == "sports")]
    trusted = trusted[trusted["group"].isin(HOLDOUTS["masakhanews"])]
    trusted[["text", "group"]].to_json(folder / "holdout.jsonl", orient="records", lines=True)
    by_group = table[table["part"] == "corpus"].groupby("group")["text"]
    quoted = {
        group: [json.dumps(t, ensure_ascii=False)[1:-1] for t in ts] for group, ts in by_group
    }
    for rng in map(np.random.default_rng, count()):
        lines = [
            f'{{"text": "{texts[first]} {texts[second]}", "group": "{group}"}}\n'.encode()
            for group, texts in quoted.items()
            for first, second in rng.permutation(len(texts) // 2 * 2).reshape(-1, 2)
        ]
        with (folder / f"train/{written // SHARD_BYTES}.jsonl").open("ab") as file:
            for place in rng.permutation(len(lines)):
                written, rows = written + file.write(lines[place]), rows + 1
                if written >= size:
                    return rows
    raise AssertionError


def select_command(folder, *flags):
    words = [sys.executable, "-m", "holdfair", "select", "--keep=0.5", "--json", *flags]
    names = {"train": "train", "holdout": "holdout.jsonl", "out": "kept.jsonl"}
    return words + [f"--{flag}={folder / name}" for flag, name in names.items()]


def timed(command):
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return time.perf_counter() - started


def peak_of(command):
    """The most that all its processes held at once, with shared pages counted once."""
    process, peak = psutil.Popen(command, stdout=subprocess.DEVNULL), 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_full_info().pss for each in family))
        time.sleep(0.1)
    assert process.returncode == 0, "the selection failed"
    return peak
