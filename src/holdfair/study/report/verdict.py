"""The verdict on a study, and on runs that were trained one by one."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.estimates import Mean
from holdfair.metrics.wording import leading, moved, quoted, sentence, series
from holdfair.report.comparison import clear_changes, told
from holdfair.report.page import Page
from holdfair.runs.measuring import with_holdout_caution
from holdfair.runs.pages.provenance import files_note, platform, train_command
from holdfair.runs.pairing import compare_runs
from holdfair.study.grid import Arm, Grid, mean_over_seeds
from holdfair.study.recipe import REPAIRED
from holdfair.study.report.arms import (
    baseline_pairs,
    changes_in,
    first_run,
    folder_name,
    skew_rank,
    starved_names,
    success_change,
    swap,
    variant_pairs,
)
from holdfair.study.report.generators import followed
from holdfair.study.report.methods import compares_methods, most_skewed, variants_section

_AUDIT = "Before training with a holdout of your own, check it with `holdfair audit`."
_REPAIR = "If it is short of a group, label more rows of that group, or train with --repair auto."
_MORE_SEEDS = "Run the study with more seeds, to tell an effect from luck."


def study_verdict(grids: list[Grid]) -> Verdict:
    """The gravest experiment leads, and the others follow in a line each."""
    verdicts = [(grid.experiment.title, with_skill(_experiment(grid), grid)) for grid in grids]
    (title, lead), *others = sorted(verdicts, key=lambda each: list(Tone).index(each[1].tone))
    if not others:
        return lead
    reasons = [" ".join([f"That is from the experiment “{title}”.", *lead.reasons])]
    reasons += [f"In “{name}”: {each.headline}" for name, each in others]
    actions = dict.fromkeys(action for _, each in verdicts for action in each.actions)
    return replace(lead, reasons=reasons, actions=list(actions))


def with_skill(verdict: Verdict, grid: Grid) -> Verdict:
    """Lower the verdict if runs fail to beat guessing, whatever their comparison shows."""
    runs = grid.every_run
    if not (failed := sum(run.metrics.get("beats_guessing") is False for run in runs)):
        return verdict
    action = "Open such a run's report, with `holdfair report`, to see what it finds."
    if failed < len(runs):
        return verdict.with_caution(f"{failed} of {len(runs)} runs do not beat guessing.", action)
    headline = "None of these models is shown to beat guessing."
    return replace(verdict, tone=Tone.PROBLEM, headline=headline).led_by(verdict.headline, action)


def _experiment(grid: Grid) -> Verdict:
    first = next(iter(grid.runs)).train
    pairs = [(b, a) for b, a in baseline_pairs(grid.without_variants) if a.train == first]
    pairs = [(b, a) for b, a in pairs if grid.runs[b].keys() & grid.runs[a]]
    if not pairs:
        headline = "No two holdouts can be compared here; the tables give each arm's results."
        return Verdict(Tone.UNCLEAR, headline, actions=[_AUDIT])
    before, after = max(pairs, key=lambda pair: skew_rank(grid, pair[1]))
    if grid.every_run[0].record.settings.generates:
        return _generation(grid, before, after)
    if compares_methods(grid) and most_skewed(grid):
        return _methods(grid)
    return _classification(grid, before, after)


def _classification(grid: Grid, before: Arm, after: Arm) -> Verdict:
    changes = grid.group_changes(before, after, "tpr")
    starved, opening = changes[changes["starved"]], swap(grid, before, after)
    if starved.empty:
        change = grid.change(before, after, "max_fnr")
        reason = f"{opening}, {changes_in(grid, before, after, 'accuracy', 'max_fnr')}."
        cause = f"The {after.holdout} holdout"
        if compares_methods(grid):
            cause += f", under {after.guide},"
        verdict = _judged(change, change.low > 0, cause, "the worst-served group", reason)
        return replace(verdict, affected=["Which group is served worst can differ between runs."])
    whom, change = starved_names(grid, starved), mean_over_seeds(starved["change"])
    reason = f"{opening}, {success_change(starved)}."
    verdict = _judged(change, change.high < 0, "A skewed holdout", whom, reason)
    rest = mean_over_seeds(changes["change"].drop(starved.index))
    affected = [
        sentence(f"{whom}: the {after.holdout} holdout has few rows of them"),
        sentence(moved("the recall for the other groups", rest)),
    ]
    headline, reasons = verdict.headline, [*verdict.reasons]
    if repair := _repair_of(grid, after):
        mended = grid.group_changes(after, repair, "tpr")
        mended = mended[mended.index.isin(starved.index)]
        how = "" if repair.variant == REPAIRED else f" by {quoted(repair.variant)}"
        reasons.append(f"With that holdout repaired{how}, {success_change(mended)}.")
        if verdict.tone is Tone.PROBLEM and mean_over_seeds(mended["change"]).low > 0:
            headline += " Repairing it helped."
    return replace(verdict, headline=headline, reasons=reasons, affected=affected)


def _repair_of(grid: Grid, arm: Arm) -> Arm | None:
    """The arm's first repair in the recipe. Choosing the best of several would flatter it."""
    for other, runs in grid.runs.items():
        is_repaired = first_run(grid, other).record.settings.repair != "none"
        if grid.unvaried(other) == arm and is_repaired and runs.keys() & grid.runs[arm]:
            return other
    return None


