"""What a holdout of news leaves of code, maths, tables, tool calls and short replies.

python -m benchmarks.selection.mixed                  the published tables
python -m benchmarks.selection.mixed --development    other seeds, rows and kinds of junk

It needs HOLDFAIR_DATA.
"""

import ast
import json
import os
import sys
import sysconfig
import textwrap
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import holdfair as hf
from benchmarks.selection.corpora import part
from benchmarks.selection.junk import MIXED_SEEN, MIXED_UNSEEN, near_copy
from benchmarks.tables import publish

MIXES = {
    "even": {"news": 400, "code": 400, "maths": 400, "tables": 400},
    "mostly news": {"news": 1200, "code": 100, "maths": 100, "tables": 100},
    "chats": {"news": 400, "code": 200, "maths": 200, "tool calls": 200, "short replies": 200},
}
TABLES = {
    False: ["adult/adult.data", "more/students.parquet"],
    True: ["bank/bank-full.csv", "more/compas.csv", "more/readmission.parquet"],
}


@cache
def read(name):
    path = Path(os.environ["HOLDFAIR_DATA"], name)
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    return pd.read_csv(path, sep=";" if "bank" in name else ",", nrows=5000)


@cache
def functions(final):
    """From every second module of Python's standard library."""
    found = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[final::2]:
        lines = (source := path.read_text(encoding="utf-8")).split("\n")
        nodes = (node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.FunctionDef))
        found += [textwrap.dedent("\n".join(lines[n.lineno - 1 : n.end_lineno])) for n in nodes]
    return sorted({each for each in found if 200 < len(each) < 2000})


def table(rng, final):
    """Some rows and columns of a real table, as CSV, TSV or Markdown."""
    whole = read(rng.choice(TABLES[final]))
    some = whole.sample(rng.integers(6, 16), random_state=rng)
    some = some.sample(rng.integers(3, 7), axis=1, random_state=rng)
    if delimiter := rng.choice([",", "\t", ""]):
        return some.to_csv(index=False, sep=str(delimiter))
    lines = [some.columns, ["---"] * some.shape[1], *some.to_numpy()]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def tool_call(answer):
    """The first step of a worked answer, as a call to a calculator."""
    arguments = json.dumps({"expression": answer.partition("<<")[2].partition("=")[0]})
    return {"type": "function", "function": {"name": "calculate", "arguments": arguments}}


def good_rows(kind, size, rng, final):
    """Pairs of a question and its answer. Only maths problems have a real question."""
    if kind == "tables":
        return [("", table(rng, final)) for _ in range(size)]
    if kind in ("news", "code"):
        news = part("masakhanews", "corpus").query("group == 'eng'")["text"].tolist()
        texts = news if kind == "news" else functions(final)
        return [(f"Write text {at}.", texts[at]) for at in rng.permutation(len(texts))[:size]]
    problems = read("more/gsm8k.parquet")[int(final) :: 2].sample(size, random_state=rng)
    reply = {"maths": str, "tool calls": tool_call, "short replies": lambda a: a.split()[-1]}[kind]
    return list(zip(problems["question"], map(reply, problems["answer"]), strict=True))


def planted(mix, seed, final, junk_share=0.25):
    """A corpus, whose column `junk` is empty for a good row, and a holdout of news."""
    rng, rows = np.random.default_rng(seed), []
    damages = MIXED_SEEN + MIXED_UNSEEN if final else MIXED_SEEN
    for kind, size in MIXES[mix].items():
        rows += [(kind, "", *pair) for pair in good_rows(kind, size, rng, final)]
    texts = [row for row in rows if row[0] not in ("tool calls", "short replies")]
    for turn in range(round(len(rows) * junk_share / (1 - junk_share))):
        damage = damages[turn % len(damages)]
        pool = texts[:: len(texts) // 8] if damage is near_copy else texts
        kind, _, question, text = pool[rng.integers(len(pool))]
        rows.append((kind, damage.__name__, question, damage(text, rng)))
    corpus = pd.DataFrame(rows, columns=["kind", "junk", "question", "text"])
    if mix == "chats":
        corpus["text"] = list(map(as_chat, corpus["question"], corpus["text"]))
    holdout = part("masakhanews", "holdout").query("group == 'eng'")["text"]
    holdout = holdout.sample(200, random_state=rng).tolist()
    return corpus.sample(frac=1, random_state=rng, ignore_index=True), holdout


def as_chat(question, reply):
    said = {"content": reply} if isinstance(reply, str) else {"tool_calls": [reply]}
    return [{"role": "user", "content": question}, {"role": "assistant", **said}]


def measure(mix, seed, final):
    corpus, holdout = planted(mix, seed, final)
    selection = hf.select_text(corpus[["text"]], holdout, keep=0.5, seed=seed)
    is_kept, is_good = corpus.index.to_series().isin(selection.kept), corpus["junk"] == ""
    due = corpus["kind"][is_good].value_counts(normalize=True) * is_kept.sum()
    return {
        "shares": is_kept[is_good].groupby(corpus["kind"]).sum() / due,
        "junk": is_kept[~is_good].groupby(corpus["junk"]).mean(),
        "junk among the kept": 1 - is_good[is_kept].mean(),
    }


def mean_and(worst, values, digits=0):
    return f"{np.mean(values):.{digits}%} ({worst(values):.{digits}%})"


if __name__ == "__main__":
    final, shares, junk = "--development" not in sys.argv, {}, {}
    for mix in MIXES:
        draws = [
            measure(mix, seed, final) for seed in (range(11, 16) if final else (100, 101, 102, 103))
        ]
        by_kind, by_junk = (pd.DataFrame(draw[key] for draw in draws) for key in ("shares", "junk"))
        shares[mix] = {kind: mean_and(min, by_kind[kind]) for kind in MIXES[mix]}
        kept = [draw["junk among the kept"] for draw in draws]
        shares[mix]["junk among the kept"] = mean_and(max, kept, 1)
        junk[mix] = {kind.replace("_", " "): mean_and(max, by_junk[kind]) for kind in by_junk}
    order = sorted(pd.DataFrame(shares).index, key=lambda name: name.startswith("junk"))
    show = publish if final else lambda _, frame: print(frame.to_string())
    show("selection-mixed", pd.DataFrame(shares).loc[order].T.reset_index(names="corpus"))
    show("selection-mixed-junk", pd.DataFrame(junk).reset_index(names="kept, of each kind"))
