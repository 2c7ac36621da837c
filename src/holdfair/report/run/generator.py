"""What one generator's samples are like, overall and for each group."""

from typing import Any

import pandas as pd
from PIL import Image

from holdfair.core.errors import counted
from holdfair.metrics.wording import likely, number, with_interval
from holdfair.report import charts
from holdfair.report.page import Chart, Gallery, Section, Table
from holdfair.results.run import KINDS, SAMPLES, Run

KID = "KID x 1000"
COVERAGES = {"precision": "Precision (%)", "recall": "Recall (%)"}
COVERAGE_NOTE = (
    "Precision is the share of samples that lie near real images, and falls when samples are poor. "
    "Recall is the share of real images that lie near samples, and falls when some are missing."
)


def generator_sections(run: Run) -> list[Section]:
    metrics = run.metrics
    name, frechet = metrics["distance_name"], metrics["frechet"]
    finding = (
        f"The distance from real images, {name}, is {with_interval(frechet, 1, 2)} on "
        f"{counted(metrics['size'], 'image')}. Lower is closer, and the best possible is "
        f"{number(frechet['floor'], 1, 2)}. {KID} is {with_interval(metrics['kid'], 1000)}."
    )
    grid = Gallery(
        "Samples",
        f"The first images drawn with seed {run.record.settings.seed}.",
        lambda: {"": Image.open(run.file(SAMPLES))},
    )
    breakdowns = [*metrics["attributes"], metrics] if metrics["groups"] else []
    overall = Section("How real the images look", [finding], [grid])
    return [overall, *(_section(run, each) for each in breakdowns)]


def kinds_gallery(run: Run) -> list[Gallery]:
    if KINDS not in run.record.checksums:
        return []
    caption = "Each line has typical training images of one kind, in the order of the table."
    return [Gallery("What they look like", caption, lambda: {"": Image.open(run.file(KINDS))})]


def group_shares(run: Run, attribute: str, split: str = "holdout") -> pd.Series:
    counts = pd.Series(run.rows_of(attribute, split), dtype=float)
    return counts / counts.sum()


def classifier_note(metrics: dict[str, Any]) -> str:
    accuracy = likely(metrics["classifier"]["accuracy"], "real images right")
    return (
        f"The attribute classifier gets {accuracy}. "
        f"{metrics['shares_reason'] or 'Shares are corrected for its errors.'}"
    )


def _section(run: Run, metrics: dict[str, Any]) -> Section:
    name, held = metrics["distance_name"], group_shares(run, metrics["attribute"])
    groups = sorted(metrics["groups"], key=lambda g: (g["share"]["value"] or 0) - g["target_share"])
    findings = []
    if metrics["discrepancy"]["value"] is not None:
        distance = with_interval(metrics["discrepancy"], 1, 3)
        findings.append(f"The discrepancy between generated and target shares is {distance}.")
    rows = [
        [
            group["group"],
            number(held.get(group["group"])),
            number(group["target_share"]),
            with_interval(group["share"]),
            with_interval(group["frechet"], 1, 2),
            number(group["frechet"]["floor"], 1, 2),
            with_interval(group["kid"], 1000),
        ]
        for group in groups
    ]
    header = ["Group", "Holdout (%)", "Target (%)", "Generated (%)", name, "Best possible", KID]
    note = (
        f"Distances use {counted(metrics['group_size'], 'image')} of each group; n/a marks a group "
        f"with fewer. {classifier_note(metrics)}"
    )
    shown = {group["group"]: group for group in groups[: charts.MOST_ROWS]}
    series = {
        "generated": pd.DataFrame({key: group["share"] for key, group in shown.items()}).T,
        "target": charts.points({key: group["target_share"] for key, group in shown.items()}),
    } | ({"holdout": charts.points(held)} if len(held) else {})
    percents = {name: 100 * frame.astype(float) for name, frame in series.items()}
    chart = Chart(
        "Generated shares",
        "With 95% intervals, corrected for the attribute classifier's errors.",
        lambda: charts.dots({"Share (%)": percents}, zero=True),
    )
    table = Table("Each group, furthest below its target first", header, rows, note, ranked=True)
    return Section(f"By {metrics['attribute']}", findings, [chart, table, *_coverage(groups)])


def _coverage(groups: list[dict[str, Any]]) -> list[Table]:
    if "precision" not in groups[0]:  # release 1 did not measure it
        return []
    columns = {title: [with_interval(g[key]) for g in groups] for key, title in COVERAGES.items()}
    columns["Real images (%)"] = [number(group["precision"]["ceiling"]) for group in groups]
    note = f"{COVERAGE_NOTE} The last column is what other real images score on both."
    names = {"Group": [group["group"] for group in groups]}
    return [Table.ranking("Poor samples, or missing ones", names | columns, note)]
