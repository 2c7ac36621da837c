"""The findings, tables and charts of a generative experiment."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pandas as pd
from PIL import Image

from holdfair.core.errors import counted
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import UNDEFINED, moved, named, number, quoted, series, with_error
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Gallery, Section, Table
from holdfair.runs.pages.generator import (
    COVERAGE_NOTE,
    COVERAGES,
    KID,
    classifier_note,
    group_shares,
)
from holdfair.runs.run import SAMPLES, Run
from holdfair.study.grid import Arm, Grid, mean_over_seeds
from holdfair.study.report.arms import (
    arm_name,
    baseline_pairs,
    first_run,
    holdout_name,
    swap,
    variant_pairs,
)

_MOST_NAMED = 6
_DISTANCES = ("frechet", "frechet_gap")


def generators_section(grid: Grid) -> Section:
    findings = [_finding(grid, *pair) for pair in baseline_pairs(grid) + variant_pairs(grid)]
    seed = min(next(iter(grid.runs.values())))
    runs = {_label(grid, arm): run for arm, run in _seeded(grid, seed).items()}
    evidence: list[Evidence] = [_every_arm(grid)]
    if len(_named(grid)) <= _MOST_NAMED:
        evidence += [_each_group(grid), _generated_shares(grid)]
    evidence += [
        *_composition_and_weights(grid, seed),
        Gallery(
            "Samples",
            f"Seed {seed}. Every arm starts from the same noise, so differences are training's.",
            lambda: {name: Image.open(run.file(SAMPLES)) for name, run in runs.items()},
        ),
    ]
    return Section(grid.experiment.title, findings, evidence)


def _seeded(grid: Grid, seed: int) -> dict[Arm, Run]:
    return {arm: by_seed[seed] for arm, by_seed in grid.runs.items() if seed in by_seed}


def _label(grid: Grid, arm: Arm) -> str:
    several = len(grid.experiment.train) > 1
    return f"{arm.train} training, {arm_name(grid, arm)}" if several else arm_name(grid, arm)


def _metrics(grid: Grid) -> dict[str, Any]:
    return grid.every_run[0].metrics_by(grid.experiment.skew)


def _named(grid: Grid) -> list[str]:
    groups = [group["group"] for group in _metrics(grid)["groups"]]
    return [group for group in groups if group in grid.experiment.showcase] or groups


def followed(
    grid: Grid, metric: str, before: Arm, after: Arm, repaired: Arm | None = None
) -> tuple[str, Mean]:
    """The groups that the comparison is about, and their change in a metric.

    Those are the groups that a skewed holdout starves, or against no holdout, training's rarest.

    Given a `repaired` arm, it is their further change from `after` to that one.
    """
    skew, changes = grid.experiment.skew, grid.group_changes(before, after, metric)
    if repaired:
        changes["change"] = grid.group_changes(after, repaired, metric)["change"]
        changes = changes.dropna()
    if isinstance(grid.experiment.holdout[after.holdout or ""], dict):
        first = first_run(grid, after)
        rarest = group_shares(first, skew, "holdout" if before.holdout else "train").idxmin()
        chosen = changes[changes.index.isin([rarest], level="group")]
        return named(skew, [rarest]), mean_over_seeds(chosen["change"])
    starved = changes[changes["starved"]]
    return "each group left with under half as many rows", mean_over_seeds(starved["change"])


def _finding(grid: Grid, before: Arm, after: Arm) -> str:
    """A repair is judged on the groups that the unrepaired holdout hurt."""
    opening, arms = swap(grid, before, after), [before, after]
    if before == grid.unvaried(after):
        opening = f"From the {arm_name(grid, before)} to {quoted(after.variant)}"
        arms.insert(0, grid.baseline(before) or before)
    (whom, share), (_, distance) = (followed(grid, m, *arms) for m in ("share", "frechet"))
    name, parts = _metrics(grid)["distance_name"], []
    if share.seeds:
        parts.append(moved(f"the generated share of {whom}", share))
    if distance.seeds:
        parts.append(moved(f"the {name} of {whom}", distance, 1, 2, ""))
    overall, gap = (grid.change(before, after, metric) for metric in _DISTANCES)
    changes = [moved(name, overall, 1, 2, ""), moved("the gap between groups", gap, 1, 2, "")]
    totals = series(changes)
    return f"{opening}, {series(parts)}. Overall, {totals}." if parts else f"{opening}, {totals}."


def _every_arm(grid: Grid) -> Table:
    metrics, published = _metrics(grid), grid.experiment.published
    name = metrics["distance_name"]
    header = ["Training", "Holdout", "Seeds", name, "FD gap", KID, "Discrepancy"]
    rows = []
    for arm, runs in grid.runs.items():
        is_published = arm.train == next(iter(grid.experiment.train))
        paper = published.get(arm.holdout or "", {}) if is_published and not arm.variant else {}
        rows.append(
            [
                arm.train,
                holdout_name(grid, arm),
                str(len(runs)),
                *(with_error(grid.mean(arm, metric), 1, 2) for metric in _DISTANCES),
                with_error(grid.mean(arm, "kid"), 1000, 2),
                with_error(grid.mean(arm, "discrepancy"), 1, 2),
                *(number(paper.get(m), 1, 2) for m in _DISTANCES if published),
            ]
        )
    first = next(iter(grid.runs))
    best, gap = (number(grid.mean(first, metric, "floor").value, 1, 2) for metric in _DISTANCES)
    note = (
        f"Mean ± standard error over seeds. The best possible {name}, on "
        f"{counted(metrics['size'], 'image')}, is {best}."
    )
    if gap != UNDEFINED:
        note += f" Real images give a gap of {gap} on {metrics['group_size']:,} of each group."
    if published:
        header += ["Paper's FID", "Paper's FID-D"]
        note += " The paper's Table 2 has other features or sizes: compare orderings, not values."
    return Table("Every arm", header, rows, note, text_columns=2)


def _by_group(grid: Grid, arm: Arm, metric: str) -> dict[str, Mean]:
    values = grid.groups(arm, metric)["value"]
    return {group: Mean.of(values.xs(group, level="group")) for group in _named(grid)}


def _each_group(grid: Grid) -> Table:
    metrics, note = _metrics(grid), classifier_note(_metrics(grid))
    columns = {
        "share": ("Generated (%)", 100, 1),
        "frechet": (metrics["distance_name"], 1, 2),
        "kid": (KID, 1000, 2),
    }
    if all("precision" in run.metrics for run in grid.every_run):  # release 1 did not measure it
        columns |= {key: (title, 100, 1) for key, title in COVERAGES.items()}
        note += f" {COVERAGE_NOTE}"
    rows = []
    for arm in grid.runs:
        means = {key: _by_group(grid, arm, key) for key in columns}
        for group in _named(grid):
            cells = (with_error(means[key][group], s, d) for key, (_, s, d) in columns.items())
            rows.append([_label(grid, arm), group, *cells])
    header = ["Arm", "Group", *(title for title, _, _ in columns.values())]
    return Table("Each group", header, rows, note, text_columns=2)


def _generated_shares(grid: Grid) -> Chart:
    skew = grid.experiment.skew
    targets = {group["group"]: group["target_share"] for group in _metrics(grid)["groups"]}
    groups = _named(grid)[-1:] if len(targets) == 2 else _named(grid)
    generated, held, target = {}, {}, {}
    for arm, runs in grid.runs.items():
        holdouts = pd.DataFrame([group_shares(run, skew) for run in runs.values()]).mean()
        for group, share in _by_group(grid, arm, "share").items():
            if group in groups:
                key = f"{_label(grid, arm)}: {group}"
                generated[key] = asdict(share)
                held[key], target[key] = holdouts.get(group), targets[group]
    frames = {
        "generated": pd.DataFrame(generated).T.clip(0, 1),
        "target": charts.points(target),
        "holdout": charts.points(held),
    }
    return Chart(
        "Generated shares against the holdout's and the target's",
        "Means with 95% intervals over seeds, corrected for the attribute classifier's errors.",
        lambda: charts.dots({"Share (%)": {name: 100 * frame for name, frame in frames.items()}}),
    )


def _composition_and_weights(grid: Grid, seed: int) -> list[Chart]:
    """The paper's Figures 3a and 3b."""
    skew, shown = grid.experiment.skew, _named(grid)[: charts.MOST_ROWS]
    runs = _seeded(grid, seed)
    sets = {f"{arm.train} training": group_shares(run, skew, "train") for arm, run in runs.items()}
    sets |= {arm_name(grid, a): group_shares(run, skew) for a, run in runs.items() if a.holdout}
    weights = {
        _label(grid, arm): {
            group: shares["implied"] / shares["train"]
            for group, shares in run.record.reference["shares"][skew].items()
            if shares["train"]
        }
        for arm, run in runs.items()
        if "shares" in run.record.reference
    }
    effective = [
        f"{number(run.record.reference['effective_share'], digits=0)}%"
        for run in runs.values()
        if "effective_share" in run.record.reference
    ]

    def drawn(columns: dict[str, Any], scale: float, axis: str) -> Callable[[], Any]:
        frame = scale * pd.DataFrame(columns).reindex(shown)
        points = {name: charts.points(frame[name]) for name in frame}
        return lambda: charts.dots({axis: points}, zero=True)

    figures = [Chart("Composition of each set", f"Seed {seed}.", drawn(sets, 100, "Share (%)"))]
    if weights:
        caption = (
            f"A row of weight 2 counts double in training. Seed {seed}. In the legend's order, "
            f"the effective sample is {series(effective)}."
        )
        figures.append(Chart("Mean weight of each group", caption, drawn(weights, 1, "Weight")))
    return figures
