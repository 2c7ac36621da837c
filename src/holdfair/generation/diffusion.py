"""Training a diffusion model, measuring what it generates, and writing its images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from holdfair.core import process_group
from holdfair.core.attributes import groups_of
from holdfair.core.checkpoints import (
    checkpoints_in,
    load_weights,
    save_weights,
    share_like_other_files,
)
from holdfair.core.devices import best_device
from holdfair.core.draws import implied_shares, matching_weights, resampled
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.files import cache_folder, made_once, write_json
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS, read_versioned
from holdfair.core.options import Location, SamplingOptions
from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.core.structure import plain
from holdfair.generation.extractors import Extractor, load_extractor
from holdfair.generation.fairgen import weight_repair
from holdfair.generation.tiw import fit_noised_classifier
from holdfair.generation.unet import Denoising, build_scheduler, build_unet, class_plan, generate
from holdfair.guided import loop
from holdfair.guided.feeds import SplitFeed, class_probabilities
from holdfair.guided.guides.baselines import Uniform
from holdfair.guided.job import Job
from holdfair.guided.networks import build_classifier
from holdfair.guided.trainer import Trainer
from holdfair.io.pixels import as_image, contact_sheet
from holdfair.io.tables import write_table
from holdfair.io.targets import target_shares
from holdfair.metrics.generative import generative_metrics
from holdfair.runs.folder import WORK, require_same, staged
from holdfair.runs.run import KINDS, PREDICTIONS, SAMPLES, WEIGHTS, Run

_FEWEST_REAL_ROWS = 8
_RECORD = "samples.json"


class Diffusion(Trainer):
    """Trains a diffusion model, which is class-conditional if the rows have a label."""

    keeps_average = True

    def __init__(self, job: Job, saved: Path | None = None, work: Path | None = None) -> None:
        super().__init__(job, saved, work)
        assert job.encoding.image
        self.loss_fn = self.denoising = Denoising(build_scheduler(job.settings).alphas_cumprod)
        self.shape = job.encoding.image

    def noised_classifier(self) -> nn.Module:
        held = self.job.splits["holdout"]
        target = self._repair[0].get("target")
        return fit_noised_classifier(
            self.feed(self.job.train),
            self.feed(held, training=True),
            self.denoising,
            self.classes,
            self.settings,
            matching_weights(groups_of(held.groups), target) if target else None,
            next(checkpoints_in(self.work and self.work / "noised-classifier")),
        )

    @cached_property
    def _repair(self) -> tuple[dict[str, Any], Any]:
        """The repair's record. A generator borrows no rows, and only reweights the groups."""
        job = self.job
        repair = weight_repair(self.groups, job.splits["holdout"].groups, self.settings, job.target)
        if repair.get("applied") != "resample":
            return {}, ()
        log.info("The holdout's rows are drawn in the target's shares.")
        return repair, ()

    @cached_property
    def extractor(self) -> Extractor:
        return load_extractor(self.settings.extractor, self.feed(self.job.evaluated))

    def check_measurable(self) -> None:
        if len(self.job.evaluated) < _FEWEST_REAL_ROWS:
            raise HoldfairError(
                f"Distances need {_FEWEST_REAL_ROWS} real images or more in --test."
            )
        self.extractor.real_features(self.feed(self.job.evaluated))

    def make_model(self, heads: int = 1) -> nn.Module:
        if heads != 1:
            raise HoldfairError(
                f"This guide needs {heads} heads, and a U-Net has one. Use another."
            )
        return build_unet(self.shape.side, self.shape.channels, self.classes, self.settings)

    def finish(self, model: nn.Module, picks: NDArray[np.float64], folder: Path) -> dict[str, Any]:
        save_weights(model.eval(), folder / WEIGHTS)
        self._save_pipeline(model, folder)
        self._save_short_kinds(folder)

        # Conditioning takes the class mix out of the model, so sampling has to put it back.
        train, class_shares = self.job.train, {}
        if train.labels is not None:
            totals = np.bincount(train.labels, picks, len(train.classes))
            class_shares = dict(zip(train.classes, (totals / totals.sum()).tolist(), strict=True))
        labels = class_plan(class_shares, self.settings.samples)
        chunks = generate(model, self.shape, labels, self.settings, folder / WORK)
        images = np.concatenate(list(chunks))
        contact_sheet(images[:64]).save(folder / SAMPLES)

        ids = np.arange(len(images))
        digests = ids.astype(np.uint64)
        samples = Split(images, ids, digests, labels, train.classes, pd.DataFrame(index=ids))
        guesses, metrics = self._measure(samples)
        guesses = guesses.rename_axis("row").reset_index(allow_duplicates=True)
        guesses.to_parquet(folder / PREDICTIONS)
        return metrics | {"class_shares": class_shares}

    def _save_pipeline(self, model: nn.Module, folder: Path) -> None:
        from diffusers import ConsistencyModelPipeline, DDPMPipeline

        # ConsistencyModelPipeline is diffusers' only pipeline that passes class ids to a U-Net.
        pipeline = ConsistencyModelPipeline if self.job.train.classes else DDPMPipeline
        pipeline(model, build_scheduler(self.settings)).save_pretrained(folder)
        for path in folder.glob("unet/*.safetensors"):
            share_like_other_files(path)

    def _save_short_kinds(self, folder: Path) -> None:
        """Save typical images of each cluster that the holdout is short of, for the report."""
        kinds = self.used.details.get("kinds", ()) if self.used else ()
        if lines := [np.resize(kind["examples"], 8) for kind in kinds if kind["short"]]:
            rows = pd.Index(self.job.train.names["row"]).get_indexer(np.concatenate(lines))
            contact_sheet(self.job.train.inputs(rows)).save(folder / KINDS)

    def _target_by(self, attributes: Sequence[str]) -> dict[str, float] | None:
        """The shares that the user asked for. Without any, samples are set against equal ones."""
        job, trained = self.job, self.job.train.groups
        if job.target == "auto" or not set(attributes) <= set(trained):
            return None
        shares = job.target if isinstance(job.target, dict) else target_shares(job.target, trained)
        weights = matching_weights(groups_of(trained), shares)
        return implied_shares(weights, groups_of(trained[list(attributes)]))

    def _measure(self, samples: Split) -> tuple[pd.DataFrame, dict[str, Any]]:
        real, settings = self.job.evaluated, self.settings
        features = (
            self.extractor.real_features(self.feed(real)),
            self.extractor.features(self.feed(samples)),
        )
        name = self.extractor.distance_name
        if not len(real.groups.columns):
            overall = generative_metrics(*features, distance_name=name)
            return samples.groups, overall | {"attribute": None, "attributes": []}

        labelled = self.job.pool or self.job.train
        guess = fit_attribute_classifier(labelled, settings.attribute_steps, self.device)
        real_guesses, guesses = guess(real), guess(samples)

        def by(*attributes: str) -> dict[str, Any]:
            frames = real.groups, real_guesses, guesses
            truth, *guessed = (groups_of(frame[list(attributes)]) for frame in frames)
            return {"attribute": " & ".join(attributes)} | generative_metrics(
                *features,
                real_groups=truth,
                real_guesses=guessed[0],
                generated_guesses=guessed[1],
                target=self._target_by(attributes),
                distance_name=name,
                group_size=settings.group_size,
            )

        alone = [by(name) for name in guesses] if guesses.shape[1] > 1 else []
        return guesses, by(*guesses) | {"attributes": alone}


