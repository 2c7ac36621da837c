"""The tables of docs/results/real-noise.md. A cell is a data set, its labels and a holdout."""

import pandas as pd
from scipy.stats import t as student

from benchmarks.tables import publish

CELL = ["data", "labels", "holdout"]
OURS = "fit", "relabel", "labels", "labels, checked again"
REAL = {
    "cifar-coarse": "CIFAR-100N, coarse",
    "cifar-fine": "CIFAR-100N, fine",
    "noisyag": "NoisyAG-News",
    "trec": "TREC",
    "hausa": "Hausa",
    "afrisenti": "AfriSenti",
}
BIASED = {
    "adult": "Adult",
    "adult-blind": "Adult, blind",
    "bank": "Bank Marketing",
    "bank-blind": "Bank Marketing, blind",
}
METHODS = {
    "fit": "`fit`",
    "plain": "plain training",
    "stopped on the holdout": "plain, stopped early on the holdout",
    "holdout only": "the holdout alone",
    "pooled": "both sets pooled",
    "fine-tuned": "plain, then fine-tuned on the holdout",
    "gold loss correction": "gold loss correction (Hendrycks et al., 2018)",
    "gold loss correction, tuned on the holdout": "the same, tuned on the holdout alone",
    "cleanlab": "cleanlab: drop what it flags, and refit",
}


def publish_tables(results):
    figures = results.columns.difference([*CELL, "seed", "method"])
    results = results.assign(
        data=results["data"].replace(REAL | BIASED),
        holdout=results["holdout"].str.replace("-", ", "),
        **{name: 100 * results[name] for name in figures},
    )
    noisy = results[results["labels"] != "clean"]
    for name, table in {
        "accuracy": _against_the_best(results),
        "methods": _every_method(noisy),
        "biased": _wronged(results),
        "clean": _clean(results),
        "labels": _labels(results),
    }.items():
        publish(f"real-noise-{name}", table.reset_index())
    _summarise(noisy, results)


def _means(results, figure):
    return results.pivot_table(figure, CELL, "method", sort=False)


def _rivals(table):
    return table.drop(columns=list(OURS), errors="ignore")


def _plain(means):
    return means["plain"].groupby(CELL[:2], sort=False).first()


def _against_the_best(results):
    means = _means(results[results["data"].isin(REAL.values())], "accuracy")
    noisy, plain = means.xs("noisy", level="labels"), _plain(means).map("{:.1f}".format)
    lead = noisy["fit"] - _rivals(noisy).max(axis=1)
    cells = noisy["fit"].map("{:.1f}".format) + lead.map(" ({:+z.1f})".format)
    table = cells.unstack(sort=False)
    table.insert(0, "plain", plain.xs("noisy", level="labels"))
    return table.assign(**{"true labels": plain.xs("clean", level="labels")})


def _every_method(noisy):
    real = noisy[noisy["data"].isin(REAL.values())]
    columns = {
        title + suffix: _means(rows[rows["holdout"].str.endswith(kind)], figure).mean()
        for title, rows, figure in (
            ("accuracy", noisy, "accuracy"),
            ("worst", noisy, "worst"),
            ("worst of the real", real, "worst"),
        )
        for kind, suffix in (("representative", ""), ("skewed", ", skewed"))
    }
    return pd.DataFrame(columns).loc[list(METHODS)].rename(METHODS).map("{:.1f}".format)


def _wronged(results):
    parts = {}
    for figure in "tpr", "fpr":
        means = _means(results, figure)
        fit, plain = means["fit"].drop("clean", level="labels").unstack(sort=False), _plain(means)
        true = plain.xs("clean", level="labels").reindex(fit.index, level="data")
        parts[figure] = pd.concat([true.rename("true labels"), plain[fit.index], fit], axis=1)
    return parts["tpr"].map("{:.0f}".format) + parts["fpr"].map(" / {:.1f}".format)


def _clean(results):
    means = _means(results[results["labels"] == "clean"], "accuracy").droplevel("labels")
    return (means["fit"] - means["plain"]).unstack(sort=False).map("{:+z.1f}".format)


def _labels(results):
    results = results[~results["data"].str.endswith("blind")]
    once, again = (
        results[results["method"] == name].groupby("data", sort=False) for name in OURS[2:]
    )
    ranking = {"precision": "average precision", "cleanlab_precision": "cleanlab's"}
    intervals = {"covered": "coverage", "width": "width"}
    table = once[list(intervals)].mean().rename(columns=intervals)
    checked = again[list(intervals)].mean().rename(columns=intervals).add_prefix("checked again: ")
    precisions = once[list(ranking)].mean().rename(columns=ranking).map("{:.1f}".format)
    return precisions.join(table.join(checked).map("{:.0f}".format))


def _summarise(noisy, results):
    """The figures that the page gives in its sentences."""
    means = _means(noisy, "accuracy")
    lead = means["fit"] - _rivals(means).max(axis=1)
    is_skewed = lead.index.get_level_values("holdout").str.endswith("skewed")
    of_tables = lead.loc[list(BIASED.values())]
    print(f"\nLead: {lead[~is_skewed].mean():+.2f}, or skewed {lead[is_skewed].mean():+.2f}")
    print(f"On the biased tables: {of_tables.min():+.2f} to {of_tables.max():+.2f}")
    print(f"Behind in {(lead < 0).sum()} of {len(lead)} cells, at most {lead.min():+.2f}")
    print(f"A skew costs {means['fit'][~is_skewed].mean() - means['fit'][is_skewed].mean():.2f}")
    worst = noisy.pivot_table("worst", [*CELL, "seed"], "method", sort=False)
    changes = (worst["fit"] - worst["plain"]).groupby(CELL, sort=False).agg(["mean", "sem", "size"])
    high = changes["mean"] + student.ppf(0.975, changes["size"] - 1) * changes["sem"]
    print(f"The worst group is below plain training's, beyond noise, in:\n{changes[high < 0]}")
    clean = results[results["labels"] == "clean"]
    for name, rows in (
        ("clean", clean[clean["data"].isin([*BIASED.values(), "AfriSenti"])]),
        ("biased", noisy[noisy["data"].isin(BIASED.values())]),
    ):
        found = rows.dropna(subset="bias").groupby(["method", "holdout"], sort=False)["bias"]
        print(f"\nA bias is reported on {name} labels (%):\n{found.agg(['mean', 'size'])}")
