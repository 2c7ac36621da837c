"""Runs that were trained one by one: whether any does better or worse than the one they vary."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.wording import leading, quoted, series
from holdfair.report.comparison import clear_changes, told
from holdfair.report.page import Page
from holdfair.runs.measuring import with_holdout_caution
from holdfair.runs.pages.provenance import files_note, platform, train_command
from holdfair.runs.pairing import compare_runs
from holdfair.study.grid import Grid
from holdfair.study.report.arms import changes_in, folder_name, variant_pairs
from holdfair.study.report.methods import variants_section
from holdfair.study.report.verdict import with_skill
from holdfair.study.stored import Arm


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
    runs = [run for by_seed in grid.runs.values() for run in by_seed.values()]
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
