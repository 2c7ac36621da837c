"""The one path from data to a reference, for commands and for users' loops."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

from holdfair.core import process_group
from holdfair.core.errors import HoldfairError
from holdfair.core.files import exclusive
from holdfair.core.progress import log
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.core.split import Split
from holdfair.guided.job import Job
from holdfair.guided.references.problem import Problem
from holdfair.runs.reference import Reference

# For each kind, the function that gives a problem's values and details. Some need torch.
_FITTERS = {
    "irreducible_loss": "guided.references.repairs:irreducible_losses",
    "token_loss": "guided.references.tokens:losses_by_token",
    "group_loss": "guided.references.lending:group_losses",
    "borrowed": "guided.references.lending:lent_rows",
    "soft_label": "labels.fitters:soft_labels",
    "chosen_label": "labels.fitters:chosen_labels",
    "weight": "generation.weights:row_weights",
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
    """It is loaded from `saved` if that exists, and otherwise fitted and kept there."""
    prints = train.fingerprint, holdout.fingerprint

    def stored() -> Reference | None:
        if not (saved and saved.exists()):
            return None
        found = Reference.load(saved)
        found.check(kind, *prints, repair)
        if len(found) != len(train):
            raise HoldfairError(
                f"{saved} has {len(found):,} rows, and there are {len(train):,} training rows. "
                "Give one value for each, in order."
            )
        log.info("Reusing the reference in %s, as it was fitted.", saved)
        return found

    is_first = process_group.rank() == 0
    with exclusive(saved) if saved and is_first else nullcontext():
        if found := process_group.from_first(stored):
            return found
        started = time.perf_counter()
        values, details = resolve_name(f"holdfair.{_FITTERS[kind]}")(pose())
        details["seconds"] = round(time.perf_counter() - started, 2)
        if marks := getattr(train.source, "marks", None):  # of a user's data set
            details["marks"] = marks()
        tokens = details.pop("tokens", None)
        fitted = Reference(kind, values, *prints, train.labels, details, train.names, tokens)
        if saved and is_first:
            fitted.save(saved)
        return process_group.from_first(lambda: fitted)  # two kinds of processor round differently


def reference_for(
    job: Job, kind: str, saved: Path | None = None, work: Path | None = None
) -> Reference:
    """With `work`, unfinished fits keep their checkpoints in that folder."""

    def pose() -> Problem:
        return problem_of(job, work and work / kind, learns=kind != "weight")

    return reference_of(kind, job.train, job.splits["holdout"], job.settings.repair, pose, saved)


def problem_of(job: Job, work: Path | None = None, *, learns: bool = True) -> Problem:
    """Unless it `learns`, it has no learner, and its rows are as the run's own model reads them."""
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
        as_patches = resolve_name("holdfair.guided.descriptors:as_patches")
        train, holdout = as_patches(train, holdout, _PATCH_ATOMS, settings.precision)
    seed = derive(settings.seed, Stream.REFERENCE)
    own = replace(settings.of_reference, seed=seed, augment=settings.augment)
    learner = own.declared.learner_type.for_run(own, train, work)
    return Problem(
        learner, learner.prepared(train), learner.prepared(holdout), settings, job.target
    )
