"""What one generator's samples are like, overall and for each group."""

from typing import Any

import pandas as pd

from holdfair.core.errors import counted
from holdfair.report import charts
from holdfair.report.page import Chart, Section, Table
from holdfair.report.wording import number, with_interval
from holdfair.results.run import SAMPLES, Run

_MOST_CHARTED = 30

SAMPLE_GLOSSARY = {
    "Holdout": "A small, trusted set of images that steers training. It is not the test set.",
    "FD, FID": "Fréchet distance between real and generated images, in the features of the network "
    "named. Lower is better. It is called FID only with the standard Inception network, and "
    "figures from different networks or sample sizes cannot be compared.",
    "Floor": "The same figure between two sets of real images: what a perfect generator would get.",
    "FD gap": "The worst group's distance minus the best group's: the paper's FID-D.",
    "KID": "Kernel distance. Unlike the Fréchet distance, it is 0 on average for a perfect "
    "generator at any sample size.",
    "Share": "The share of generated images in a group, corrected for the errors of the classifier "
    "that gives each image its group.",
    "Discrepancy": "The L2 distance between the generated shares and the target's.",
}


def sample_sections(run: Run) -> list[Section]:
    metrics = run.metrics
    name, frechet = metrics["distance_name"], metrics["frechet"]
    finding = (
        f"{name} is {with_interval(frechet, 1, 2)} on {counted(metrics['size'], 'image')}; real "
        f"images get {number(frechet['floor'], 1, 2)}. "
        f"KID is {with_interval(metrics['kid'], 1, 4)}. Ranges in brackets are 95% intervals."
    )
    grid = Chart(
        "Samples",
        f"The first images drawn with seed {run.record.settings.seed}.",
        lambda: charts.pictures({"": run.folder / SAMPLES}),
    )
    breakdowns = [*metrics["attributes"], metrics] if metrics["groups"] else []
    return [Section("Samples", [finding], [grid]), *(_section(run, each) for each in breakdowns)]


def group_shares(run: Run, attribute: str, split: str = "holdout") -> pd.Series:
    counts = pd.Series(run.rows_of(attribute, split), dtype=float)
    return counts / counts.sum()


def classifier_note(metrics: dict[str, Any]) -> str:
    accuracy = with_interval(metrics["classifier"]["accuracy"])
    return (
        f"The attribute classifier gets {accuracy} percent of real images right. "
        f"{metrics['shares_reason'] or 'Shares are corrected for its errors.'}"
    )


def _section(run: Run, metrics: dict[str, Any]) -> Section:
    groups, name, gap = metrics["groups"], metrics["distance_name"], metrics["frechet_gap"]
    held = group_shares(run, metrics["attribute"])
    findings = []
    if gap["value"] is not None:
        verdict = "The gap is real." if gap["low"] > 0 else "Chance could explain that."
        findings.append(
            f"Images of {gap['worst']!r} are furthest from real ones: their {name} is "
            f"{with_interval(gap, 1, 2)} above that of {gap['best']!r}. Real images give a gap of "
            f"{number(gap['floor'], 1, 2)}. {verdict}"
        )
    if metrics["discrepancy"]["value"] is not None:
        distance = with_interval(metrics["discrepancy"], 1, 3)
        findings.append(f"The generated shares are {distance} from the target's.")
    rows = [
        [
            group["group"],
            number(held.get(group["group"])),
            number(group["target_share"]),
            with_interval(group["share"]),
            with_interval(group["frechet"], 1, 2),
            number(group["frechet"]["floor"], 1, 2),
            with_interval(group["kid"], 1, 4),
        ]
        for group in groups
    ]
    header = ["Group", "Holdout (%)", "Target (%)", "Generated (%)", name, "Floor", "KID"]
    note = (
        f"Distances use {counted(metrics['group_size'], 'image')} of each group; n/a marks a group "
        f"with fewer. {classifier_note(metrics)}"
    )
    shown = {group["group"]: group for group in groups[:_MOST_CHARTED]}
    series = {
        "generated": pd.DataFrame({key: group["share"] for key, group in shown.items()}).T,
        "target": charts.points({key: group["target_share"] for key, group in shown.items()}),
    } | ({"holdout": charts.points(held)} if len(held) else {})
    chart = Chart(
        "Generated shares",
        "With 95% intervals, corrected for the attribute classifier's errors.",
        lambda: charts.dots({k: 100 * v.astype(float) for k, v in series.items()}, "Share (%)"),
    )
    return Section(
        f"By {metrics['attribute']}", findings, [Table("Each group", header, rows, note), chart]
    )