def fit_attribute_classifier(
    real: Split, steps: int, device: torch.device
) -> Callable[[Split], pd.DataFrame]:
    """A function that guesses each image's attributes.

    It learns from equal shares of every group, with a fixed seed, so that every model that is
    compared on these rows meets the same classifier.
    """
    groups = groups_of(real.groups)
    real = replace(real, labels=groups.codes.astype(np.int64), classes=tuple(groups.categories))
    feed = SplitFeed(real, device)
    make_model = partial(build_classifier, "cnn", feed.sample(), len(real.classes))
    model = loop.initialise(make_model, 0, device)
    key = fingerprint(VERSIONS["cache"], real.fingerprint, steps)

    def fit(path: Path) -> None:
        evenly = matching_weights(groups, dict.fromkeys(real.classes, 1.0))
        balanced = SplitFeed(real.take(resampled(evenly, len(real), seed=0)), device)
        settings = Settings(steps=steps, batch_size=64, learning_rate=3e-3)
        with process_group.alone():
            list(loop.train(model, Uniform(), balanced, settings, title="Attribute classifier"))
        save_weights(model, path)

    path = cache_folder("attribute-classifiers") / f"{key}.safetensors"
    load_weights(model, made_once(path, fit))
    _, example_rows = np.unique(groups.codes, return_index=True)

    def guess(images: Split) -> pd.DataFrame:
        codes = class_probabilities(model, SplitFeed(images, device)).argmax(axis=1)
        return real.groups.iloc[example_rows[codes]].reset_index(drop=True)

    return guess


