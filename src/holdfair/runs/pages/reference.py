"""What a reference amounts to: its repair, FairGen's weights, or the trial of relabelling."""

from collections.abc import Sequence
from typing import Any

from holdfair.core.draws import SHORT_BELOW
from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.labels.trial import is_won
from holdfair.metrics.wording import leading, named, number, quoted
from holdfair.report.page import Gallery, Page, Section, Table, release
from holdfair.runs.pages.story import changes_table

_METHODS = {"plain": "Plain training", "relabel": "Relabelling"}
_SHARES = {"train": "Training (%)", "holdout": "Holdout (%)", "implied": "Weighted training (%)"}


def repair_page(details: dict[str, Any], command: str) -> Page:
    verdict, commands = _verdict(details.get("repair", {})), [command] if command else []
    return Page("Holdout repair", reference_sections(details), verdict, commands, release())


def reference_sections(details: dict[str, Any], kinds: Sequence[Gallery] = ()) -> list[Section]:
    """`kinds` are galleries of the image clusters that the holdout under-represents."""
    if "relabelling" in details:
        return [_relabelling(details["relabelling"])]
    repair = [_repair(details["repair"])] if "repair" in details else []
    weights = [_weights(details)] if "effective_share" in details else []
    return [*repair, *weights, *_short_kinds(details, kinds)]


def _verdict(repair: dict[str, Any]) -> Verdict:
    groups = repair.get("groups", [])
    rows = sum(group["holdout_rows"] for group in groups)
    wanted = {name: share * rows for name, share in repair.get("target", {}).items()}
    short = [g for g in groups if g["holdout_rows"] < SHORT_BELOW * wanted[g["group"]]]
    affected = leading([_shortage(group, wanted[group["group"]]) for group in short])
    tone = Tone.UNCLEAR
    actions = [
        "Train with it: give this folder to `holdfair train` as --reference.",
        "Train once more without it, with --repair none.",
        "See which does better, and for whom, with `holdfair compare`.",
    ]
    reasons = ["No model has been trained with this repair yet, so its effect is not measured."]
    if repair.get("applied", "none") == "none":
        tone = Tone.PROBLEM if short else Tone.UNCLEAR
        headline, reasons = "No repair was made.", ["The holdout will steer training as it is."]
        actions = ["Run `holdfair audit` to see whom the holdout leaves out."]
    elif lacking := [group["group"] for group in short if not group["train_rows"]]:
        tone = Tone.PROBLEM
        headline = f"The repair cannot make up for {named('', lacking)}, which training lacks."
        actions.insert(0, "Collect training rows of these groups.")
    elif short:
        whom = named("", [short[0]["group"]]) if len(short) == 1 else counted(len(short), "group")
        headline = f"The holdout is short of {whom}. A repair is ready to try."
    elif groups:
        headline = "No group has under half of its share of the holdout. A repair is ready to try."
    else:
        headline = "A repair is ready to try."
    return Verdict(tone, headline, reasons, affected or ["No group is shown to be short."], actions)


def _shortage(group: dict[str, Any], wanted: float) -> str:
    borrowed = group["borrowed_rows"]
    return (
        f"The holdout has {counted(group['holdout_rows'], 'row')} of {quoted(group['group'])}, "
        f"and the target calls for {wanted:,.{0 if wanted >= 10 else 1}f}."
    ) + (f" The repair borrowed {counted(borrowed, 'training row')}." if borrowed else "")


def _repair(repair: dict[str, Any]) -> Section:
    groups = repair["groups"]
    columns = {
        "Group": [group["group"] for group in groups],
        "Target (%)": [number(repair["target"][group["group"]]) for group in groups],
        "Holdout rows": [f"{group['holdout_rows']:,}" for group in groups],
        "Training rows": [f"{group['train_rows']:,}" for group in groups],
    }
    if any(group["borrowed_rows"] for group in groups):
        columns["Borrowed"] = [f"{group['borrowed_rows']:,}" for group in groups]
    tables = [Table.ranking("Neediest first", columns)] if groups else []
    return Section(f"Repair: {repair['applied']}", repair["reasons"], tables)


def _relabelling(record: dict[str, Any]) -> Section:
    labels = [changes_table(record)] if record.get("groups") else []
    if not (trial := record["trial"]):
        findings = ["Only plain training was possible.", *record["notes"]]
        return Section("What was tried", findings, labels)
    gain, error = number(abs(trial["gain"]), 1, 3), number(trial["error"], 1, 3)
    direction = "lowers" if trial["gain"] > 0 else "raises"
    change = f"{direction} the loss on the holdout by {gain} ± {error}"
    if record["applied"] == "plain":
        outcome = f"Plain training was kept. Relabelling {change}, which is no clear gain."
    else:
        verb = "won" if is_won(trial) else "is the better bet, though no clear win"
        verb = verb if trial["better"] == "relabel" else "was asked for, and shows no clear gain"
        outcome = (
            f"Relabelling {verb}: it {change}. "
            f"It changes the likeliest class of {number(record['changed'])}% of the training rows."
        )
    tried = {title: trial["tried"][name] for name, title in _METHODS.items()}
    rows = [(k, number(each["accuracy"]), number(each["loss"], 1, 3)) for k, each in tried.items()]
    note = (
        "Each checked row was scored by models that had not seen it. The loss decides, since "
        "accuracy needs far more rows. Its standard error follows the ±."
    )
    table = Table("On the holdout", ["Method", "Accuracy (%)", "Log loss"], rows, note)
    return Section("What was tried", [outcome, *record["notes"]], [table, *labels])


def _weights(details: dict[str, Any]) -> Section:
    finding = (
        f"The weights leave an effective sample of {number(details['effective_share'], digits=0)}% "
        "of the training rows."
    )
    findings = [finding]
    if (apart := details.get("separation")) and details["effective_share"] < 1:
        before, after = (number(max(apart[key], 0), 1000) for key in ("before", "after"))
        findings.append(
            f"They take those rows' distance from the holdout from {before} to {after}, where two "
            "samples of one population have about 0."
        )
    tables = [_shares(attribute, groups) for attribute, groups in details["shares"].items()]
    return Section("Weights", findings, tables)


def _short_kinds(details: dict[str, Any], pictures: Sequence[Gallery]) -> list[Section]:
    if not (short := [kind for kind in details.get("kinds", ()) if kind["short"]]):
        return []
    trained, held, implied = (number(sum(kind[key] for kind in short)) for key in _SHARES)
    finding = (
        f"Clustering finds {len(details['kinds'])} kinds of training row, and the holdout is short "
        f"of {len(short)}. They are {trained}% of the training rows and {held}% of the holdout, "
        f"and the weights make them {implied}%."
    )
    if details.get("repair", {}).get("applied") != "resample":
        finding += " If they should not be thinned out, use --repair resample."
    columns = {
        "Kind": [str(kind["kind"]) for kind in short],
        "Typical rows": [", ".join(map(str, kind["examples"][:4])) for kind in short],
    } | {title: [number(kind[key]) for kind in short] for key, title in _SHARES.items()}
    table = Table.ranking("Shortest first", columns, "Rows count from 0.", 2)
    return [Section("Kinds of row that the holdout is short of", [finding], [*pictures, table])]


def _shares(attribute: str, groups: dict[str, dict[str, float]]) -> Table:
    names = sorted(groups, key=lambda name: groups[name]["implied"] - groups[name]["train"])
    columns = {title: [number(groups[n][key]) for n in names] for key, title in _SHARES.items()}
    return Table.ranking(f"Shares by {attribute}, most reduced first", {"Group": names, **columns})
