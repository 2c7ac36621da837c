"""What one set of predictions means for each group."""

from typing import Any

import pandas as pd

from holdfair.core.errors import counted, listing
from holdfair.report import charts
from holdfair.report.page import Chart, Section, Table
from holdfair.report.wording import number, with_interval

_MOST_CHARTED = 30


def rate_sections(metrics: dict[str, Any]) -> list[Section]:
    """A section for each attribute alone, then for their intersection."""
    accuracy = with_interval(metrics["accuracy"])
    overall = (
        f"The model gets {accuracy} percent of {counted(metrics['rows'], 'row')} right. "
        "Ranges in brackets are 95% intervals."
    )
    breakdowns = [*metrics["attributes"], metrics]
    return [Section("Accuracy", [overall]), *map(_section, breakdowns)]


def _section(breakdown: dict[str, Any]) -> Section:
    groups = sorted(
        breakdown["groups"], key=lambda g: (g["tpr"]["value"] is None, g["tpr"]["value"])
    )
    evidence: list[Table | Chart] = [_gaps(breakdown), _rates(groups, breakdown["positive"])]
    if charted := {g["group"]: g["tpr"] for g in groups[:_MOST_CHARTED] if g["positives"]}:
        frame = 100 * pd.DataFrame(charted).T
        which = f"The {_MOST_CHARTED} lowest" if len(groups) > _MOST_CHARTED else "Lowest first"
        evidence.insert(
            1,
            Chart(
                "TPR by group",
                f"{which}, with exact 95% intervals.",
                lambda: charts.dots({"TPR": frame}, "TPR (%)"),
            ),
        )
    if cells := breakdown["cells"]:
        rows = [(c["group"], c["label"], f"{c['rows']:,}", with_interval(c["tpr"])) for c in cells]
        header = ("Group", "Class", "Rows", "Recall (%)")
        evidence.append(Table("Each class within each group", header, rows, "", 2, detail=True))
    return Section(f"By {breakdown['attribute']}", _findings(breakdown), evidence)


def _findings(breakdown: dict[str, Any]) -> list[str]:
    gap, findings = breakdown["tprd"], []
    tpr = {group["group"]: number(group["tpr"]["value"]) for group in breakdown["groups"]}
    if gap["value"] == 0:
        findings.append("Every group has the same TPR on these rows.")
    elif gap["value"] is not None:
        if gap["low"] > 0:
            verdict = f"The gap is real: at least {number(gap['low'])} points."
        elif gap["p_value"] is not None and gap["p_value"] < 0.05:
            verdict = "The groups do differ, but they are too small to say by how much."
        else:
            verdict = (
                "Chance could explain that gap, but these rows cannot rule out one of "
                f"{number(gap['high'])} points."
            )
        findings.append(
            f"The model does worst for {gap['worst']!r}, with a TPR of {tpr[gap['worst']]}%, "
            f"against {tpr[gap['best']]}% for {gap['best']!r}. {verdict}"
        )
    if undefined := breakdown["undefined"]:
        findings.append(
            f"No TPR for {listing(undefined)}: no positive rows. TPRD and maxFNR leave them out."
        )
    return findings


def _gaps(breakdown: dict[str, Any]) -> Table:
    rows = [
        (name, with_interval(breakdown[key]), number(floor) if floor is not None else "")
        for key, name in (("tprd", "TPRD"), ("max_fnr", "maxFNR"), ("fpr_gap", "FPR gap"))
        for floor in [breakdown[key].get("floor")]
        if key != "fpr_gap" or breakdown[key]["value"] is not None
    ]
    return Table("Gaps", ("Measure", "Points", "Noise floor"), rows)


def _rates(groups: list[dict[str, Any]], positive: str | None) -> Table:
    columns = {
        "Group": [group["group"] for group in groups],
        "Rows": [f"{group['rows']:,}" for group in groups],
        "Positives": [f"{group['positives']:,}" for group in groups],
        **{
            f"{r.upper()} (%)": [with_interval(g[r]) for g in groups] for r in ("tpr", "fnr", "fpr")
        },
    }
    if positive is None:
        del columns["Positives"]
    if not any(group["negatives"] for group in groups):
        del columns["FPR (%)"]
    note = "" if positive is None else f"The positive class is {positive!r}."
    return Table(
        "Each group, worst first", list(columns), list(zip(*columns.values(), strict=True)), note
    )
