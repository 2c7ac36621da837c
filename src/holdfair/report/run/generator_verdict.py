"""Whether a generator draws its groups as often as it should, and equally well."""

from typing import Any

from scipy.special import ndtri

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.estimates import ALPHA
from holdfair.metrics.wording import SMALL, leading, likely, named, number, quoted, with_interval
from holdfair.results.run import Run

_LOOK = "Look at the samples below: no figure replaces that."


def generator_verdict(run: Run) -> Verdict:
    metrics, reasons = run.metrics, _grounds(run.metrics)
    if not metrics["groups"]:
        headline = "No groups were named, so the generator's fairness is not measured."
        return Verdict(Tone.UNCLEAR, headline, reasons, actions=["Train again with --group."])
    levels = [*metrics["attributes"], metrics]
    shares = [(level, g) for level in levels for g in level["groups"] if _has_share(g)]
    rare = [(level, group) for level, group in shares if _is_rare(group, len(shares))]
    uneven = [level for level in levels if (level["frechet_gap"]["low"] or 0) > 0]
    affected = [*leading([_share(*each) for each in rare]), *map(_quality, uneven)]
    action = "Train for longer, or on more images of these groups."
    if rare or (metrics["discrepancy"]["low"] or 0) > 0:
        names = [named(level["attribute"], [group["group"]]) for level, group in rare]
        whom = names[0] if len(names) == 1 else "some groups"
        headline = f"The generator draws {whom} too rarely."
        if run.record.reference.get("repair", {}).get("applied", "none") == "none":
            repair = "auto" if run.record.settings.match_groups else "resample"
            action = f"Train with --guide fairgen and --repair {repair}."
        affected = affected or ["The mix is off target, but no one group is clearly too rare."]
        return Verdict(Tone.PROBLEM, headline, reasons, affected, [action, _LOOK])
    if uneven:
        headline = "The generator draws some groups less realistically than others."
        return Verdict(Tone.PROBLEM, headline, reasons, affected, [action, _LOOK])
    affected = ["No group is shown to be too rare, or to be drawn worse than another."]
    ends = [abs(g["share"][end] - g["target_share"]) for _, g in shares for end in ("low", "high")]
    reach = number(max(ends, default=None))
    if ends and max(ends) <= SMALL and not (metrics["shares_reason"] or metrics["undefined"]):
        headline = f"Every group's share of the images is within {reach} points of its target."
        return Verdict(Tone.CLEAR, headline, reasons, affected, [_LOOK])
    if ends:
        reasons.append(f"A group's share may be up to {reach} points off its target.")
    headline = "No group is shown to be neglected, but these images cannot rule it out."
    action = "Measure on more images, with --samples and more test rows."
    return Verdict(Tone.UNCLEAR, headline, reasons, affected, [action, _LOOK])


def _grounds(metrics: dict[str, Any]) -> list[str]:
    grounds = [f"This rests on {counted(metrics['samples'], 'generated image')}."]
    if metrics["groups"] and metrics["shares_reason"]:
        grounds.append(f"The groups' shares could not be measured. {metrics['shares_reason']}")
    if metrics["groups"] and (few := metrics["undefined"]):
        grounds.append(f"There are too few images of {named('', few)} to judge their quality.")
    return grounds


def _has_share(group: dict[str, Any]) -> bool:
    return group["share"]["value"] is not None


def _is_rare(group: dict[str, Any], groups: int) -> bool:
    """The interval is widened to hold for all the groups at once."""
    share, widening = group["share"], ndtri(ALPHA / 2 / groups) / ndtri(ALPHA / 2)
    return share["value"] + widening * (share["high"] - share["value"]) < group["target_share"]


def _share(level: dict[str, Any], group: dict[str, Any]) -> str:
    whom, share = named(level["attribute"], [group["group"]]), likely(group["share"], "the output")
    return f"Images of {whom} are {share}. The target is {number(group['target_share'])}%."


def _quality(level: dict[str, Any]) -> str:
    gap = level["frechet_gap"]
    return (
        f"Images of {named(level['attribute'], [gap['worst']])} look least real: their distance "
        f"from real ones is {with_interval(gap, 1, 2)} above that of {quoted(gap['best'])}. "
        f"Chance alone would give {number(gap['floor'], 1, 2)}."
    )
