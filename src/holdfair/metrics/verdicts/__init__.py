"""The verdict on a classifier: first whether it beats guessing, then its labels, then its gaps."""

from collections.abc import Sequence
from dataclasses import replace

from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.breakdown import Group
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.framing import Framing
from holdfair.metrics.skill import Skill
from holdfair.metrics.verdicts.skill import little_found, skill_verdict, summary, unfound_classes


def whole_verdict(
    skill: Skill,
    overall: Group,
    accuracy: Estimate,
    positive: str | None,
    of_labels: Sequence[Verdict],
    of_gaps: Verdict,
    framing: Framing,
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
    reasons = [summary(overall, accuracy, positive, framing), *verdict.reasons]
    return replace(verdict, reasons=reasons)
