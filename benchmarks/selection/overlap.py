"""How much planted overlap with an evaluation set `--exclude` drops, and how much else.

python -m benchmarks.selection.overlap                  the published table
python -m benchmarks.selection.overlap --development    other seeds and rows

It needs HOLDFAIR_DATA.
"""

import json
import re
import sys
import textwrap

import numpy as np
import pandas as pd

import holdfair as hf
from benchmarks.selection.corpora import part
from benchmarks.selection.mixed import mean_and, read
from benchmarks.tables import publish

DISGUISES = {
    "as it is": lambda text, _: text,
    "upper case, no punctuation": lambda text, _: re.sub(r"[^\w\s]", "", text).upper(),
    "wrapped and quoted": lambda text, _: textwrap.indent(textwrap.fill(text, 40), "> "),
    "in JSON": lambda text, _: json.dumps({"input": textwrap.fill(text, 60), "split": "test"}),
    "inside a longer text": lambda text, around: f"{around}\n\n**Q:** {text}\n\n{around[::-1]}",
    "in HTML": lambda text, around: f"<p>{around}</p><p>{text.replace('. ', '.<br>')}</p>",
}


def sets(final):
    """Each is split into an evaluation set and other rows of the same kind."""
    problems = read("more/gsm8k.parquet")[int(final) :: 2]
    news = part("masakhanews", "final" if final else "development")
    questions = read("trec/train.parquet")[int(final) :: 2]
    return {
        "GSM8K": problems.rename(columns={"question": "text"}),
        "MasakhaNEWS": news[["text"]].drop_duplicates(),
        "TREC": questions[["text"]].drop_duplicates(),
    }


def measure(rows, seed):
    rows = rows.sample(frac=1, random_state=seed)[:2000]
    evaluation, others = rows[:300], rows[300:].agg("\n".join, axis=1).tolist()
    ways = np.resize(list(DISGUISES), len(evaluation))
    pairs = zip(ways, evaluation["text"], others, strict=False)
    corpus = [DISGUISES[way](text, around) for way, text, around in pairs] + others
    kept = hf.select_text(corpus, others[:50], keep=1, exclude=evaluation).kept
    is_dropped = pd.Series(~np.isin(np.arange(len(corpus)), kept))
    planted = is_dropped[: len(ways)]
    return planted.groupby(ways).mean().to_dict() | {
        "all planted rows": planted.mean(),
        "other rows": is_dropped[len(ways) :].mean(),
    }


if __name__ == "__main__":
    final, table = "--development" not in sys.argv, {}
    for name, rows in sets(final).items():
        draws = pd.DataFrame(measure(rows, seed) for seed in (range(1, 6) if final else (100, 101)))
        table[name] = {
            way: mean_and(min, draws[way], 1) for way in [*DISGUISES, "all planted rows"]
        }
        table[name]["other rows"] = mean_and(max, draws["other rows"], 2)
    frame = pd.DataFrame(table).reset_index(names="dropped")
    publish("selection-overlap", frame) if final else print(frame.to_string())
