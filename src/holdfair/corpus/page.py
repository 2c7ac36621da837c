"""What a selection kept of each group, as `holdfair select` tells it."""

from collections.abc import Mapping, Sequence
from typing import Any

from holdfair.core.errors import counted
from holdfair.core.verdict import Verdict
from holdfair.corpus.result import DROPS
from holdfair.metrics.wording import number, shortened
from holdfair.report import charts
from holdfair.report.page import Chart, Evidence, Page, Section, Table

_DOUBTS = {reason: words.capitalize() for reason, (words, _) in DROPS.items()}
_GLIMPSE = 36  # characters

Entry = Mapping[str, Any]


def selection_page(selection: Entry, command: str | None = None) -> Page:
    settings, empty = selection["settings"], selection["empty_rows"]
    groups = sorted(selection["groups"], key=_neediest_first)
    notes = [f"{counted(empty, 'row')} without text cannot be kept."] if empty else []
    if not settings["group"]:
        notes.append(
            "No --group was given, so rows are grouped by their layout and their spelling."
        )
    if selection["examples"]:
        notes.append(
            "This report quotes rows of the corpus, with any personal details that they hold. "
            "To leave them out, add --no-examples."
        )
    evidence: list[Evidence] = [_chart(groups, settings["unit"]), _shares(selection, groups)]
    sections = [Section("What each group keeps", [*notes, *selection["notes"]], evidence)]
    if any(counts["rows"] for counts in selection["doubted"].values()):
        sections.append(Section("What looks like junk", evidence=_doubted(selection)))
    if selection["examples"]:
        sections.append(Section("Examples", evidence=_examples(selection["examples"], groups)))
    verdict = Verdict.from_dict(selection["verdict"])
    return Page("Selected text", sections, verdict, [command] if command else [])


def _neediest_first(group: Entry) -> tuple[float, float]:
    met = group["kept_share"] / group["target_share"] if group["target_share"] else float("inf")
    return round(met, 1), -group["rows"]


def _chart(groups: Sequence[Entry], unit: str) -> Chart:
    series = {
        name: charts.points({g["group"]: 100 * g[key] for g in groups[: charts.MOST_ROWS]})
        for name, key in (("kept", "kept_share"), ("target", "target_share"))
    }
    which = f" These are the {charts.MOST_ROWS} neediest." if len(groups) > charts.MOST_ROWS else ""
    return Chart(
        f"Each group's share of the kept {unit}, and its target",
        f"A group is starved where its circle lies well to the left of its square.{which}",
        lambda: charts.dots({"Share (%)": series}, zero=True),
    )


def _shares(selection: Entry, groups: Sequence[Entry]) -> Table:
    names = {"Group": [group["group"] for group in groups]}
    if selection["examples"] and not selection["settings"]["group"]:
        sound = {e["group"]: e["text"] for e in reversed(selection["examples"]) if not e["doubt"]}
        names["Example"] = [sound.get(name, "")[:_GLIMPSE] for name in names["Group"]]
    counts = {"Rows": "rows", "Sound": "sound_rows", "Holdout": "holdout_rows", "Kept": "kept_rows"}
    columns = names | {name: [f"{g[key]:,}" for g in groups] for name, key in counts.items()}
    columns["Share (%)"] = [number(group["kept_share"]) for group in groups]
    columns["Target (%)"] = [number(group["target_share"]) for group in groups]
    note = (
        "A sound row shows no sign of junk, and is no copy. "
        f"Shares are of the kept {selection['settings']['unit']}."
    )
    return Table.ranking("Furthest below its target first", columns, note, len(names))


def _doubted(selection: Entry) -> list[Evidence]:
    found = {name: counts for name, counts in selection["doubted"].items() if counts["rows"]}
    rows = [(_DOUBTS[name], f"{c['rows']:,}", f"{c['kept_rows']:,}") for name, c in found.items()]
    shown = [
        (_DOUBTS[name], shortened(example["text"], 64), f"{example['row']:,}")
        for name in found
        for example in [e for e in selection["examples"] if e["doubt"] == name][:2]
    ]
    tables: list[Evidence] = [
        Table("Doubted rows, by the first sign that they show", ["Sign", "Rows", "Kept"], rows),
        Table("Some of them", ["Sign", "Text", "Row"], shown, "Rows count from 0.", 2),
    ]
    return tables if shown else tables[:1]


def _examples(examples: Sequence[Entry], groups: Sequence[Entry]) -> list[Evidence]:
    places = {group["group"]: place for place, group in enumerate(groups)}
    ordered = sorted(examples, key=lambda example: places[example["group"]])
    return [
        Table(title, ["Group", "Text", "Row"], rows, text_columns=2, detail=True)
        for title, kept in (("Kept, by group", True), ("Dropped, by group", False))
        if (
            rows := [(e["group"], e["text"], f"{e['row']:,}") for e in ordered if e["kept"] == kept]
        )
    ]
