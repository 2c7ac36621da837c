"""A run's threshold, and what a threshold for each group costs."""

from typing import Any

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
from holdfair.report.page import Section, Table

Figures = dict[str, Any]

_AIMS = {
    "threshold": "It was stated.",
    "flag_rate": "It was chosen to flag {:.1%} of the rows.",
    "recall": "It was chosen to find {:.1%} of the true cases.",
    "cost_ratio": "It was chosen for the lowest cost, where a miss costs {:g} false positives.",
}
_PARITIES = {"tpr": "the same recall", "fpr": "the same false positive rate"}
_HOW = (
    "No test row had a part in that. The choice rests on the training rows' scores, calibrated by "
    "their labels and the holdout's, so the rates on other rows differ a little."
)


def decision_sections(metrics: Figures) -> list[Section]:
    if not (decision := metrics.get("decision")):
        return []
    rule, positive = decision["rule"], decision["positive"]
    name = quoted(metrics["class_names"].get(positive, positive))
    aims = [text.format(rule[key]) for key, text in _AIMS.items() if rule[key]]
    if decision["recall_without_aim"] is not None:
        aims.append("That gives the two classes equal weight, however rare one is.")
    if not decision["by_group"]:
        told = f"A row is flagged as {name} if its probability reaches {decision['threshold']:.3g}."
        how = [] if rule["threshold"] else [_HOW]
        return [Section("The threshold", [" ".join([told, *aims, *how])])]
    parity = _PARITIES.get(rule["equalise"]) or f"a recall of at least {rule['min_recall']:.0%}"
    findings = [
        f"A row is flagged as {name} if its probability reaches its group's threshold, so the "
        f"decision reads {named('', decision['attributes'])}. The thresholds were chosen to give "
        f"each group {parity}. {_HOW}",
        f"Against one threshold of {decision['threshold']:.3g} for everyone, "
        f"that changes the accuracy by {signed(Estimate(**decision['accuracy_change']))} points.",
    ]
    shared = decision["with_shared_threshold"]
    tables = [_cost(shared, metrics), _by_group(shared, metrics, decision["by_group"])]
    return [Section("A threshold for each group, and its cost", findings, tables)]


def _cost(*sides: Figures) -> Table:
    overall = {**RATE_HEADINGS, "flagged": "Flagged (%)"}
    rows = [
        ["Accuracy (%)", *(with_interval(side["accuracy"]) for side in sides)],
        *(
            [name, *(with_interval(side["overall"][key]) for side in sides)]
            for key, name in overall.items()
        ),
        *(
            [METRIC_NAMES[key], *(with_interval(side[key]) for side in sides)]
            for key in ("tprd", "fpr_gap")
        ),
    ]
    return Table("Overall", ["Measure", "One threshold", "One for each group"], rows)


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
