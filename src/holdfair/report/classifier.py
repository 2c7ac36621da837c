"""What one set of predictions means for each group, and what its thresholds cost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
from holdfair.report.page import Chart, Evidence, Page, Section, Table, release

Figures = dict[str, Any]
_AIMS = {
    "threshold": "It was stated.",
    "flag_rate": "Its aim was to flag {:.1%} of the rows.",
    "recall": "Its aim was to find {:.1%} of the true cases.",
    "cost_ratio": "It was chosen for the lowest cost, where a miss costs {:g} false positives.",
}
_PARITIES = {"tpr": "the same recall", "fpr": "the same false positive rate"}
_HOW = (
    "No test row had a part in that. The choice rests on the training rows' scores, calibrated by "
    "their labels and any holdout's, so the rates on other rows differ a little."
)


def score_evidence(
    groups: list[Figures], curves: list[Figures], metrics: Figures
) -> Iterator[Evidence]:
    """Tables and charts of precision, AUC and calibration. Each table starts with all the rows."""
    rows = [metrics["overall"] | {"group": "(all rows)"}, *groups]
    columns = {
        "Group": [row["group"] for row in rows],
        "Flagged (%)": [with_interval(row["flagged"]) for row in rows],
        "Precision (%)": [with_interval(row["precision"]) for row in rows],
    }
    if "auc" in metrics:
        columns["AUC"] = [with_interval(row["auc"], 1, 2) for row in rows]
    yield Table.ranking("Who is flagged, and how rightly", columns)
    which = "" if len(curves) == len(groups) else f" These are the {len(curves)} largest groups."
    if curves:
        yield _across_thresholds(curves, _in_use(curves, metrics), which)
    if metrics["overall"].get("expected") is not None:
        yield from [_calibration_chart(curves, which)] if curves else []
        yield replace(_calibration_table(rows), detail=len(groups) > charts.MOST_ROWS)


def _in_use(curves: list[Figures], metrics: Figures) -> dict[str, float]:
    """Each group's threshold, where it has just one."""
    own = metrics.get("decision", {}).get("by_group")
    marks = {c["group"]: own.get(c["group"]) if own else metrics["threshold"] for c in curves}
    return {group: mark for group, mark in marks.items() if mark is not None}


def _across_thresholds(curves: list[Figures], marks: dict[str, float], which: str) -> Chart:
    panels = {
        heading: {c["group"]: 100 * pd.Series(c[rate], c["thresholds"], float) for c in curves}
        for rate, heading in RATE_HEADINGS.items()
    }
    caption = (
        "A lower threshold flags more rows, so it finds more true cases and more false positives."
    )
    caption += " The marks show the threshold in use." if marks else ""
    return Chart(
        "Each group's rates across thresholds",
        caption + which,
        lambda: charts.marked_lines(panels, "Threshold", marks),
    )


def _calibration_chart(curves: list[Figures], which: str) -> Chart:
    series = {
        c["group"]: 100 * pd.DataFrame(c["observed"], dtype=float).assign(x=c["expected"])
        for c in curves
    }
    caption = (
        "Each point is a set of rows with like scores. On the diagonal, the scores are true "
        "probabilities. Above it, they understate the group's risk."
    )
    axes = "Expected: the mean score (%)", "Observed true cases (%)"
    return Chart("Calibration", caption + which, lambda: charts.against_diagonal(series, *axes))


def _calibration_table(rows: list[Figures]) -> Table:
    columns = {
        "Group": [row["group"] for row in rows],
        "Expected (%)": [number(row["expected"]) for row in rows],
        "Observed (%)": [with_interval(row["observed"]) for row in rows],
        "Observed / expected": [with_interval(row["calibration"], 1, 2) for row in rows],
        "Brier score": [with_interval(row["brier"], 1, 3) for row in rows],
    }
    return Table.ranking("True cases, as the scores expect them and as observed", columns)


def metrics_page(title: str, metrics: Figures, command: str) -> Page:
    verdict = Verdict.from_dict(metrics["verdict"])
    return Page(
        f"{title}, group by group", classifier_sections(metrics), verdict, [command], release()
    )


