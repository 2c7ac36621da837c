"""What a classifier finds and misses, and whether that beats guessing."""

from holdfair.core.errors import counted
from holdfair.core.verdict import Tone, Verdict
from holdfair.metrics.breakdown import Group
from holdfair.metrics.estimates import Estimate
from holdfair.metrics.framing import Framing
from holdfair.metrics.skill import FINDS_LITTLE, Skill
from holdfair.metrics.wording import MOST_NAMED, SMALL, likely, number, series

_RANKS_CASES = 0.55  # the AUC above which another threshold is worth trying
_UNFIT = "Do not rely on this model."


def summary(overall: Group, accuracy: Estimate, positive: str | None, framing: Framing) -> str:
    right = likely(vars(accuracy), f"{counted(overall.rows, 'row')} right")
    if positive is not None and not overall.positives:
        return f"The model gets {right}. None is a true case of {framing.called(positive)}."
    if positive is None:
        return f"The model gets {right}. A group's recall is its share of rows that are right."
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
    """None if it beats guessing."""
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
    """That may be meant, as when only the surest cases are to be flagged. It is no all-clear."""
    if not skill.has_positive or skill.recalls.rates.min() >= FINDS_LITTLE:
        return None
    recall, specificity = skill.recalls.rates
    fault = f"finds only {recall:.0%} of the true cases of {framing.called(skill.names[0])}"
    if specificity < recall:
        fault = f"flags {1 - specificity:.0%} of the rows that are no true case"
    action = "Unless that is meant, choose another threshold."
    return Verdict(Tone.UNCLEAR, f"The model beats guessing, but {fault}.", actions=[action])


def unfound_classes(by_class: Skill, framing: Framing) -> Verdict | None:
    """Among many classes, a model can beat guessing and still never find one."""
    is_unfound = (by_class.recalls.rates < SMALL) & (by_class.recalls.interval()[1] < 4 * SMALL)
    names = [
        framing.called(n) for n, unfound in zip(by_class.names, is_unfound, strict=True) if unfound
    ]
    if not names:
        return None
    whom = f"class {series(names)}" if len(names) <= MOST_NAMED else f"{len(names):,} classes"
    action = "Collect more rows of those classes, or name one with --positive and set a threshold."
    return Verdict(Tone.PROBLEM, f"The model almost never finds {whom}.", actions=[action])


def _one_sided(skill: Skill, weakest: int, overall: Group, framing: Framing) -> Verdict:
    name, almost = (
        framing.called(skill.names[weakest]),
        "almost " if skill.recalls.hits[weakest] else "",
    )
    if (
        flags_all := skill.has_positive
        and bool(overall.negatives)
        and weakest == len(skill.names) - 1
    ):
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