def _generation(grid: Grid, before: Arm, after: Arm) -> Verdict:
    whom, change = followed(grid, "share", before, after)
    reason = f"{swap(grid, before, after)}, {moved('its share of the generated images', change)}."
    kind = "A skewed" if before.holdout else f"The {after.holdout}"
    verdict = _judged(change, change.high < 0, f"{kind} holdout", whom, reason)
    scarce = f"the {after.holdout} holdout" if before.holdout else "the training rows"
    return replace(verdict, affected=[sentence(f"at risk is {whom}, which is scarce in {scarce}")])


def _methods(grid: Grid) -> Verdict:
    pairs = most_skewed(grid)
    changes = [grid.change(*pair, "max_fnr") for pair in pairs]
    harmed = [pair for pair, change in zip(pairs, changes, strict=True) if change.low > 0]
    reasons = [
        f"Each method was trained with the {pairs[0][0].holdout} holdout, and again with the "
        f"{pairs[0][1].holdout} one. {_repeats(min(changes, key=lambda change: change.seeds))}"
    ]
    if not harmed:
        headline = "A skewed holdout is not shown to harm the worst-served group, by any method."
        affected = ["No group is shown to be harmed, which does not show that none is."]
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, [_MORE_SEEDS, _AUDIT])
    headline = (
        f"A skewed holdout harmed the worst-served group under {len(harmed)} of {len(pairs)} "
        f"methods: {series([sound.guide for sound, _ in harmed])}."
    )
    affected = [f"With {b.guide}, {changes_in(grid, b, a, 'max_fnr')}." for b, a in harmed]
    return Verdict(Tone.PROBLEM, headline, reasons, affected, [_AUDIT, _REPAIR])


def _judged(change: Mean, is_harm: bool, cause: str, whom: str, reason: str) -> Verdict:
    if is_harm:
        tone, verb, actions = Tone.PROBLEM, "harmed", [_AUDIT, _REPAIR]
    elif change.is_resolved:
        tone, verb, actions = Tone.CLEAR, "helped", [_AUDIT]
    else:
        tone, verb, actions = Tone.UNCLEAR, "is not shown to harm or to help", [_MORE_SEEDS, _AUDIT]
    reasons = [f"{reason} {_repeats(change)}".strip()]
    return Verdict(tone, f"{cause} {verb} {whom}.", reasons, actions=actions)


