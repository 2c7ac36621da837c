"""What one set of predictions means for each group."""

from typing import Any

import pandas as pd

from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Page, Section, Table
from holdfair.report.run.classifier_verdict import rate_verdict
from holdfair.report.wording import METRIC_NAMES, RATE_HEADINGS, number, quoted, with_interval


def metrics_page(title: str, metrics: dict[str, Any]) -> Page:
    return Page(title, classifier_sections(metrics), rate_verdict(metrics))


def classifier_sections(metrics: dict[str, Any]) -> list[Section]:
    """A section for each attribute alone, then for their intersection."""
    return [_section(breakdown) for breakdown in [*metrics["attributes"], metrics]]


def _section(breakdown: dict[str, Any]) -> Section:
    groups = sorted(breakdown["groups"], key=_lowest_first)
    evidence: list[Evidence] = [_rates(groups, breakdown["positive"]), _gaps(breakdown)]
    if measured := [group for group in groups if group["positives"]]:
        evidence.insert(0, _chart(measured))
    if cells := breakdown["cells"]:
        rows = [(c["group"], c["label"], f"{c['rows']:,}", with_interval(c["tpr"])) for c in cells]
        header = ("Group", "Class", "Rows", "Recall (%)")
        evidence.append(Table("Each class within each group", header, rows, "", 2, detail=True))
    return Section(f"By {breakdown['attribute']}", evidence=evidence)


def _lowest_first(group: dict[str, Any]) -> tuple[bool, float | None]:
    return group["tpr"]["value"] is None, group["tpr"]["value"]


def _chart(groups: list[dict[str, Any]]) -> Chart:
    shown = groups[: charts.MOST_ROWS]
    frame = 100 * pd.DataFrame({group["group"]: group["tpr"] for group in shown}).T
    caption = "Lowest first, with exact 95% intervals. Further right is better."
    if len(shown) < len(groups):
        caption += f" These are {len(shown)} of {len(groups):,}, so some are low by luck alone."
    return Chart(
        "Recall (TPR) by group",
        caption,
        lambda: charts.dots({RATE_HEADINGS["tpr"]: {"": frame}}, zero=True),
    )


def _gaps(breakdown: dict[str, Any]) -> Table:
    rows = [
        (METRIC_NAMES[key], with_interval(breakdown[key]), number(breakdown[key].get("floor")))
        for key in ("tprd", "max_fnr", "fpr_gap")
        if key != "fpr_gap" or breakdown[key]["value"] is not None
    ]
    return Table("Gaps", ("Measure", "Points", "Noise floor"), rows)


def _rates(groups: list[dict[str, Any]], positive: str | None) -> Table:
    columns = {
        "Group": [group["group"] for group in groups],
        "Rows": [f"{group['rows']:,}" for group in groups],
    }
    if positive is not None:
        columns["True cases"] = [f"{group['positives']:,}" for group in groups]
    for rate in ("tpr", "fpr") if any(group["negatives"] for group in groups) else ("tpr",):
        columns[RATE_HEADINGS[rate]] = [with_interval(group[rate]) for group in groups]
    note = "" if positive is None else f"A true case is a row of the class {quoted(positive)}."
    return Table.ranking("Each group, worst first", columns, note)
