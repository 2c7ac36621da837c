"""The one path from data to a reference, for commands and for users' loops."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.core.split import Split
from holdfair.guided.job import Job, learner_for
from holdfair.guided.references.problem import Problem
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import fit_label_model
from holdfair.labels.rates import with_findings
from holdfair.runs.reference import Reference, Values, kept_reference

# For each kind, the function that gives a problem's values and details. Some need torch.
_FITTERS = {
    "irreducible_loss": "guided.references.repairs:irreducible_losses",
    "token_loss": "guided.references.tokens:losses_by_token",
    "group_loss": "guided.references.repairs:group_losses",
    "borrowed": "guided.references.repairs:lent_rows",
    "soft_label": "guided.references.fitting:soft_labels",
    "chosen_label": "guided.references.fitting:chosen_labels",
    "weight": "generation.fairgen:row_weights",
}
_PATCH_ATOMS = 96


def reference_of(
    kind: str,
    train: Split,
    holdout: Split,
    repair: str,
    pose: Callable[[], Problem],
    saved: Path | None = None,
) -> Reference:
    fit = resolve_name(f"holdfair.{_FITTERS[kind]}")
    return kept_reference(kind, train, holdout, repair, lambda: fit(pose()), saved)


def soft_labels(problem: Problem, corrected: bool | None = True) -> Values:
    data = LabelledData(problem.train, problem.holdout)
    found = fit_label_model(data, problem.learner, problem.settings.seed, problem.target)
    return with_findings(found, corrected)


def chosen_labels(problem: Problem) -> Values:
    return soft_labels(problem, corrected=None)


def reference_for(
    job: Job, kind: str, saved: Path | None = None, work: Path | None = None
) -> Reference:
    """With `work`, unfinished fits keep their checkpoints in that folder."""

    def pose() -> Problem:
        return problem_of(job, work and work / kind, learns=kind != "weight")

    return reference_of(kind, job.train, job.splits["holdout"], job.settings.repair, pose, saved)


def problem_of(job: Job, work: Path | None = None, *, learns: bool = True) -> Problem:
    """With `learns=False` there is no learner, and rows are encoded for the run's own model."""
    settings, encoder = job.settings, job.settings.encoder
    reads_features = (
        settings.reference_model == "head" or not settings.of_reference.declared.in_steps
    )
    if learns and reads_features and job.train.holds_images:
        encoder = encoder or DEFAULT_ENCODER
    train, holdout = job.encoded(job.train, encoder), job.encoded(job.splits["holdout"], encoder)
    if not learns:
        return Problem(None, train, holdout, settings, job.target)
    job.require_labels()
    if settings.reference_model == "patches":
        from holdfair.guided.descriptors import as_patches

        train, holdout = as_patches(train, holdout, _PATCH_ATOMS, settings.precision)
    seed = derive(settings.seed, Stream.REFERENCE)
    own = replace(settings.of_reference, seed=seed, augment=settings.augment)
    learner = learner_for(own, train, work)
    return Problem(
        learner, learner.prepared(train), learner.prepared(holdout), settings, job.target
    )
