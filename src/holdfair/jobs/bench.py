"""What a guide may ask of a run: above all, a reference fitted on the holdout."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import nn

from holdfair.core.errors import HoldfairError
from holdfair.core.files import exclusive
from holdfair.core.progress import log
from holdfair.core.reference import Reference
from holdfair.core.settings import DEFAULT_ENCODER
from holdfair.core.split import Split
from holdfair.core.values import as_categories
from holdfair.guides import Guide, guide_named
from holdfair.guides.denoising import Denoising
from holdfair.guides.holdout import Holdout
from holdfair.guides.losses import LossFn
from holdfair.jobs.task import Task
from holdfair.models import build_classifier
from holdfair.parallel import process_group
from holdfair.references.ratios.density import density_ratios
from holdfair.references.ratios.time_classifier import fit_noised_classifier
from holdfair.references.ratios.weight_repair import weight_repair
from holdfair.references.repairs import FITTERS
from holdfair.references.repairs.lending import holdout_with
from holdfair.references.repairs.material import Material, Side
from holdfair.training.descriptors import as_patches, describe_rows
from holdfair.training.features import embedded
from holdfair.training.loop import initialise
from holdfair.training.randomness import seeded
from holdfair.training.resuming import checkpoints_in

Fitted = tuple[NDArray[np.float32], dict[str, Any]]

_PATCH_ATOMS = 96


class Bench:
    """With `saved`, a reference is loaded from that file if it exists, and otherwise kept there.

    With `work`, unfinished fits keep their checkpoints in that folder.
    """

    def __init__(self, task: Task, saved: Path | None = None, work: Path | None = None) -> None:
        self.task, self.saved, self.work = task, saved, work
        self.settings = task.settings
        self.loss_fn: LossFn = task.loss_fn
        self.groups = task.job.train.groups
        self.used: Reference | None = None
        self.seconds = 0.0

    def guide_and_model(self) -> tuple[Guide, nn.Module]:
        task, name = self.task, self.settings.model
        # A model that cannot work is refused before a reference is fitted.
        with seeded(0, task.device):
            task.make_model(name)
        guide = guide_named(self.settings.guide).for_run(self)
        make_model = partial(task.make_model, name, guide.heads)
        return guide, initialise(make_model, self.settings.seed, task.device)

    @property
    def positive(self) -> int | None:
        return self.task.job.positive_id

    @property
    def keep(self) -> float:
        """With too few rows to fill a draw, keep a larger share rather than train on fewer."""
        least = self.settings.batch_size / len(self.task.job.train)
        return min(1.0, max(self.settings.keep, least))

    @property
    def scoring_chunk(self) -> int | None:
        return self.settings.scoring_chunk if self.task.device.type == "cpu" else None

    @property
    def classes(self) -> int:
        return len(self.task.job.train.classes)

    def holdout(self, *, repaired: bool = True) -> Holdout:
        job, make_model = self.task.job, partial(self.task.make_model, self.settings.model)
        material = _material(self.task, job.train, job.splits["holdout"], make_model)
        if not repaired or self.settings.repair == "none":
            return holdout_with(material, {})
        if self.settings.generates:
            return holdout_with(material, self._generator_repair)
        lent = self.reference("borrowed")
        return holdout_with(material, lent.repair, lent.values)

    def reference(self, kind: str) -> Reference:
        with exclusive(self.saved) if self.saved and process_group.rank() == 0 else nullcontext():
            self.used = process_group.from_first(lambda: self._stored(kind)) or self._fitted(kind)
        return self.used

    def _stored(self, kind: str) -> Reference | None:
        if not (self.saved and self.saved.exists()):
            return None
        train, holdout = self.task.job.train, self.task.job.splits["holdout"]
        stored = Reference.load(self.saved)
        stored.check(kind, train.fingerprint, holdout.fingerprint, self.settings.repair)
        if len(stored) != len(train):
            raise HoldfairError(
                f"{self.saved} has {len(stored):,} rows, and there are {len(train):,} training "
                "rows. Give one value for each, in order."
            )
        log.info("Reusing the reference in %s, as it was fitted.", self.saved)
        return stored

    def _fitted(self, kind: str) -> Reference:
        train, holdout = self.task.job.train, self.task.job.splits["holdout"]
        started = time.perf_counter()
        if kind == "weight":
            values, details = process_group.from_first(lambda: _weights(self.task, train, holdout))
        else:
            material = material_of(self.task, train, holdout)
            fits = checkpoints_in(self.work, kind)
            values, details = FITTERS[kind](replace(material, checkpoints=fits))
        details["seconds"] = round(time.perf_counter() - started, 2)
        self.seconds += time.perf_counter() - started
        prints = train.fingerprint, holdout.fingerprint
        fitted = Reference(kind, values, *prints, train.labels, details, train.names)
        if self.saved and process_group.rank() == 0:
            fitted.save(self.saved)
        return process_group.from_first(lambda: fitted)  # processors of two kinds round differently

    def noised_classifier(self) -> nn.Module:
        assert isinstance(self.loss_fn, Denoising)
        train, started = self.task.job.train, time.perf_counter()
        model = fit_noised_classifier(
            self.task.feed(train),
            self.task.feed(self.task.job.splits["holdout"], training=True),
            self.loss_fn,
            len(train.classes),
            self.settings,
            self.holdout().weights if self._generator_repair else None,
            next(checkpoints_in(self.work, "classifier")),
        )
        self.seconds += time.perf_counter() - started
        return model

    @cached_property
    def _generator_repair(self) -> dict[str, Any]:
        """A generator borrows no rows. Given groups, it draws them in the target's shares."""
        job = self.task.job
        repair = weight_repair(self.groups, job.splits["holdout"].groups, self.settings, job.target)
        if repair.get("applied") != "resample":
            return {}
        log.info("The holdout's rows are drawn in the target's shares.")
        return repair


def _weights(task: Task, train: Split, holdout: Split) -> Fitted:
    feeds = (task.feed(embedded(split, task.settings.encoder)) for split in (train, holdout))
    groups = train.groups, holdout.groups
    classes = None
    if task.settings.generates and train.labels is not None and holdout.labels is not None:
        classes = as_categories(train.labels), as_categories(holdout.labels)
    return density_ratios(describe_rows(*feeds), *groups, task.settings, task.job.target, classes)


def material_of(task: Task, train: Split, holdout: Split) -> Material:
    task.job.require_labels()
    wanted = task.settings.reference_model
    if wanted == "patches":
        train, holdout = as_patches(train, holdout, _PATCH_ATOMS, task.settings.precision)
    elif wanted == "head" and train.holds_images:
        train, holdout = embedded(train, DEFAULT_ENCODER), embedded(holdout, DEFAULT_ENCODER)
    name, sample = task.settings.of_reference.model, task.feed(train).sample()
    return _material(
        task, train, holdout, partial(build_classifier, name, sample, len(train.classes))
    )


def _material(
    task: Task, train: Split, holdout: Split, make_model: Callable[[], nn.Module]
) -> Material:
    ours, theirs = (
        Side(task.feed(split), task.feed(split, training=True), split.labels, split.groups)
        for split in (train, holdout)
    )
    return Material(make_model, ours, theirs, task.loss_fn, task.settings, task.job.target)
