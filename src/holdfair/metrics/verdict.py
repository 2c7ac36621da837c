"""The verdict on a classifier: first whether it beats guessing, then its labels, then its gaps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
import pandas as pd

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.breakdown import Contrast, Disparity, Group, Level
from holdfair.metrics.estimates import Estimate, Floats
from holdfair.metrics.framing import Framing
from holdfair.metrics.outcomes import FINDS_LITTLE, Skill
from holdfair.metrics.survey import USUAL_WIDTH, Survey, checks_to_narrow
from holdfair.metrics.wording import (
    MOST_NAMED,
    RATE_NAMES,
    SMALL,
    leading,
    likely,
    named,
    number,
    quoted,
    series,
)

_RANKS_CASES = 0.55  # the AUC above which another threshold is worth trying
_MORE_ROWS = "Measure on more rows, above all of the smallest groups."
_UNFIT = "Do not rely on this model."
_MOST_IN_HEADLINE = 3
_FAULTS = {"tpr": "misses more true cases", "fpr": "gives more false positives"}


def summary(
    overall: Group, accuracy: Estimate, positive: str | None, framing: Framing, is_estimated: bool
) -> str:
    if is_estimated and positive is not None:
        return (
            "By the checked rows, the model finds "
            f"{likely(vars(overall.tpr), 'the true cases of ' + framing.called(positive))}, and "
            f"flags {likely(vars(overall.fpr), 'the other rows')}. It is right about "
            f"{likely(vars(overall.precision), 'the rows that it flags')}."
        )
    rows = "the rows" if is_estimated else counted(overall.rows, "row")
    right = likely(vars(accuracy), f"{rows} right")
    if positive is None:
        subject = "By the checked rows, the model" if is_estimated else "The model"
        return f"{subject} gets {right}. A group's recall is its share of rows that are right."
    if not overall.positives:
        return f"The model gets {right}. None is a true case of {framing.called(positive)}."
    found = round(overall.tpr.value * overall.positives)
    flagged = round(overall.flagged.value * overall.rows)
    text = (
        f"Of {counted(overall.positives, 'true case')} of {framing.called(positive)}, the model "
        f"finds {found:,} and misses {overall.positives - found:,}: a recall of {overall.tpr:%}."
    )
    if overall.negatives:
        text += (
            f" It also flags {flagged - found:,} of the {counted(overall.negatives, 'other row')}: "
            f"a false positive rate of {overall.fpr:%}."
        )
    if overall.negatives and flagged:
        text += f" So {number(overall.precision.value)}% of the rows that it flags are true cases."
    return text


def skill_verdict(skill: Skill, overall: Group, framing: Framing) -> Verdict | None:
    """What is wrong with a model that is not shown to beat guessing, or None if it is."""
    if skill.beats_guessing:
        return None
    recalls, (_, highs) = skill.recalls.rates, skill.recalls.interval()
    if skill.informedness.high < 0:
        action = f"{_UNFIT} Check that the classes are coded alike everywhere, and none is swapped."
        return Verdict(Tone.PROBLEM, "The model does worse than guessing.", actions=[action])
    weakest, is_certain = int(recalls.argmin()), skill.is_ruled_out or highs.min() < 4 * SMALL
    if is_certain and len(recalls) <= 2 and recalls[weakest] < 2 * SMALL:
        return _one_sided(skill, weakest, overall, framing)
    if skill.is_ruled_out:
        reason = "A guess that ignored the inputs would find as many true cases for its mistakes."
        action = f"{_UNFIT} Check that the inputs bear on the label, and that the labels are right."
        return Verdict(
            Tone.PROBLEM, "The model does no better than guessing.", [reason], (), [action]
        )
    if len(recalls) < 2:
        headline = (
            "These rows have only one class, so they cannot show that the model beats guessing."
        )
        return Verdict(Tone.UNCLEAR, headline, actions=["Measure on rows of every class."])
    headline = "There are too few rows to show that the model beats guessing."
    return Verdict(Tone.UNCLEAR, headline, actions=["Measure on more rows of the rarest class."])


def little_found(skill: Skill, framing: Framing) -> Verdict | None:
    """A caution for a very low recall, which may be meant if only sure cases are to be flagged."""
    if not skill.has_positive or skill.recalls.rates.min() >= FINDS_LITTLE:
        return None
    recall, specificity = skill.recalls.rates
    fault = f"finds only {recall:.0%} of the true cases of {framing.called(skill.names[0])}"
    if specificity < recall:
        fault = f"flags {1 - specificity:.0%} of the rows that are no true case"
    action = "Unless that is meant, choose another threshold."
    return Verdict(Tone.UNCLEAR, f"The model beats guessing, but {fault}.", actions=[action])


def unfound_classes(by_class: Skill, framing: Framing) -> Verdict | None:
    """A warning of classes that are almost never found, even by a model that beats guessing."""
    is_unfound = (by_class.recalls.rates < SMALL) & (by_class.recalls.interval()[1] < 4 * SMALL)
    names = [framing.called(name) for name in compress(by_class.names, is_unfound)]
    if not names:
        return None
    whom = f"class {series(names)}" if len(names) <= MOST_NAMED else f"{len(names):,} classes"
    action = "Collect more rows of those classes, or name one with --positive and set a threshold."
    return Verdict(Tone.PROBLEM, f"The model almost never finds {whom}.", actions=[action])


def _one_sided(skill: Skill, weakest: int, overall: Group, framing: Framing) -> Verdict:
    name = framing.called(skill.names[weakest])
    almost = "almost " if skill.recalls.hits[weakest] else ""
    flags_all = skill.has_positive and bool(overall.negatives) and weakest == len(skill.names) - 1
    if flags_all:
        headline = f"The model flags {almost}every row, which is no better than guessing."
    else:
        headline = f"The model finds {almost}none of the true cases of {name}."
    share = 1 - skill.recalls.rows[weakest] / overall.rows
    reasons = [
        f"Its accuracy means nothing here: giving every row the same answer gets {number(share)}%."
    ]
    if overall.auc and overall.auc.low > _RANKS_CASES:
        action = (
            f"Choose a {'higher' if flags_all else 'better'} threshold. The scores do rank true "
            f"cases above other rows (AUC {overall.auc.value:.2f}), so no new model is needed."
        )
    else:
        action = f"{_UNFIT} Check its threshold, and that the inputs bear on the label."
    return Verdict(Tone.PROBLEM, headline, reasons if share > 0.5 else (), actions=[action])


def gap_verdict(
    levels: Sequence[Level],
    contrasts: Sequence[Contrast],
    disparities: Sequence[Disparity],
    framing: Framing,
    absent: Sequence[str],
) -> Verdict:
    """`absent` names the groups that were trained on, but are not among the rows measured."""
    judged = [each for each in contrasts if each.rate in framing.harmful_rates]
    harms = [each for each in disparities if each.rate in framing.harmful_rates]
    of_cases = {level.attribute for level in levels if level.positive is not None}
    explained = {each.rate for each in disparities}
    uneven = [each for each in judged if each.is_uneven and each.rate not in explained]
    unjudged = list(_unjudged(levels, framing, absent))
    affected = leading([_told(each, each.attribute in of_cases) for each in _in_turns(harms)])
    affected += [*map(_range, uneven)] if harms or uneven else _reaches(judged)
    if other := next((each for each in disparities if each not in harms), None):
        affected.append(
            f"The other error is uneven too. {_told(other, other.attribute in of_cases)}"
        )
    affected += unjudged
    if harms or uneven:
        action = "Decide whether the gap is acceptable before relying on the model."
        return Verdict(Tone.PROBLEM, _headline(harms, uneven, of_cases), (), affected, [action])
    if not judged and (len(levels[-1].names) < 2 or levels[-1].is_two_classes):
        action = "Name a column of groups with --group, and give rows of at least two groups."
        return Verdict(Tone.UNCLEAR, "There are no groups to compare.", (), affected, [action])
    if not judged:
        headline = "There are too few rows to compare the groups."
        return Verdict(Tone.UNCLEAR, headline, (), affected, [_MORE_ROWS])
    if (reach := max(each.gap.high for each in judged)) > SMALL or unjudged:
        headline = "No gap between groups is shown, but these rows cannot rule one out."
        return Verdict(Tone.UNCLEAR, headline, (), affected, [_MORE_ROWS])
    rates = series(list(dict.fromkeys(RATE_NAMES[each.rate] for each in judged)))
    headline = f"It serves these groups alike in {rates}, to within {number(reach)} points."
    action = "Nothing for these groups. Measure again when the data or the model changes."
    return Verdict(Tone.CLEAR, headline, (), affected, [action])


def _in_turns(harms: Sequence[Disparity]) -> list[Disparity]:
    """Reorder the harms, so that the worst of each kind of error comes first."""
    firsts = sorted({each.rate: i for i, each in reversed(list(enumerate(harms)))}.values())
    return [harms[i] for i in firsts] + [each for i, each in enumerate(harms) if i not in firsts]


def _headline(harms: Sequence[Disparity], uneven: Sequence[Contrast], of_cases: set[str]) -> str:
    def fault(attribute: str, rate: str) -> str:
        return _FAULTS[rate] if attribute in of_cases else "works less well"

    clauses = []
    for first in _in_turns(harms)[: len({each.rate for each in harms})]:
        groups = [d.group for d in harms if (d.rate, d.attribute) == (first.rate, first.attribute)]
        whom = named(first.attribute, groups)
        if len(groups) > _MOST_IN_HEADLINE:
            whom = f"{named(first.attribute, groups[:1])} and {len(groups) - 1:,} other groups"
        clauses.append(f"{fault(first.attribute, first.rate)} for {whom}")
    clauses = clauses or [
        f"{fault(uneven[0].level.attribute, uneven[0].rate)} for some groups than for others"
    ]
    return f"The model {', and '.join(clauses)}."


def _told(found: Disparity, of_cases: bool) -> str:
    others = "the other groups" if found.against is None else quoted(found.against)
    errors = "false positive" if found.rate == "fpr" else "missed case" if of_cases else "mistake"
    return (
        f"The {RATE_NAMES[found.rate]} for {named(found.attribute, [found.group])} is "
        f"{number(found.value)}%, against {number(found.other)}% for {others}. In these rows, that "
        f"is {counted(round(found.excess.value), f'extra {errors}')} "
        f"(likely {found.excess.low:,.0f} to {found.excess.high:,.0f})."
    )


def _range(contrast: Contrast) -> str:
    gap, attribute = contrast.gap, contrast.level.attribute
    worst, best = (number(contrast.rate_of(group)) for group in (gap.worst, gap.best))
    return (
        f"The {RATE_NAMES[contrast.rate]} is worst for {named(attribute, [str(gap.worst)])}: "
        f"{worst}%, against {best}% for {quoted(gap.best)}. The groups do differ, but no one group "
        "is clearly behind the rest."
    )


def _reaches(contrasts: Sequence[Contrast]) -> list[str]:
    """How large a gap the rows leave possible, for each attribute."""
    lines = []
    for level in dict.fromkeys(each.level for each in contrasts):
        reaches = [
            f"{number(each.gap.high)} points in {RATE_NAMES[each.rate]}"
            for each in contrasts
            if each.level is level and each.gap.high < 1
        ]
        bound = f"is at most {series(reaches)}" if reaches else "could be of any size"
        lines.append(
            f"By {level.attribute}, no group is shown to fare worse. The true gap {bound}."
        )
    return lines


def _unjudged(levels: Sequence[Level], framing: Framing, absent: Sequence[str]) -> Iterator[str]:
    """Name the groups that cannot be judged. Intersections are named only if no single group is."""
    smallest, lines = framing.smallest_in_verdict, 0
    for level in levels:
        if lines and len(level.attributes) > 1:
            break
        is_small = level.grouping.rows < smallest
        causes = {f"under {smallest:,} rows": is_small}
        for rate, cause in ("tpr", "no true cases"), ("fpr", "nothing but true cases"):
            if rate in framing.harmful_rates and (rate == "tpr" or level.positive):
                causes[cause] = ~is_small & (getattr(level.confusion, rate).rows == 0)
        for cause, chosen in causes.items():
            if chosen.any():
                lines += 1
                yield f"Not judged, with {cause}: {named(level.attribute, level.names[chosen])}."
    if absent:
        yield f"Trained on, but not among these rows: {named('', absent)}."


def whole_verdict(
    skill: Skill,
    overall: Group,
    accuracy: Estimate,
    positive: str | None,
    of_labels: Sequence[Verdict],
    of_gaps: Verdict,
    framing: Framing,
    is_estimated: bool = False,
) -> Verdict:
    of_skill, has_gap = skill_verdict(skill, overall, framing), of_gaps.tone is Tone.PROBLEM
    doubt = of_skill or little_found(skill, framing)
    if not (doubt or has_gap or of_labels):
        finds = f", and finds {overall.tpr.value:.0%} of the true cases" if positive else ""
        of_gaps = replace(of_gaps, headline=f"The model beats guessing{finds}. {of_gaps.headline}")
    elif of_skill and not has_gap and of_skill.tone is Tone.PROBLEM:
        of_gaps = Verdict(Tone.CLEAR, "", affected=["Every group. To fail all alike is not fair."])
    unfound = None if of_skill or positive else unfound_classes(skill, framing)
    parts = doubt, *of_labels, of_gaps, unfound
    verdict = Verdict.combined([each for each in parts if each])
    reasons = [summary(overall, accuracy, positive, framing, is_estimated), *verdict.reasons]
    return replace(verdict, reasons=reasons)


def _wanted_width(level: Level, framing: Framing) -> tuple[Floats, float]:
    """Each group's recall interval width, and the width to aim for: the user's, or a usual one."""
    low, high = level.confusion.tpr.interval()
    widest = np.nanmax(high - low, initial=0)
    usual = next((each for each in (USUAL_WIDTH, 2 * SMALL) if each < widest), SMALL)
    return high - low, framing.interval_width or usual


def more_checks(level: Level, survey: Survey, framing: Framing) -> dict[str, int]:
    """For each group, how many more would bring the interval of its recall to the wanted width."""
    checked = np.bincount(level.grouping.codes[survey.rows], minlength=level.grouping.size)
    rows = level.grouping.rows if survey.probabilities is not None else np.inf
    needed = checks_to_narrow(*_wanted_width(level, framing), checked, rows)
    return {name: count for name, count in zip(level.names, needed.tolist(), strict=True) if count}


def with_checks_needed(
    verdict: Verdict, level: Level, needed: dict[str, int], framing: Framing
) -> Verdict:
    """Say how many more checks each group needs, in place of the advice to measure on more rows."""
    if not needed:
        return verdict
    sizes = pd.Series(level.grouping.rows, level.names)
    neediest = sorted(needed, key=lambda name: -needed[name] / sizes[name])
    counts = [f"{needed[name]:,} of {quoted(name)}" for name in neediest[:MOST_NAMED]]
    if rest := neediest[MOST_NAMED:]:
        counts.append(f"{sum(needed[n] for n in rest):,} among {counted(len(rest), 'other group')}")
    # Left to itself, a plan gives large groups more checks than small ones.
    target = " --target equal" if sizes[neediest].min() < sizes.max() / 2 else ""
    points = number(_wanted_width(level, framing)[1], digits=0)
    action = (
        f"To narrow each group's recall to a range of {points} points, check more rows: about "
        f"{series(counts)}. Plan them with this command's data and a --budget.\n"
        f"`holdfair plan --recheck{target}`"
    )
    return replace(
        verdict, actions=[*(each for each in verdict.actions if each != _MORE_ROWS), action]
    )
