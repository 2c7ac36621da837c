"""Whether a classifier serves its groups alike."""

from collections.abc import Iterator, Sequence

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.disparities import Contrast, Disparity
from holdfair.metrics.framing import Framing
from holdfair.metrics.level import Level
from holdfair.metrics.wording import RATE_NAMES, SMALL, leading, named, number, quoted, series

_MOST_IN_HEADLINE = 3
_FAULTS = {"tpr": "misses more true cases", "fpr": "gives more false positives"}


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
    more = "Measure on more rows, above all of the smallest groups."
    if not judged and (len(levels[-1].names) < 2 or levels[-1].is_two_classes):
        action = "Name a column of groups with --group, and give rows of at least two groups."
        return Verdict(Tone.UNCLEAR, "There are no groups to compare.", (), affected, [action])
    if not judged:
        headline = "There are too few rows to compare the groups."
        return Verdict(Tone.UNCLEAR, headline, (), affected, [more])
    if (reach := max(each.gap.high for each in judged)) > SMALL or unjudged:
        headline = "No gap between groups is shown, but these rows cannot rule one out."
        return Verdict(Tone.UNCLEAR, headline, (), affected, [more])
    rates = series(list(dict.fromkeys(RATE_NAMES[each.rate] for each in judged)))
    headline = f"It serves these groups alike in {rates}, to within {number(reach)} points."
    action = "Nothing for these groups. Measure again when the data or the model changes."
    return Verdict(Tone.CLEAR, headline, (), affected, [action])


def _in_turns(harms: Sequence[Disparity]) -> list[Disparity]:
    """The worst of each kind of error comes before the rest."""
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
            if each.level is level
        ]
        lines.append(
            f"By {level.attribute}, no group is shown to fare worse. The true gap is at most "
            f"{series(reaches)}."
        )
    return lines


def _unjudged(levels: Sequence[Level], framing: Framing, absent: Sequence[str]) -> Iterator[str]:
    """The groups of which the verdict can say nothing. Intersections count only if none does."""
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