def classifier_sections(metrics: Figures) -> list[Section]:
    """A section for each attribute alone. Their intersection follows, folded away."""
    if not metrics["measured_on"]:
        return []
    *alone, together = (
        Section(f"By {each['attribute']}", evidence=list(_evidence(each, metrics)))
        for each in [*metrics["attributes"], metrics]
    )
    sections = [*alone, together.folded() if alone else together]
    if recalls := metrics.get("class_recalls"):
        names = sorted(recalls, key=lambda name: recalls[name]["value"])
        columns = {
            "Class": [metrics["class_names"].get(name, name) for name in names],
            "Recall (%)": [with_interval(recalls[name]) for name in names],
        }
        sections.append(Section("By class", evidence=[Table.ranking("Least found first", columns)]))
    return sections


def _evidence(breakdown: Figures, metrics: Figures) -> Iterator[Evidence]:
    groups = sorted(breakdown["groups"], key=partial(_lowest_first, {*breakdown["too_small"]}))
    names = metrics["class_names"]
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


def decision_sections(metrics: Figures) -> list[Section]:
    if not (decision := metrics.get("decision")):
        return []
    rule, positive = decision["rule"], decision["positive"]
    name = quoted(metrics["class_names"].get(positive, positive))
    aims = [text.format(rule[key]) for key, text in _AIMS.items() if rule[key]]
    if decision["recall_without_aim"] is not None:
        aims.append("That gives the two classes equal weight, however rare one is.")
    if (rule["flag_rate"] or rule["recall"]) and metrics["measured_on"]:
        flagged, found = (number(metrics["overall"][key]["value"]) for key in ("flagged", "tpr"))
        aims.append(
            f"As measured, it flags {flagged}% of the rows, and finds {found}% of the true cases."
        )
    if not (decision["by_group"] and "with_shared_threshold" in decision):
        which = "its group's threshold" if decision["by_group"] else f"{decision['threshold']:.3g}"
        told = f"A row is flagged as {name} if its probability reaches {which}."
        how, usual = [] if rule["threshold"] else [_HOW], decision.get("with_likeliest_class")
        both = [_cost(usual, metrics, ("The likelier class", "This threshold"))] if usual else []
        return [Section("The threshold", [" ".join([told, *aims, *how])], both)]
    parity = _PARITIES.get(rule["equalise"]) or f"a recall of at least {rule['min_recall']:.0%}"
    findings = [
        f"A row is flagged as {name} if its probability reaches its group's threshold, so the "
        f"decision reads {named('', decision['attributes'])}. The thresholds were chosen to give "
        f"each group {parity}. {_HOW}",
        f"Against one threshold of {decision['threshold']:.3g} for everyone, "
        f"that changes the accuracy by {signed(Estimate(**decision['accuracy_change']))} points.",
    ]
    shared = decision["with_shared_threshold"]
    tables = [
        _cost(shared, metrics, ("One threshold", "One for each group")),
        _by_group(shared, metrics, decision["by_group"]),
    ]
    return [Section("A threshold for each group, and its cost", findings, tables)]


def _cost(before: Figures, after: Figures, names: tuple[str, str]) -> Table:
    overall = {**RATE_HEADINGS, "flagged": "Flagged (%)"}
    figures = [("Accuracy (%)", before["accuracy"], after["accuracy"])]
    figures += [(overall[key], before["overall"][key], after["overall"][key]) for key in overall]
    figures += [(METRIC_NAMES[key], before[key], after[key]) for key in ("tprd", "fpr_gap")]
    rows = [[name, with_interval(was), with_interval(now)] for name, was, now in figures]
    return Table("Overall", ["Measure", *names], rows)


def _by_group(shared: Figures, own: Figures, thresholds: dict[str, float]) -> Table:
    pairs = sorted(
        zip(shared["groups"], own["groups"], strict=True), key=lambda pair: -pair[0]["rows"]
    )
    columns = {
        "Group": [was["group"] for was, _ in pairs],
        "Threshold": [number(thresholds.get(was["group"]), 1, 3) for was, _ in pairs],
    }
    for rate, heading in RATE_HEADINGS.items():
        columns[heading] = [
            " → ".join(number(side[rate]["value"]) for side in pair) for pair in pairs
        ]
    return Table.ranking("Each group, from one threshold to its own", columns)