def sample_images(
    run: Run | Location,
    count: int,
    *,
    out: Location,
    only_class: str | None = None,
    **options: Unpack[SamplingOptions],
) -> None:
    """Write PNG files, and a `samples.csv` that names them, as `holdfair sample` does.

    Args:
        run: A generator's run, or its folder.
        count: The number of images.
        out: The new folder for them.
        only_class: The one class to draw, from a conditional model.
        **options: `seed`, `solver`, `sampling_steps` and `temperature`.

    Returns:
        Nothing.

    Examples:
        >>> from PIL import Image
        >>> Path("greys").mkdir()
        >>> for grey in range(20):
        ...     Image.new("L", (8, 8), grey).save(f"greys/{grey}.png")
        >>> tiny = {"steps": 1, "width": 8, "samples": 20, "sampling_steps": 1}
        >>> run = hf.train_model("greys", "greys", out="run", model="unet", guide="uniform", **tiny)
        >>> hf.sample_images(run, 2, out="drawn")
    """
    run, folder = run if isinstance(run, Run) else Run.open(run), Path(out)
    shape, classes = run.record.encoding.image, run.record.encoding.classes
    if not run.record.settings.generates or shape is None:
        raise HoldfairError(f"{run.folder} holds a classifier. Use `holdfair predict` with it.")
    changes = {name: value for name, value in options.items() if value is not None}
    changes["samples"] = count
    settings = Settings.resolve(plain(run.record.settings) | changes, images=True)
    shares = run.metrics["class_shares"]
    if only_class is not None:
        if only_class not in classes:
            unlabelled = "It was trained without --label."
            remedy = suggestion(only_class, classes) if classes else unlabelled
            raise HoldfairError(f"The model has no class {only_class!r}. {remedy}")
        shares = {name: float(name == only_class) for name in classes}
    labels = class_plan(shares, settings.samples)

    unet = build_unet(shape.side, shape.channels, len(classes), settings)
    load_weights(unet, run.file(WEIGHTS))
    table = pd.DataFrame({"file": [f"{index:06}.png" for index in range(settings.samples)]})
    if labels is not None:
        table["label"] = pd.Categorical.from_codes(labels, classes)
    identity = {
        "weights": run.record.checksums[WEIGHTS],
        "class": only_class,
        "settings": plain(settings),
    }
    if process_group.from_first(lambda: _holds(folder, identity)):
        log.info("%s already holds these images.", folder)
        return
    with process_group.folder_of_first(staged(folder, _RECORD, identity)) as stage:
        chunks = generate(unet.eval().to(best_device()), shape, labels, settings, stage / WORK)
        for name, pixels in zip(table["file"], chain.from_iterable(chunks), strict=True):
            if process_group.rank() == 0:
                as_image(pixels).save(stage / name)
        write_table(table, stage / "samples.csv")
        write_json(stage / _RECORD, {"format": VERSIONS["samples"], "made_from": identity})


def _holds(folder: Path, identity: Mapping[str, Any]) -> bool:
    if is_finished := (folder / _RECORD).exists():
        stored = read_versioned(folder / _RECORD, "samples").get("made_from", {})
        require_same(folder, "set of images", stored, identity)
    return is_finished
