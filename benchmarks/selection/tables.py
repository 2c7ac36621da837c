"""The tables of docs/results/selection.md, from the results of `quality.py`."""

import pandas as pd

from benchmarks.tables import publish
from holdfair.metrics.estimates import Mean

CORPORA = {"masakhanews": "MasakhaNEWS", "masc": "MASC"}
SHOWN = "DSIR", "loss difference", "repaired", "repaired, no labels"


def interval(values):
    """The mean over seeds, and half of its 95% interval."""
    mean = Mean.of(values)
    return f"{mean.value:+.3f} ± {mean.high - mean.value:.3f}"


def by_seed(runs, key):
    return pd.DataFrame({run["seed"]: run[key] for run in runs}).T


def overall(runs):
    """Groups count as they do in the corpus."""
    return (by_seed(runs, "bits") * by_seed(runs, "shares")).sum(axis=1)


def summary(runs, arms):
    good = by_seed(runs, "good")
    row = {
        "junk among the kept": f"{pd.Series(run['junk_kept'] for run in runs).mean():.1%}",
        "least kept of a group's good rows": f"{good.min(axis=None):.0%} ({good.min().idxmin()})",
    }
    if "bits" in runs[0] and runs is not arms["random"]:
        gain = overall(runs) - overall(arms["random"])
        row["bits a byte, against random"] = interval(gain)
        changes = by_seed(runs, "bits") - by_seed(arms["random"], "bits")
        worst = changes.mean().idxmax()
        row["worst group, against random"] = f"{interval(changes[worst])} ({worst})"
        if "junk-free" in arms:
            ideal = overall(arms["junk-free"]) - overall(arms["random"])
            way = gain.mean() / ideal.mean()
            row["of the way to junk-free"] = f"{way:.0%}" if way >= 0 else "below 0"
    return row


def for_each_group(runs, random):
    changes = by_seed(runs, "bits") - by_seed(random, "bits")
    kept = by_seed(runs, "good").mean()
    return {group: f"{share:.0%}, {interval(changes[group])}" for group, share in kept.items()}


def publish_tables(results):
    cases = {}
    for run in results:
        arms = cases.setdefault(run["junk"], {}).setdefault(CORPORA[run["corpus"]], {})
        arms.setdefault(run["arm"], []).append(run)
    for junk, corpora in cases.items():
        rows = [
            {"corpus": corpus, "selection": arm} | summary(runs, arms)
            for corpus, arms in corpora.items()
            for arm, runs in arms.items()
            if arm != "random" or junk
        ]
        table = pd.DataFrame(rows).drop(columns=[] if junk else "junk among the kept")
        publish(f"selection-junk-{100 * junk:.0f}", table)
    kinds = {}
    for corpus, arms in cases[0.25].items():
        groups = {arm: for_each_group(arms[arm], arms["random"]) for arm in SHOWN}
        publish(f"selection-{corpus.lower()}", pd.DataFrame(groups).reset_index(names=corpus))
        kinds |= {f"{corpus}, {arm}": by_seed(arms[arm], "kinds").mean() for arm in SHOWN[:3]}
    kept = pd.DataFrame(kinds).map("{:.0%}".format).rename(lambda kind: kind.replace("_", " "))
    publish("selection-kinds", kept.reset_index(names="kept, of each kind"))
