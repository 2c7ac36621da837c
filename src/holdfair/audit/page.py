"""Whom a holdout leaves out, and what to label next."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from holdfair.audit.result import total_of
from holdfair.core.objects import TEXT
from holdfair.core.verdict import Verdict
from holdfair.io.pixels import contact_sheet
from holdfair.metrics.wording import number, with_interval
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Gallery, Page, Section, Table, release

_MOST_COLUMNS = 12
_STATUSES = {"absent": "▲\u00a0absent", "at_risk": "▲\u00a0at\u00a0risk", "ok": "ok"}
_TARGETS = {
    "auto": "The target is the training rows' shares, moved toward equal shares as far as the "
    "holdout favours the small groups. To state another, set --target.",
    "equal": "The target is equal shares.",
    "train": "The target is the training rows' shares.",
    "given": "The target is the shares that were given.",
}


def audit_page(
    audit: Mapping[str, Any], train: pd.DataFrame | NDArray[np.uint8] | None, command: str
) -> Page:
    verdict = Verdict.from_dict(audit["verdict"])
    return Page("Holdout audit", audit_sections(audit, train), verdict, [command], release())


def audit_sections(
    audit: Mapping[str, Any], train: pd.DataFrame | NDArray[np.uint8] | None = None
) -> list[Section]:
    """`train` is the training table or its pixels, from which regions show their examples."""
    rows = total_of(audit, "holdout_rows")
    sections = [_coverage(each, audit) for each in [*audit["attributes"], audit] if each["groups"]]
    if audit["attributes"]:
        sections[-1] = sections[-1].folded()  # their intersections
    if audit["classes"]:
        table = _counts("Each class", audit["classes"], rows, {"Class": "label"})
        sections.append(Section("By class", evidence=[table]))
    if audit["overlaps"]:
        overlaps = [_overlaps(audit["overlaps"])]
        sections.append(Section("Rows in two places", _checked_again(audit), overlaps))
    if audit["regions"] is not None:
        sections.append(_regions(audit["regions"], train))
    return sections


def plan_section(plan: Mapping[str, Any]) -> Section:
    groups = plan["groups"]
    after = [group["holdout_rows"] + group["add"] for group in groups]
    total = sum(after) or 1
    columns = {
        "Group": [group["group"] for group in groups],
        "In the holdout": [f"{group['holdout_rows']:,}" for group in groups],
        "To label": [f"{group['add']:,}" for group in groups],
        "Then (%)": [number(rows / total) for rows in after],
        "Target (%)": [number(group["target_share"]) for group in groups],
    }
    return Section("Rows to label", plan["notes"], [Table.ranking("Neediest first", columns)])


def _coverage(level: Mapping[str, Any], audit: Mapping[str, Any]) -> Section:
    rows = total_of(audit, "holdout_rows")
    note = _TARGETS[audit["target"]] if level is (audit["attributes"] or [audit])[0] else ""
    table = _counts("Each group, worst first", level["groups"], rows, {"Group": "group"}, note)
    evidence: list[Evidence] = [_shares(level["groups"], rows), table]
    if cells := level["cells"]:
        names = {"Group": "group", "Class": "label"}
        within = _counts("Each class within each group", cells, rows, names)
        evidence.append(replace(within, detail=True))
    forecast = [audit["forecast_note"]] if level is audit and audit["forecast_note"] else []
    return Section(f"By {level['attribute']}", forecast, evidence)


def _status(count: Mapping[str, Any], rows: int) -> str:
    is_due = count["status"] != "absent" or count["target_share"] * rows >= 1
    return _STATUSES[count["status"]] if is_due else "none\u00a0due"


def _neediest_first(counts: Sequence[Any], rows: int) -> list[Any]:
    def need(count: Mapping[str, Any]) -> tuple[bool, float]:
        return "▲" not in _status(count, rows), count["holdout_rows"] - count["target_share"] * rows

    return sorted(counts, key=need)


def _shares(groups: Sequence[Any], rows: int) -> Chart:
    shown = _neediest_first(groups, rows)[: charts.MOST_ROWS]
    series = {
        "holdout": charts.points({g["group"]: 100 * g["holdout_rows"] / rows for g in shown}),
        "target": charts.points({g["group"]: 100 * g["target_share"] for g in shown}),
    }
    which = "" if len(shown) == len(groups) else f" The worst {len(shown)} of {len(groups):,}."
    return Chart(
        "Each group's share of the holdout, and its target",
        f"A group is short where its circle lies well to the left of its square.{which}",
        lambda: charts.dots({"Share (%)": series}, zero=True),
    )


def _counts(
    title: str, counts: Sequence[Any], rows: int, names: Mapping[str, str], note: str = ""
) -> Table:
    counts = _neediest_first(counts, rows)
    columns = {
        **{heading: [count[key] for count in counts] for heading, key in names.items()},
        "Status": [_status(count, rows) for count in counts],
        "Training rows": [f"{count['train_rows']:,}" for count in counts],
        "Holdout rows": [f"{count['holdout_rows']:,}" for count in counts],
        "Holdout (%)": [number(count["holdout_rows"] / rows) for count in counts],
        "Target (%)": [number(count["target_share"]) for count in counts],
    }
    if any(count["forecast"] for count in counts):
        changes = [with_interval(c["forecast"]) if c["forecast"] else number(None) for c in counts]
        columns["Forecast change in recall (points)"] = changes
    return Table.ranking(title, columns, note, len(names) + 1)


def _checked_again(audit: Mapping[str, Any]) -> list[str]:
    if not (rows := audit.get("checked_again")):
        return []
    return [
        f"By their ids, {rows:,} of the holdout's rows are training rows that were checked again, "
        f"which is no leak. The second label differs in {audit['disagreeing']:,}. "
        "`holdfair labels` says whose labels are wrong."
    ]


def _overlaps(overlaps: Sequence[Mapping[str, Any]]) -> Table:
    rows = [
        (
            overlap["split"],
            "itself" if overlap["other"] == overlap["split"] else overlap["other"],
            overlap["matched_by"],
            f"{overlap['rows']:,}",
            number(overlap["by_chance"], scale=1),
        )
        for overlap in overlaps
    ]
    header = ("Split", "Also in", "Matched by", "Rows", "Expected by chance")
    note = "Chance is judged by how often the other split, or training, repeats its own rows."
    return Table("Shared and repeated rows", header, rows, note, text_columns=3)


def _regions(regions: Sequence[Any], train: pd.DataFrame | NDArray[np.uint8] | None) -> Section:
    title = "Regions that the holdout does not cover"
    if not regions:
        return Section(title, ["No region has fewer holdout rows than chance explains."])
    rows = [
        (
            str(place),
            region["label"] or "",
            ", ".join(map(str, region["examples"][:4])),
            f"{region['train_rows']:,}",
            f"{region['holdout_rows']:,}",
            number(region["expected_rows"], scale=1),
        )
        for place, region in enumerate(regions, 1)
    ]
    header = ("Region", "Class", "Example rows", "Training", "Holdout", "Expected")
    evidence: list[Evidence] = [Table("Barest first", header, rows, "Rows count from 0.", 3)]
    examples = {
        f"Region {place} {label}".strip(): region["examples"]
        for (place, label, *_), region in zip(rows, regions, strict=True)
    }
    if isinstance(train, pd.DataFrame):
        for name, ids in examples.items():
            shown = train.iloc[ids, :_MOST_COLUMNS].astype(TEXT).fillna("")
            body = shown.to_numpy().tolist()
            evidence.append(Table(name, list(shown), body, "", _MOST_COLUMNS, detail=True))
    elif train is not None:
        gallery = Gallery(
            "Examples",
            "The training images nearest the centre of each region.",
            lambda: {name: contact_sheet(train[ids], across=3) for name, ids in examples.items()},
        )
        evidence.append(gallery)
    return Section(title, evidence=evidence)
