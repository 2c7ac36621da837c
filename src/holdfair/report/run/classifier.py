"""What one set of predictions means for each group."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import pandas as pd

from holdfair.core.verdict import Verdict
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.wording import (
    METRIC_NAMES,
    RATE_HEADINGS,
    named,
    number,
    quoted,
    signed,
    with_interval,
)
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Page, Section, Table
from holdfair.report.provenance import release
from holdfair.report.run.scores import score_evidence

Figures = dict[str, Any]


def metrics_page(title: str, metrics: Figures, command: str) -> Page:
    verdict = Verdict.from_dict(metrics["verdict"])
    return Page(
        f"{title}, group by group", classifier_sections(metrics), verdict, [command], release()
    )


def classifier_sections(metrics: Figures) -> list[Section]:
    """A section for each attribute alone. Their intersection follows, folded away."""
    *alone, together = (
        Section(f"By {each['attribute']}", evidence=list(_evidence(each, metrics)))
        for each in [*metrics["attributes"], metrics]
    )
    return [*alone, together.folded() if alone else together]


def _evidence(breakdown: Figures, metrics: Figures) -> Iterator[Evidence]:
    groups, names = (
        sorted(breakdown["groups"], key=partial(_lowest_first, {*breakdown["too_small"]})),
        metrics["class_names"],
    )
    positive = breakdown["positive"] and names.get(breakdown["positive"], breakdown["positive"])
    if measured := [group for group in groups if group["positives"]]:
        yield _chart(measured, ["tpr", "fpr"] if positive else ["tpr"])
    yield _rates(groups, positive)
    if breakdown["differences"]:
        yield _differences(breakdown)
    yield _gaps(breakdown)
    if positive:
        yield from score_evidence(groups, breakdown["curves"], metrics)
    if cells := breakdown["cells"]:
        rows = [
            (
                c["group"],
                names.get(c["label"], c["label"]),
                f"{c['rows']:,}",
                with_interval(c["tpr"]),
            )
            for c in cells
        ]
        header = ("Group", "Class", "Rows", "Recall (%)")
        yield Table("Each class within each group", header, rows, "", 2, detail=True)


def _lowest_first(small: set[str], group: Figures) -> tuple[bool, bool, float | None]:
    return group["group"] in small, group["tpr"]["value"] is None, group["tpr"]["value"]


def _chart(groups: list[Figures], rates: Sequence[str]) -> Chart:
    shown = groups[: charts.MOST_ROWS]
    panels = {
        RATE_HEADINGS[rate]: {
            "": 100 * pd.DataFrame({g["group"]: g[rate] for g in shown}, dtype=float).T
        }
        for rate in rates
    }
    caption = "Lowest recall first, with 95% intervals. A higher recall is better"
    caption += ", and so are fewer false positives." if "fpr" in rates else "."
    if len(shown) < len(groups):
        caption += f" These are {len(shown)} of {len(groups):,}, so some are low by luck alone."
    title = "Recall and false positives by group" if "fpr" in rates else "Recall (TPR) by group"
    return Chart(title, caption, lambda: charts.dots(panels, zero=True))


def _gaps(breakdown: Figures) -> Table:
    gaps, note = breakdown["headline_gaps"], ""
    if gaps["tprd"]["value"] is None:
        gaps = breakdown
    elif small := breakdown["too_small"]:
        note = f"These leave out {named('', small)}, for having too few rows."
    rows = [
        (METRIC_NAMES[key], with_interval(gaps[key]), number(gaps[key].get("floor")))
        for key in ("tprd", "max_fnr", "fpr_gap")
        if key != "fpr_gap" or gaps[key]["value"] is not None
    ]
    return Table("Gaps", ("Measure", "Points", "Noise floor"), rows, note)


def _differences(breakdown: Figures) -> Table:
    rates = ["tpr", "fpr"] if breakdown["positive"] else ["tpr"]
    rows = [
        (each["group"], *(signed(Estimate(**each[rate])) for rate in rates))
        for each in breakdown["differences"]
    ]
    header = ["Group", *(RATE_HEADINGS[rate].replace("%", "points") for rate in rates)]
    return Table(
        f"Differences from {quoted(breakdown['compared_with'])}", header, rows, ranked=True
    )


def _rates(groups: list[Figures], positive: str | None) -> Table:
    columns = {
        "Group": [group["group"] for group in groups],
        "Rows": [f"{group['rows']:,}" for group in groups],
    }
    if positive is not None:
        columns["True cases"] = [f"{group['positives']:,}" for group in groups]
    for rate in ("tpr", "fpr") if any(group["negatives"] for group in groups) else ("tpr",):
        columns[RATE_HEADINGS[rate]] = [with_interval(group[rate]) for group in groups]
    note = "" if positive is None else f"A true case is a row of the class {quoted(positive)}."
    return Table.ranking("Each group, lowest recall first", columns, note)
