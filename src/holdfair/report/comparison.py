"""What changed between two sets of predictions."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.estimates import ALPHA
from holdfair.metrics.outcomes import USEFUL
from holdfair.metrics.paired import Change, Comparison
from holdfair.metrics.wording import (
    METRIC_NAMES,
    RATE_NAMES,
    SMALL,
    leading,
    named,
    number,
    quoted,
    sentence,
    signed,
    with_interval,
)
from holdfair.report import charts
from holdfair.report.page import Chart, Page, Section, Table, release


def comparison_page(
    before: str, after: str, comparison: Comparison, failures: Sequence[Change], command: str
) -> Page:
    _, *changes = comparison.changes
    sides = comparison.before, comparison.after
    overall = [
        [METRIC_NAMES[key], *(with_interval(vars(getattr(side, key))) for side in sides)]
        for key in ("accuracy", "tprd", "max_fnr")
    ]
    table = Table("Before and after", ["Measure", "Before (%)", "After (%)"], overall)
    sections = [Section("Overall", evidence=[table])]
    for attribute in dict.fromkeys(each.attribute for each in changes):
        own = _worst_first([each for each in changes if each.attribute == attribute])
        sections.append(Section(f"By {attribute}", evidence=[_chart(own), _table(own)]))
    verdict = _verdict(quoted(before), quoted(after), comparison, failures)
    if comparison.at_like_thresholds:
        alike = replace(comparison, changes=comparison.at_like_thresholds)
        verdict = _with_thresholds(verdict, quoted(before), quoted(after), alike)
        table = _table(_worst_first(alike.changes[1:]))
        sections.insert(1, Section("At like thresholds", evidence=[table]))
    if not comparison.after.beats_guessing:
        alone = comparison.after.verdict
        action = f"Before any comparison, see what {quoted(after)} finds, with `holdfair metrics`."
        verdict = verdict.with_caution(f"{quoted(after)} is not shown to beat guessing.", action)
        if comparison.after.informedness.high < USEFUL:
            headline = alone.headline.replace("The model", f"The model {quoted(after)}", 1)
            verdict = replace(verdict, tone=Tone.PROBLEM, headline=headline, actions=alone.actions)
    title = f"Two models compared: from {before} to {after}"
    return Page(title, sections, verdict, [command], release())


def clear_changes(comparison: Comparison) -> tuple[list[Change], list[Change]]:
    """The losses and the gains that chance cannot explain, judged over all the changes together."""
    alpha, changes = ALPHA / len(comparison.changes), _worst_first(comparison.changes)
    losses = [each for each in changes if each.harm(alpha)[0] > 0]
    return losses, [each for each in reversed(changes) if each.harm(alpha)[1] < 0]


def told(change: Change) -> str:
    whose = f" for {named(change.attribute, [str(change.group)])}" if change.attribute else ""
    return (
        f"the {RATE_NAMES[change.rate]}{whose} went from {number(change.before)}% to "
        f"{number(change.after)}%, a change of {signed(change.change)} points"
    )


def _verdict(
    before: str, after: str, comparison: Comparison, failures: Sequence[Change]
) -> Verdict:
    losses, gains = clear_changes(comparison)
    proven = [each for each in losses if each in failures]
    reach = max(each.harm(ALPHA)[1] for each in comparison.changes)
    overall = comparison.changes[0]
    reasons = [sentence(f"on the same {counted(overall.rows, 'row')}, {told(overall)}")]
    if failures:
        reasons.append(f"{counted(len(failures), 'rate')} failed the check.")
    else:
        reasons.append("No rate failed the check: none clearly worsened by more than is allowed.")
    if gains:
        improved = f"{counted(len(gains), 'rate')} clearly improved."
        reasons.append(f"{improved} Most of all, {told(gains[0])}.")
    harmed = proven or _worst_first(failures) or losses
    affected = leading([sentence(told(each)) for each in harmed])
    if proven:
        whom = "for at least one group" if any(each.attribute for each in proven) else "overall"
        action = f"Keep {before}, unless the gains of {after} are worth these losses."
        headline = f"The model {after} does worse than {before} {whom}."
        return Verdict(Tone.PROBLEM, headline, reasons, affected, [action])
    if losses and not failures:
        headline = f"The model {after} does worse than {before} in places, within the limits set."
        action = "Check that these losses are acceptable to those who bear them."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action])
    affected = affected or ["No group is shown to be worse off."]
    if failures or reach > SMALL:
        headline = f"These rows cannot rule out that {after} is worse than {before} for some group."
        reasons.append(f"In the least sure of its rates, it may be {number(reach)} points worse.")
        action = "Compare again on more test rows or checks, above all of the smallest groups."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action])
    reach = max(reach, 0)
    headline = f"No group is more than {number(reach)} points worse off with {after} than {before}."
    action = f"Nothing here speaks against {after}."
    return Verdict(Tone.CLEAR, headline, reasons, affected, [action])


def _with_thresholds(verdict: Verdict, before: str, after: str, alike: Comparison) -> Verdict:
    """Note that the thresholds differ, and soften the verdict if equal flag rates show no loss."""
    was, now = (
        "one for each group" if side.threshold is None else f"{side.threshold:.3g}"
        for side in (alike.before, alike.after)
    )
    reason = (
        f"Their thresholds differ: {was} for {before}, and {now} for {after}. When both flag as "
        f"many rows, {told(alike.changes[0])}."
    )
    action = (
        "Give both one threshold or flag rate, and compare again.\n`holdfair decide RUN "
        "--flag-rate 0.1`"
    )
    if verdict.tone is Tone.PROBLEM and not clear_changes(alike)[0]:
        headline = (
            f"The model {after} does worse than {before} at its own threshold, and not at a like "
            "one."
        )
        softened = replace(verdict, tone=Tone.UNCLEAR, headline=headline, actions=())
        return softened.led_by(reason, action)
    return replace(verdict, reasons=[*verdict.reasons, reason])


def _worst_first(changes: Sequence[Change]) -> list[Change]:
    return sorted(changes, key=lambda change: -change.worsening)


def _table(changes: list[Change]) -> Table:
    columns = {
        "Group": [str(each.group) for each in changes],
        "Rate": [RATE_NAMES[each.rate] for each in changes],
        "Rows": [f"{each.rows:,}" for each in changes],
        "Before (%)": [number(each.before) for each in changes],
        "After (%)": [number(each.after) for each in changes],
        "Change (points)": [signed(each.change) for each in changes],
    }
    return Table.ranking("Each group, most harmed first", columns, text_columns=2)


def _chart(changes: list[Change]) -> Chart:
    shown = list(dict.fromkeys(each.group for each in changes))[: charts.MOST_ROWS]
    panels = {}
    for rate in "tpr", "fpr":
        if own := {each.group: vars(each.change) for each in changes if each.rate == rate}:
            frame = 100 * pd.DataFrame(own).T.reindex(shown)
            panels[f"Change in {RATE_NAMES[rate]} (points)"] = {"": frame}
    caption = (
        f"{counted(len(shown), 'group')}, the largest loss first, with paired 95% intervals. "
        "Where a bar crosses 0, chance could explain the change."
    )
    return Chart("Each group's change", caption, lambda: charts.dots(panels, zero=True))
