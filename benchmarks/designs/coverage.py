"""Whether figures from checked rows alone hold the truth, and what the checks are worth.

python -m benchmarks.designs.coverage DATA RESULTS [DRAWS]
"""

import sys
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.designs import draws, sets
from benchmarks.sources import sets as sources
from benchmarks.tables import publish
from holdfair.core.files import atomic
from holdfair.io.checks import unrecorded
from holdfair.labels.cross_fitting import cross_fitted
from holdfair.labels.unseen import StandIns
from holdfair.metrics.classification import Predictions, measure
from holdfair.metrics.counts import Grouping
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import CheckedOutcomes
from holdfair.metrics.survey import Survey
from holdfair.model.linear import Linear

CHECKS, FIRST_SEED = 300, 100
TABLES = [("adult", "missed"), ("bank", "invented"), ("readmission", "missed")]
# Every third draw is also planned. A model is fitted on every sixth, for each design.
PLANNED, FITTED = 3, 6


@dataclass
class Case:
    name: str
    label_model: object  # of the checked rows and their record
    learner: object
    truth: np.ndarray
    test: object
    best_source: np.ndarray

    @classmethod
    def load(cls, name, folder, out, seed=None):
        if labels := dict(TABLES).get(name):
            known = sets.load(name, labels, folder, out)
            truth, test = known.rows.labels[: known.size], known.rows.take(known.test)
            return cls(
                name, partial(draws.label_model, known), known.learner, truth, test, known.given
            )
        known = sources.load(name, folder, out, seed)
        votes, each = known.votes, []
        for source in range(len(votes.names)):  # where it abstains, the vote stands in
            labels, ours = known.table.labels.copy(), votes.sources == source
            labels[votes.rows[ours]] = votes.labels[ours]
            each.append(labels)
        best = max(each, key=lambda labels: np.mean(labels == known.truth))
        return cls(name, known.label_model, Linear(), known.truth, known.test, best)

    def drawn(self, design, seed):
        if design == "planned":
            return draws.in_rounds(
                None, CHECKS, seed, label_model=lambda _, *checks: self.label_model(*checks)
            )
        rows = np.random.default_rng(seed).choice(len(self.truth), CHECKS, replace=False)
        return self.label_model(rows, unrecorded(CHECKS, "random"))


def of_model(guesses, classes):
    """Each figure, as the class that it turns on, its top and its bottom."""
    figures, flagged = {"accuracy": (guesses, (1, 0), (1, 1))}, guesses == 1
    if classes == 2:
        figures["recall"] = 1, (flagged, 0), (1, 0)
        figures["false positives"] = 1, (0, flagged), (0, 1)
        figures["precision"] = 1, (flagged, 0), (flagged, flagged)
    return figures


def groupings(split):
    groups = split.groups["group"].array
    everyone = {"all": Grouping(np.zeros(len(split), int), 1)}
    return everyone | ({"group": Grouping.of(groups, None)} if len(groups.categories) > 1 else {})


def counted(labels, grouping, figure):
    return Survey(np.arange(len(labels)), labels, np.ones(len(labels))).counts(grouping, *figure)


def decided(case, probabilities, trained):
    """Few patients come back, so that model flags the likeliest 15%."""
    if case.name == "readmission":
        return 1 * (probabilities[:, 1] >= np.quantile(trained[:, 1], 0.85))
    return probabilities.argmax(axis=1)


def of_table(case, found):
    data, survey, classes = found.data, found.survey(), len(found.data.train.classes)
    given, scores = data.labels[data.train_rows], found.given.scores[data.train_rows]
    guesses, voted = decided(case, scores, scores), data.has_vote
    figures = of_model(guesses, classes) | {"wrong labels": (given, (0, voted), (voted, voted))}
    figures |= {f"share of {c}": (c, (1, 0), (1, 1)) for c in range(classes == 2, classes)}
    # Widths are compared as claims about new rows, which is what the others' intervals are.
    ways = survey, replace(survey, of_new_rows=True), replace(survey, probabilities=None)
    for level, grouping in groupings(data.train).items():
        for name, figure in figures.items():
            truth = counted(case.truth, grouping, figure)
            own, new, alone = (each.counts(grouping, *figure).estimates() for each in ways)
            for group in np.flatnonzero(truth.rows >= 30):
                yield _row("holdfair", name, f"{level} {group}", own[group], truth.rates[group]) | {
                    "width": new[group].high - new[group].low,
                    "alone": alone[group].high - alone[group].low,
                }
    named = partial(pd.Categorical.from_codes, categories=data.train.classes)
    coins = pd.Categorical(
        np.random.default_rng(survey.rows).integers(3, size=len(given)).astype(str)
    )
    outcomes = CheckedOutcomes(named(given), named(guesses), survey=ways[1])
    task = data.train.classes, data.train.classes[1] if classes == 2 else None
    gaps = measure(Predictions(outcomes, {"coin": coins}, *task), Framing())
    yield {
        "method": "gap",
        "covered": "for coin" not in gaps.verdict.headline and not gaps.disparities,
    }
    if data.sampling["probability"].isna().all():
        yield from of_rivals(case, survey.rows, guesses)


