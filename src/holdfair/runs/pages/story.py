"""What a reader of a `fit` report asks first, answered in a few sentences each."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from holdfair.core.errors import counted
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.labels.page import shown_wrong
from holdfair.labels.rates import UNSAMPLED
from holdfair.metrics.wording import (
    MOST_NAMED,
    leading,
    named,
    number,
    quoted,
    series,
    with_interval,
)
from holdfair.model.blend import FINE_TUNED
from holdfair.report.page import Table
from holdfair.runs.run import CHECKS, Run

_MOST_TOLD, _NEARLY_RIGHT = 3, 0.95
_NONE_WRONG = "The checked rows show no group's labels to be wrong."
_BY_HALVES = (
    "The encoders that were measured learned from half of the rows and the checks. The stored "
    "one learned from all, so it is likely to be better than these figures, and may be above "
    "their intervals."
)


def story_of(run: Run) -> dict[str, list[str]]:
    story = {"What is predicted": [_task(run)]}
    if (record := run.record.reference.get("relabelling", {})).get("groups"):
        by_label = run.record.groups == (run.record.label,)
        attribute = " & ".join(name for name in run.record.groups if name != run.record.label)
        shown = shown_wrong(record["groups"])
        wrong = [_mistakes(each, attribute, by_label, record) for each in shown]
        none = UNSAMPLED if record["assumption"] == UNSAMPLED else _NONE_WRONG
        story["Whose labels were wrong"] = leading(wrong, _MOST_TOLD) or [none]
        story["What correcting them changed"] = list(_changes(record, shown, by_label))
    if told := _how_measured(run):
        story["How the figures were measured"] = [told]
    if advice := _room_to_gain(run):
        story["How the model could be better"] = [advice]
    return story


def changes_table(record: dict[str, Any]) -> Table:
    groups = sorted(record["groups"], key=lambda group: -group["changed"])
    columns = {
        "Group": [group["group"] for group in groups],
        "Commonest mistake": [
            f"{g['label']} for {g['should_be']}" if g["wrong"]["low"] else "" for g in groups
        ],
        "Rows": [f"{group['rows']:,}" for group in groups],
        "Wrong (%)": [with_interval(group["wrong"]) for group in groups],
        "Likeliest class changed": [f"{group['changed']:,}" for group in groups],
    }
    return Table.ranking("Each group's labels", columns, record["assumption"] or "", text_columns=2)


def _task(run: Run) -> str:
    record, encoding = run.record, run.record.encoding
    inputs = "images" if encoding.image else _listed([c.name for c in encoding.columns], "columns")
    classes = _listed(encoding.classes, "classes")
    origin = f" of {Path(record.sources['train']).name}" if "train" in record.sources else ""
    return (
        f"The model predicts {quoted(record.label)} ({classes}) from {inputs}. It learned from "
        f"{counted(record.training_rows, 'row')}{origin}."
    )


def _listed(names: Sequence[str], unit: str) -> str:
    return series([*map(quoted, names)]) if len(names) <= MOST_NAMED else f"{len(names):,} {unit}"


def _mistakes(group: dict[str, Any], attribute: str, by_label: bool, record: dict[str, Any]) -> str:
    wrong, label, true = group["wrong"], quoted(group["label"]), quoted(group["should_be"])
    value, low, high = (number(wrong[part], digits=0) for part in ("value", "low", "high"))
    whose = "all the rows" if group["group"] == "all" else named(attribute, [group["group"]])
    whose = f"the rows labelled {label}" if by_label else whose
    ends = f"between {low}% and {high}%" if record["assumption"] else f"likely {low}% to {high}%"
    told = f"Among {whose}, {value}% of the labels were wrong ({ends})."
    if record["applied"] == "plain":
        return f"{told} Most often, {label} should have been {true}."
    share = number(group["share_of_class"], digits=0)
    return (
        f"{told} About {share}% of {'the' if by_label else 'its'} true {true} rows were labelled "
        f"{label}."
    )


def _changes(record: dict[str, Any], shown: list[dict[str, Any]], by_label: bool) -> Iterator[str]:
    if record["applied"] == "plain":
        yield "A correction was not shown to give a better model, so the labels stand."
        if mended := record["checked_again"]["disagreeing"]:
            yield f"Only the {counted(mended, 'checked row')} that differed got a new label."
        return
    yield (
        "The model was trained on corrected labels, which give each class a probability. In "
        f"{number(record['changed'])}% of the rows, the likeliest class is not the given one."
    )
    for group in shown[:_MOST_TOLD]:
        is_everyone = by_label or group["group"] == "all"
        whose = "all the labels" if is_everyone else f"the labels of {quoted(group['group'])}"
        was, now = (number(group[key]) for key in ("given_share", "trained_share"))
        yield f"The class {quoted(group['should_be'])} went from {was}% to {now}% of {whose}."


def _room_to_gain(run: Run) -> str | None:
    """Advice to try `--quality best`. A table gains too little from it to be given any."""
    settings, accuracy = run.record.settings, (run.metrics.get("accuracy") or {}).get("value")
    if settings.guide != "best" or settings.model != "linear" or (accuracy or 0) > _NEARLY_RIGHT:
        return None
    if settings.encoder == DEFAULT_ENCODER:
        return "A stronger encoder often gains several points. To try one, add `--quality best`."
    if run.record.encoding.layout.text:
        return (
            "Fine-tuning a pretrained encoder often gains several points, unless single words "
            "decide the class. It takes minutes. To try it, add `--quality best`."
        )
    return None


def _how_measured(run: Run) -> str | None:
    record, is_weighted = run.record, CHECKS in run.record.checksums
    if record.evaluated_on == "checks":
        checks = sum(next(iter(record.counts.values()))["holdout"].values())
        is_tuned = any(name.startswith(f"{FINE_TUNED}/") for name in record.checksums)
        told = (
            "There were no test rows. The figures are estimates for new rows, from "
            f"{counted(checks, 'checked row')}, weighted by how they were chosen. By "
            "cross-fitting, no check had a part in the model or the threshold that it judged."
        )
        return f"{told} {_BY_HALVES}" if is_tuned else told
    if record.evaluated_on == "nothing":
        return None
    rows = counted(run.metrics["rows"], f"{record.evaluated_on} row")
    weighted = ", weighted by their recorded probabilities" if is_weighted else ""
    return f"On {rows}, which had no part in training{weighted}."