def _repeats(change: Mean) -> str:
    if change.seeds > 1:
        return f"Training was run {change.seeds} times each way. Ranges in brackets allow for luck."
    return "Training was not repeated, so luck could explain any change." if change.seeds else ""


@dataclass(frozen=True)
class _Rival:
    name: str
    losses: list[str]
    gains: list[str]
    is_repeated: bool

    @property
    def standing(self) -> str:
        if self.losses and self.gains:
            return "better in some ways and worse in others"
        return "worse" if self.losses else "better" if self.gains else ""


def siblings_page(grid: Grid, folder: Path) -> Page:
    runs = grid.every_run
    name = folder.resolve().name
    commands = [train_command(run, f"{name}/{run.folder.name}") for run in runs]
    return Page(
        "Training runs compared",
        [variants_section(grid, grid.experiment.title)],
        with_holdout_caution(with_skill(_verdict(grid), grid), runs[0].record),
        [*commands, shlex.join(["holdfair", "report", name])],
        files_note(runs[0]) | platform(runs[0]),
    )


def _verdict(grid: Grid) -> Verdict:
    if not (pairs := variant_pairs(grid)):
        headline = "These runs were all trained the same way, so there is nothing to compare."
        action = "Add a run with other settings, such as --guide uniform, or open a run's report."
        return Verdict(Tone.UNCLEAR, headline, actions=[action])
    base, rivals = quoted(folder_name(grid, pairs[0][0])), [_rival(grid, *pair) for pair in pairs]
    differing = [rival for rival in rivals if rival.standing]
    reasons = [
        f"Each run is set against {base}, on the same rows. "
        "Only differences that chance cannot explain are counted."
    ]
    losses = [f"With {rival.name}, {line}." for rival in rivals for line in rival.losses]
    gains = [f"With {rival.name}, {line}." for rival in rivals for line in rival.gains]
    affected = leading(losses) + leading(gains) or ["No group clearly gains or loses."]
    actions = ["Each run's own report says whether a gap between groups remains."]
    is_repeated = all(rival.is_repeated for rival in rivals)
    if not is_repeated:
        reasons.append("Some settings were tried only once, so training again could change this.")
        actions.insert(0, "Repeat each run with other values of --seed before choosing a method.")
    if not differing:
        headline = f"No run is clearly better or worse than {base}."
        return Verdict(Tone.UNCLEAR, headline, reasons, affected, actions)
    standings = series([f"{rival.name} does {rival.standing}" for rival in differing])
    headline = f"Compared with {base}, {standings}."
    if len(differing) > 2:
        headline = f"Of {len(rivals)} alternatives, {len(differing)} clearly differ from {base}."
    if worse := series([rival.name for rival in rivals if rival.losses]):
        actions.insert(0, f"Weigh the losses above before using {worse} in place of {base}.")
    tone = Tone.PROBLEM if worse else Tone.CLEAR if is_repeated else Tone.UNCLEAR
    return Verdict(tone, headline, reasons, affected, actions)


def _rival(grid: Grid, before: Arm, after: Arm) -> _Rival:
    """Judged over seeds where two or more are shared, and otherwise over the test rows."""
    name, ours, theirs = quoted(folder_name(grid, after)), grid.runs[before], grid.runs[after]
    if len(shared := ours.keys() & theirs.keys()) < 2:
        first, second = (runs[min(shared or runs)].folder for runs in (ours, theirs))
        lost, gained = clear_changes(compare_runs(first, second))
        return _Rival(name, [*map(told, lost)], [*map(told, gained)], is_repeated=False)
    losses: list[str] = []
    gains: list[str] = []
    for metric, better in ("accuracy", 1), ("max_fnr", -1):
        if (change := grid.change(before, after, metric)).is_resolved:
            side = gains if better * change.value > 0 else losses
            side.append(changes_in(grid, before, after, metric))
    return _Rival(name, losses, gains, is_repeated=True)
