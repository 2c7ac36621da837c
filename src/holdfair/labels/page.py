"""Whose labels are wrong, as `holdfair labels` tells it."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.labels.rates import bias_told
from holdfair.metrics.wording import (
    SMALL,
    leading,
    likely,
    named,
    number,
    quoted,
    shortened,
    with_interval,
)
from holdfair.report.page import Page, Section, Table

_RATES = {
    "wrong": ("Wrong (%)", "labels are wrong"),
    "missed_positives": ("Missed positives (%)", "true positives are labelled negative"),
    "false_positives": ("False positives (%)", "true negatives are labelled positive"),
}
_SUSPECTS, _MOST_CLASSES_BY_GROUP = 10, 4
_INTERVALS = "Ranges are 95% intervals."


def labels_page(check: Mapping[str, Any]) -> Page:
    sections, sources = [], check["sources"]
    if len(sources) > 1 or sources[0]["by_confidence"]:
        sections.append(Section("Each source", list(_of_sources(sources)), [_sources(sources)]))
    sections.append(Section("Each group's labels", check["notes"], [_rates(check)]))
    if any(share["low"] is not None for share in check["shares"].values()):
        sections.append(Section("The true classes", evidence=[_shares(check)]))
    if suspects := [row for row in check["suspects"][:_SUSPECTS] if row["probability_wrong"]]:
        sections.append(Section("Rows to check", evidence=[_suspects(suspects)]))
    if check["accepted"]:
        sections.append(_accepted(check["accepted"]))
    return Page("Wrong labels", sections, _verdict(check))


def shown_wrong(groups: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The groups that are shown to have wrong labels, those with the most first."""
    shown = [group for group in groups if group["wrong"]["low"]]
    return sorted(shown, key=lambda group: -group["wrong"]["low"] * group["rows"])


def _verdict(check: Mapping[str, Any]) -> Verdict:
    groups = {group["group"]: group for group in check["groups"]}
    shown = shown_wrong(check["groups"])
    thin = [group for group in groups.values() if group["rows_needed"]]
    actions = ["Train a model on corrected labels.\n`holdfair fit`"] if shown else []
    actions += leading([_too_thin(group) for group in thin])
    if thin:
        actions.append("Let the plan choose the rows to check.\n`holdfair plan --recheck`")
    affected = [
        _biased(groups[b["group"]], groups[b["against"]], b["rate"]) for b in check["biases"]
    ]
    biased = list(dict.fromkeys(bias["group"] for bias in check["biases"]))
    affected += [_wrong(group) for group in shown if group["group"] not in biased]
    if alone := check["attribute_biases"]:
        biased = list(dict.fromkeys(bias["group"] for bias in alone))
        affected = [*map(bias_told, alone), *affected]
    tone, highest = Tone.PROBLEM, max(group["wrong"]["high"] for group in groups.values())
    failing = [each for each in check["sources"] if each["fails"] and len(check["sources"]) > 1]
    failing.sort(
        key=lambda each: each["by_group"][each["fails"]]["high"] - each["accuracy"]["value"]
    )
    affected = [*map(_fails, failing[:2]), *affected]
    if failing:
        headline = f"The source {quoted(failing[0]['source'])} fails {quoted(failing[0]['fails'])}."
    elif not any(group["holdout_rows"] for group in groups.values()):
        tone = Tone.UNCLEAR
        headline = "The sources are combined, and nothing vouches for the result."
    elif biased:
        headline = f"The labels of {named('', biased)} are biased."
    elif shown:
        headline = f"Some labels of {named('', [group['group'] for group in shown])} are wrong."
    elif thin:
        tone, headline = Tone.UNCLEAR, "The holdout is too thin to tell whose labels are wrong."
    else:
        tone = Tone.CLEAR if highest < SMALL else Tone.UNCLEAR
        headline = f"No group is shown to have wrong labels, though up to {highest:.0%} may be."
    if check["assumption"]:  # a range under an assumption says nothing of how likely its ends are
        affected = [re.sub(r"\(likely (\S+) to ", r"(between \1 and ", line) for line in affected]
    reasons = [check["assumption"]] if check["assumption"] else []
    return Verdict(tone, headline, reasons, leading(affected), actions)


def _biased(group: Mapping[str, Any], other: Mapping[str, Any], rate: str) -> str:
    share, (what, verb) = group[rate], _RATES[rate][1].split(" are ")
    return (
        f"In {quoted(group['group'])}, {likely(share, f'the {what}')} are {verb}. "
        f"In {quoted(other['group'])}, it is about {number(other[rate]['value'], digits=0)}%."
    )


def _wrong(group: Mapping[str, Any]) -> str:
    mistake = group["commonest_mistake"]
    return (
        f"In {quoted(group['group'])}, {likely(group['wrong'], 'the labels')} are wrong. "
        f"Most often, {quoted(mistake['label'])} should be {quoted(mistake['suggested'])}."
    )


def _too_thin(group: Mapping[str, Any]) -> str:
    return (
        f"The holdout is too thin to pin down {quoted(group['group'])}. "
        f"Check about {group['rows_needed']:,} more of its training rows."
    )


