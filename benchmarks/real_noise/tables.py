"""The tables of docs/results/real-noise.md. A cell is a data set, its labels and a holdout."""

import numpy as np
import pandas as pd
from scipy.stats import t as student

CELL = ["data", "labels", "holdout"]
OURS = "fit", "relabel", "labels", "labels, checked again"


def show(results):
    figures = results.columns.difference([*CELL, "seed", "method"])
    results = results.assign(**{name: 100 * results[name] for name in figures})
    noisy = results[results["labels"] != "clean"]
    for title, table in {
        "Accuracy of fit, and its lead over the best rival": _against_the_best(noisy),
        "Every method": _every_method(noisy),
        "The wronged group": _wronged(results),
        "Clean labels": _clean(results),
        "labels": _labels(results),
    }.items():
        print(f"\n{title}\n\n{_markdown(table)}")
    _summarise(noisy, results)


def _means(results, figure):
    return results.pivot_table(figure, CELL, "method", sort=False)


def _rivals(table):
    return table.drop(columns=list(OURS), errors="ignore")


def _against_the_best(noisy):
    means = _means(noisy, "accuracy")
    lead = means["fit"] - _rivals(means).max(axis=1)
    cells = means["fit"].map("{:.1f}".format) + lead.map(" ({:+z.1f})".format)
    table = cells.unstack(sort=False)
    table.insert(0, "plain", means["plain"].groupby(CELL[:2]).first())
    return table.assign(best=_rivals(means).groupby(CELL[:2]).mean().idxmax(axis=1))


def _every_method(noisy):
    parts = {
        f"{figure}, {kind}": _means(noisy[noisy["holdout"].str.endswith(kind)], figure).mean()
        for figure in ("accuracy", "worst")
        for kind in ("representative", "skewed")
    }
    return pd.DataFrame(parts)


def _wronged(results):
    parts = {}
    for figure in "tpr", "fpr":
        means = _means(results, figure)
        fit = means["fit"].drop("clean", level="labels").unstack(sort=False)
        plain = means["plain"].groupby(CELL[:2]).first()
        true = plain.xs("clean", level="labels").reindex(fit.index, level="data")
        parts[figure] = pd.concat([true.rename("true labels"), plain[fit.index], fit], axis=1)
    return parts["tpr"].map("{:.0f}".format) + parts["fpr"].map(" / {:.1f}".format)


def _clean(results):
    means = _means(results[results["labels"] == "clean"], "accuracy")
    changes = (means["fit"] - means["plain"]).unstack(sort=False)
    return changes.map("{:+z.2f}".format).assign(plain=means["plain"].groupby(CELL[:2]).first())


def _labels(results):
    once, again = (
        results[results["method"] == name].groupby("data", sort=False) for name in OURS[2:]
    )
    table = once[["precision", "cleanlab_precision", "covered", "width"]].mean()
    return table.join(again[["covered", "width"]].mean().add_suffix(", checked again"))


def _summarise(noisy, results):
    means = _means(noisy, "accuracy")
    lead = means["fit"] - _rivals(means).max(axis=1)
    is_skewed = lead.index.get_level_values("holdout").str.endswith("skewed")
    print(f"\nLead: {lead[~is_skewed].mean():+.2f}, or skewed {lead[is_skewed].mean():+.2f}")
    print(f"Behind in {(lead < 0).sum()} of {len(lead)} cells, at most {lead.min():+.2f}")
    print(f"A skew costs {means['fit'][~is_skewed].mean() - means['fit'][is_skewed].mean():.2f}")
    worst = noisy.pivot_table("worst", [*CELL, "seed"], "method", sort=False)
    changes = (worst["fit"] - worst["plain"]).groupby(CELL, sort=False).agg(["mean", "sem", "size"])
    high = changes["mean"] + student.ppf(0.975, changes["size"] - 1) * changes["sem"]
    print(f"The worst group is below plain training's, beyond noise, in:\n{changes[high < 0]}")
    clean = results[results["labels"] == "clean"]
    biased = results[results["tpr"].isna() & results["labels"].isin(["missed", "invented"])]
    for name, rows in (
        ("clean", clean[clean["data"].isin([*biased["data"], "afrisenti"])]),
        ("biased", biased),
    ):
        found = rows.dropna(subset="bias").groupby(["method", "holdout"], sort=False)["bias"]
        print(f"\nA bias is reported on {name} labels (%):\n{found.agg(['mean', 'size'])}")


def _markdown(table):
    table = table.map(lambda cell: f"{cell:.1f}" if isinstance(cell, float | np.floating) else cell)
    rows = [[*table.reset_index()], *table.reset_index().to_numpy().tolist()]
    lines = [f"| {' | '.join(map(str, row))} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
