"""The label model against its rivals, on sets with several sources. It goes on where it stopped.

python -m benchmarks.sources DATA RESULTS

The rivals are the real packages: `pip install crowd-kit snorkel cleanlab`.
"""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_noise.rivals import fine_tuned
from benchmarks.sources.sets import GROUPS, load
from benchmarks.tables import publish
from holdfair.core.files import atomic
from holdfair.io.checks import unrecorded
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import LabelModel
from holdfair.labels.out_of_fold import OutOfFold
from holdfair.labels.sources import accepted
from holdfair.model.linear import Linear

SEEDS, BUDGETS, ERRORS = range(100, 105), (50, 200, 800), (0.05, 0.1)
OURS, VOTE, ON_THE_VOTE = "holdfair", "majority vote", "holdfair, on the vote alone"
FEWEST_IN_GROUP = 30


def without_checks(known):
    """The labels of the rivals that have no use for checked rows."""
    from cleanlab.multiannotator import get_label_quality_multiannotator
    from snorkel.labeling.model import LabelModel as Snorkel

    votes, vote = known.votes, known.table.labels
    matrix = np.full((known.size, len(votes.names)), -1)
    matrix[votes.rows, votes.sources] = votes.labels
    found, has_vote = (
        {VOTE: vote, "CROWDLAB": vote.copy(), "Snorkel": vote},
        matrix.max(axis=1) >= 0,
    )
    if len(votes.names) > 1:
        table = pd.DataFrame(matrix[has_vote]).replace(-1, np.nan).dropna(axis=1, how="all")
        scores = np.exp(known.on_the_vote.scores[: known.size][has_vote].astype(float))
        quality = get_label_quality_multiannotator(
            table,
            scores / scores.sum(axis=1, keepdims=True),
            return_annotator_stats=False,
            return_detailed_quality=False,
            verbose=False,
        )
        found["CROWDLAB"][has_vote] = quality["label_quality"]["consensus_label"]
    if len(votes.names) > 2:  # which Snorkel requires
        model = Snorkel(len(votes.classes), verbose=False)
        model.fit(matrix, n_epochs=300, seed=0, progress_bar=False)
        found["Snorkel"] = model.predict_proba(matrix).argmax(axis=1)
    return found


def with_checks(known, rows):
    from crowdkit.aggregation import DawidSkene

    votes, truth = known.votes, known.truth
    long = pd.DataFrame({"task": votes.rows, "worker": votes.sources, "label": votes.labels})
    gold = pd.Series(truth[rows], pd.Index(rows, name="task")).loc[
        lambda s: s.index.isin(long["task"])
    ]
    theirs = DawidSkene(n_iter=30).fit(long, true_labels=gold).labels_
    seen = long[long["task"].isin(rows)]
    hits = (seen["label"] == truth[seen["task"]]).groupby(seen["worker"])
    best = long[long["worker"] == ((hits.sum() + 1) / (hits.size() + 2)).idxmax()]
    found = {"crowd-kit": known.table.labels.copy(), "the best source": known.table.labels.copy()}
    found["crowd-kit"][theirs.index], found["the best source"][best["task"]] = theirs, best["label"]
    one = LabelledData(
        replace(known.table, votes=None),
        replace(known.checked(rows), sampling=unrecorded(len(rows), "random")),
    )
    found[ON_THE_VOTE] = LabelModel(
        one, known.on_the_vote.take(np.append(np.arange(known.size), rows))
    ).probabilities.argmax(axis=1)
    return found