def of_rivals(case, rows, guesses):
    from glide.estimators import PPIMeanEstimator
    from ppi_py import ppi_mean_ci

    from holdfair.metrics.estimates import Estimate

    is_checked = np.isin(np.arange(len(guesses)), rows)
    for name, of in ("accuracy", guesses), ("share of 1", 1):
        true, proxy = (1.0 * (each == of) for each in (case.truth, case.best_source))
        if not np.ptp(proxy[is_checked]):  # glide-py refuses such a draw
            continue
        low, high = np.ravel(
            ppi_mean_ci(true[is_checked], proxy[is_checked], proxy[~is_checked], alpha=0.05)
        )
        ends = (
            PPIMeanEstimator()
            .estimate(np.where(is_checked, true, np.nan), proxy)
            .confidence_interval
        )
        for method, (least, most) in (
            ("ppi-python", (low, high)),
            ("glide-py", (ends.lower_bound, ends.upper_bound)),
        ):
            yield _row(
                method, name, "all 0", Estimate((least + most) / 2, least, most), true.mean()
            )


def of_fit(case, found):
    data, size = found.data, len(found.data.train)
    given = data.training_set(*found.stored())
    model = case.learner.fit(given.rows, targets=given.targets, weights=given.weights)
    own, stand_ins = (
        np.exp(model.log_probabilities(data.train)),
        StandIns(case.learner, given, 0, model.details),
    )
    as_if_new = stand_ins.as_if_new(own, data.train, data.train.group.codes, 1)
    fresh = decided(case, np.exp(model.log_probabilities(case.test)), as_if_new)
    guesses = np.zeros(size, int)
    for fold in cross_fitted(found, case.learner, model.details):
        scores, own = fold.predict(data.train_rows), fold.rows[fold.rows < size]
        guesses[own] = decided(case, scores[own], scores[fold.tuned_on])
    classes, survey = len(data.train.classes), found.survey(of_new_rows=True)
    for level, grouping in groupings(data.train).items():
        for name, figure in of_model(guesses, classes).items():
            truth = counted(
                case.test.labels, groupings(case.test)[level], of_model(fresh, classes)[name]
            )
            estimates = survey.counts(grouping, *figure).estimates()
            for group in np.flatnonzero(truth.rows >= 100):  # or the truth would be as unsure
                yield _row("fit", name, f"{level} {group}", estimates[group], truth.rates[group])


def _row(method, figure, group, estimate, truth):
    return {
        "method": method,
        "figure": figure,
        "group": group,
        "covered": estimate.low - 5e-4 <= truth <= estimate.high + 5e-4,  # as it is shown
        "error": estimate.value - truth,
        "width": estimate.high - estimate.low,
    }


def results(case, seed, folder, out):
    for design in ["random", "planned"][: 1 + (seed % PLANNED == 0)]:
        rows = list(of_table(case, case.drawn(design, seed)))
        if seed % FITTED == (3 if design == "planned" else 1):
            # One small test set would be off by the same few points in every draw.
            anew = Case.load(case.name, folder, out, seed)
            rows += of_fit(anew, anew.drawn(design, seed))
        yield from ({"set": case.name, "design": design, "seed": seed} | row for row in rows)


def tables(found):
    ours, fit, by_set = found.query("method == 'holdfair'"), found.query("method == 'fit'"), {}
    gaps = found.query("method == 'gap'").groupby("set")["covered"].mean()
    for name, each in ours.groupby("set", sort=False):
        at_random, own = each.query("design == 'random'"), fit[fit["set"] == name]
        squares = (
            (at_random[["alone", "width"]] ** 2)
            .groupby([at_random["figure"], at_random["group"]])
            .mean()
        )
        worth, overall = (
            squares["alone"] / squares["width"],
            own.query("figure == 'accuracy' and group == 'all 0'"),
        )
        covered = each.groupby("design")["covered"].mean()
        by_set[name] = {
            "coverage, random": f"{100 * covered['random']:.1f}",
            "coverage, planned": f"{100 * covered['planned']:.1f}",
            "worst figure's": (
                f"{100 * each.groupby(['figure', 'group'])['covered'].mean().min():.0f}"
            ),
            "worth": f"{np.exp(np.log(worth).mean()):.2f}",
            "least worth": f"{worth.min():.2f}",
            "`fit`'s coverage": f"{100 * own['covered'].mean():.0f}",
            "its accuracy's mean error": f"{100 * overall['error'].mean():+.1f}",
            "and worst": f"{100 * overall['error'].abs().max():.1f}",
            "false gaps": f"{100 - 100 * gaps[name]:.1f}",
        }
    publish("designs-coverage", pd.DataFrame(by_set).T.rename_axis("set").reset_index())
    shared = found.query(
        "design == 'random' and group == 'all 0' and figure in ('accuracy', 'share of 1')"
    )
    cells = (
        shared.query("method != 'fit'")
        .groupby(["set", "method"], sort=False)
        .apply(
            lambda rows: (
                f"{100 * rows['width'].mean():.1f} / "
                f"{100 * np.sqrt(np.mean(rows['error'] ** 2)):.2f} / "
                f"{100 * rows['covered'].mean():.0f}"
            )
        )
    )
    publish("designs-rivals", cells.unstack().reset_index())
    overall = (
        ours.query("group == 'all 0'")
        .groupby(["set", "figure", "design"], sort=False)["width"]
        .mean()
        .unstack()
    )
    print((overall["planned"] / overall["random"]).groupby("set").agg(["mean", "max"]))


def main(folder, out, count=60):
    out.mkdir(parents=True, exist_ok=True)
    cases, paths = {}, []
    for seed in range(FIRST_SEED, FIRST_SEED + int(count)):
        for name in [*dict(TABLES), *sources.GROUPS]:
            paths.append(path := out / f"coverage-{name}-{seed}.csv")
            if not path.exists():
                cases[name] = cases.get(name) or Case.load(name, folder, out)
                with atomic(path) as scratch:
                    found = pd.DataFrame(results(cases[name], seed, folder, out))
                    found.to_csv(scratch, index=False)
    tables(pd.concat(map(pd.read_csv, paths), ignore_index=True))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *sys.argv[3:])
