"""What a run has seen of its labels, which its verdict tells before any gap."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from holdfair.audit.agreement import contradiction_in, uneven_labels
from holdfair.audit.verdict import CONTRADICTS
from holdfair.core.reference import Reference
from holdfair.core.verdict import Tone, Verdict
from holdfair.data.second_labels import originals
from holdfair.jobs.job import Job
from holdfair.jobs.tuning_rows import ScoredRows
from holdfair.metrics.wording import leading, likely, named, number, quoted


def label_concerns(job: Job, scored: ScoredRows, reference: Reference | None) -> list[Verdict]:
    if record := reference and reference.details.get("relabelling"):
        return list(_of_relabelling(record))
    if not (holdout := job.holdout):
        return []
    found, labels = job.contradiction, np.asarray(holdout.labels)
    is_fresh = originals(job.train, holdout) < 0
    if not found and "holdout" in scored:
        rows, probabilities = scored["holdout"]
        scores = np.log(probabilities[is_fresh[rows]].clip(1e-6))
        found = contradiction_in(scores, labels[rows[is_fresh[rows]]], holdout.classes)
    if found:
        return [Verdict(Tone.PROBLEM, CONTRADICTS, [found.message], actions=[found.remedy])]
    if not (job.flagged_class and is_fresh.all()):
        return []
    positive, names = holdout.classes.index(job.flagged_class), list(job.deciding_attributes)
    sides = [(s.groups[names], np.asarray(s.labels) == positive) for s in (job.train, holdout)]
    return [
        Verdict(
            Tone.PROBLEM,
            f"The training labels of {named(each.attribute, [each.group])} look biased.",
            affected=[each.told(job.flagged_class)],
            actions=[
                "Run `holdfair labels` to confirm it, and train with `holdfair fit` to correct it."
            ],
        )
        for each in uneven_labels(sides[0], sides[1])[:1]
    ]


def _of_relabelling(record: dict[str, Any]) -> Iterator[Verdict]:
    if unchecked := record.get("unchecked"):
        whom = named("", unchecked)
        headline = f"The holdout could not check the training labels of {whom}."
        action = f"Add a random sample of {whom} to the holdout, and fit again."
        yield Verdict(Tone.UNCLEAR, headline, actions=[action])
    if not (biases := record.get("biases")):
        return
    whom = named("", list(dict.fromkeys(bias["group"] for bias in biases)))
    actions = ["Find out how those labels were made. `holdfair labels` lists the rows to check."]
    if record["applied"] == "relabel":
        reason = (
            "This model was trained on labels that the holdout corrected, which lessens the bias."
        )
    else:
        reason = "The holdout was too thin to correct them, so the model has learned the bias."
        actions.append(f"Add trusted rows of {whom} to the holdout, and fit again.")
    headline = f"The training labels of {whom} are biased."
    yield Verdict(Tone.PROBLEM, headline, [reason], leading([*map(_told, biases)], 3), actions)


def _told(bias: dict[str, Any]) -> str:
    rows = "the training rows" if bias["of"] is None else f"the true {quoted(bias['of'])} rows"
    return (
        f"In {quoted(bias['group'])}, {likely(bias['wrong'], rows)} were given a wrong label. "
        f"In {quoted(bias['against'])}, it is about {number(bias['other'], digits=0)}%."
    )