def results(known):
    table, learner = replace(known.table, votes=None), Linear()
    known.on_the_vote = OutOfFold.of(LabelledData(table, known.checked(np.arange(0))), learner, 0)
    free, has_vote, groups = (
        without_checks(known),
        known.unchecked.has_vote,
        known.table.groups["group"].to_numpy(),
    )

    def accuracy(scores):
        return np.mean(scores(known.test).argmax(axis=1) == known.test.labels)

    for seed in SEEDS:
        for checks in BUDGETS:
            rows = np.random.default_rng(seed).choice(known.size, checks, replace=False)
            ours, is_left = (
                known.label_model(rows, unrecorded(checks, "random")),
                ~np.isin(np.arange(known.size), rows),
            )
            labels = {OURS: ours.probabilities.argmax(axis=1), **free, **with_checks(known, rows)}
            is_right = {
                name: pd.Series(each == known.truth)[is_left & has_vote]
                for name, each in labels.items()
            }
            best = max(labels.keys() - {OURS, ON_THE_VOTE}, key=lambda name: is_right[name].mean())
            for name, right in is_right.items():
                by_group = right.groupby(groups[right.index])
                worst = by_group.mean()[by_group.size() >= FEWEST_IN_GROUP].min()
                row = {
                    "set": known.name,
                    "seed": seed,
                    "checks": checks,
                    "method": name,
                    "right": right.mean(),
                    "worst": worst,
                }
                if checks == 200 and name == OURS:
                    given = ours.data.training_set(*ours.stored())
                    row["model"] = accuracy(
                        learner.fit(
                            given.rows, targets=given.targets, weights=given.weights
                        ).log_probabilities
                    )
                elif checks == 200 and name == best:
                    model = learner.fit(
                        replace(table, labels=labels[name]).take(np.flatnonzero(has_vote))
                    )
                    row["model"] = accuracy(
                        fine_tuned(learner, model.log_probabilities, known.checked(rows))
                    )
                for error in ERRORS if name == OURS else ():
                    taken = accepted(ours, error)[0] & is_left
                    wrong = (
                        pd.Series(labels[name] != known.truth)[taken].groupby(groups[taken]).mean()
                    )
                    row |= {
                        f"accepted {error}": taken.sum() / is_left.sum(),
                        f"exceeded {error}": float((wrong > error).any()),
                    }
                yield row


def tables(found):
    means = 100 * found.pivot_table("right", ["checks", "method"], "set", sort=False)
    table = means.loc[200].assign(mean=means.loc[200].mean(axis=1))
    worst = found.query("checks == 200").groupby("method")["worst"].mean()
    table["worst group"] = 100 * worst
    table.loc[f"{OURS}'s worst draw"] = (
        100 * found.query("checks == 200 and method == @OURS").groupby("set")["right"].min()
    )
    for checks in 50, 800:
        for name in OURS, VOTE:
            table.loc[f"{name}, {checks} checks"] = means.loc[checks, name].to_dict() | {
                "mean": means.loc[checks, name].mean()
            }
    publish("sources-labels", table.round(1).rename_axis("method").reset_index())
    models = found.dropna(subset="model").assign(
        method=lambda rows: np.where(
            rows["method"] == OURS, "`fit`", "the best rival, then fine-tuned"
        )
    )
    models = 100 * models.pivot_table("model", "method", "set", sort=False)
    publish("sources-models", models.assign(mean=models.mean(axis=1)).round(1).reset_index())
    kept = 100 * found.query("method == @OURS").groupby("checks").mean(numeric_only=True).filter(
        regex="accepted|exceeded"
    )
    names = {
        f"{kind} {error}": f"{words} at {error:.0%}"
        for error in ERRORS
        for kind, words in [
            ("accepted", "rows accepted"),
            ("exceeded", "draws with a group over it,"),
        ]
    }
    publish("sources-accepted", kept.rename(columns=names).round(1).reset_index())


def main(folder, out):
    warnings.simplefilter("ignore")
    out.mkdir(parents=True, exist_ok=True)
    for name in GROUPS:
        if not (path := out / f"sources-{name}.csv").exists():
            with atomic(path) as scratch:
                pd.DataFrame(results(load(name, folder, out))).to_csv(scratch, index=False)
    tables(pd.concat([pd.read_csv(out / f"sources-{name}.csv") for name in GROUPS]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