def _rates(check: Mapping[str, Any]) -> Table:
    groups = sorted(check["groups"], key=lambda group: -(group["wrong"]["value"] or 0))
    columns = {
        "Group": [group["group"] for group in groups],
        "Rows": [f"{group['rows']:,}" for group in groups],
        "Holdout": [f"{group['holdout_rows']:,}" for group in groups],
    }
    for rate, (heading, _) in _RATES.items():
        if rate in groups[0]:
            columns[heading] = [with_interval(group[rate]) for group in groups]
    return Table.ranking("Most wrong first", columns, check["assumption"] or _INTERVALS)


def _suspects(rows: list[dict[str, Any]]) -> Table:
    *names, _ = rows[0]
    cells = [
        (*(str(row[name]) for name in names), number(row["probability_wrong"])) for row in rows
    ]
    title, note = f"The {counted(len(rows), 'most doubtful label')}", "Rows count from 0."
    return Table(title, [*names, "Probability wrong (%)"], cells, note, text_columns=len(names))


def _shares(check: Mapping[str, Any]) -> Table:
    """The table of true class shares: by group, or only overall if there are many classes."""
    if len(check["shares"]) > _MOST_CLASSES_BY_GROUP:
        shares = sorted(check["shares"].items(), key=lambda pair: -pair[1]["value"])
        columns = {
            "Class": [name for name, _ in shares],
            "Share (%)": [with_interval(each) for _, each in shares],
        }
        return Table.ranking("Each class's true share", columns)
    groups = [{"group": "(all rows)", "shares": check["shares"]}, *check["groups"]]
    columns = {"Group": [group["group"] for group in groups]}
    for name in check["shares"]:
        columns[f"{shortened(name, 20)} (%)"] = [with_interval(g["shares"][name]) for g in groups]
    return Table.ranking("Each class's true share", columns, _INTERVALS)


def _fails(source: Mapping[str, Any]) -> str:
    own = likely(source["by_group"][source["fails"]], f"the rows of {quoted(source['fails'])}")
    return (
        f"{quoted(source['source'])} gets {own} right, against "
        f"{number(source['accuracy']['value'])}% of all."
    )


def _of_sources(sources: list[dict[str, Any]]) -> Iterator[str]:
    copies = [(quoted(s["source"]), quoted(s["repeats"])) for s in sources if s["repeats"]]
    yield from leading([f"{a} repeats {b}, so they count as one." for a, b in copies], 3)
    if idle := [each["source"] for each in sources if each["adds_nothing"]]:
        yield f"These are constant or no better than chance, and have no vote: {named('', idle)}."
    for source in [each for each in sources if len(each["by_confidence"]) > 1][:3]:
        least, *_, most = source["by_confidence"]
        is_telling = most["value"] > least["high"] and most["low"] > least["value"]
        means = "means something" if is_telling else "is not shown to mean anything"
        yield (
            f"The confidence of {quoted(source['source'])} {means}: it is right about "
            f"{likely(most, 'its surest labels')}, and {likely(least, 'its least sure')}."
        )


def _sources(sources: list[dict[str, Any]]) -> Table:
    def lowest(parts: Mapping[str, Any]) -> str:
        if not (known := [name for name in parts if parts[name]["value"] is not None]):
            return ""
        worst = min(known, key=lambda name: parts[name]["high"])
        return f"{shortened(worst, 16)}: {with_interval(parts[worst], digits=0)}"

    ranked = sorted(
        sources, key=lambda s: (-round(s["coverage"], 1), -(s["accuracy"]["value"] or 0))
    )
    mistakes = (each["commonest_mistake"] for each in ranked)
    columns = {
        "Source": [each["source"] for each in ranked],
        "Commonest mistake": [f"{m['label']} for {m['suggested']}" if m else "" for m in mistakes],
        "Coverage (%)": [number(each["coverage"]) for each in ranked],
        "Accuracy (%)": [with_interval(each["accuracy"], digits=0) for each in ranked],
        "Worst class (%)": [lowest(each["by_class"]) for each in ranked],
        "Worst group (%)": [lowest(each["by_group"]) for each in ranked],
    }
    shown = {k: cells for k, cells in columns.items() if any(cells) or k == "Commonest mistake"}
    return Table.ranking("Widest coverage first", shown, _INTERVALS, text_columns=2)


def _accepted(account: Mapping[str, Any]) -> Section:
    groups = sorted(account["groups"], key=lambda group: -group["to_check"])
    columns = {
        "Group": [group["group"] for group in groups],
        "Accepted": [f"{group['accepted']:,}" for group in groups],
        "Need a person": [f"{group['to_check']:,}" for group in groups],
    }
    finding = (
        f"In each group, at most {account['max_error']:.0%} of the accepted rows' suggested "
        "labels are likely to be wrong. A group with few checks has few rows accepted. To accept "
        "more, check more rows, or leave out --group, so that the bound is for the whole table."
    )
    return Section("Rows that need no check", [finding], [Table.ranking("Unchecked rows", columns)])
