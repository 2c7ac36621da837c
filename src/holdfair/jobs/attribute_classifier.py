"""The classifier that gives a generated image its group."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from holdfair.core.attributes import groups_of
from holdfair.core.files import cache_folder, made_once
from holdfair.core.fingerprint import fingerprint
from holdfair.core.formats import VERSIONS
from holdfair.core.settings import Settings
from holdfair.core.split import Split
from holdfair.data.draws import resampled
from holdfair.guides.uniform import Uniform
from holdfair.metrics.weights import matching_weights
from holdfair.models import build_classifier
from holdfair.parallel import process_group
from holdfair.training import loop
from holdfair.training.feeds import SplitFeed
from holdfair.training.inference import class_probabilities
from holdfair.training.weights import load_weights, save_weights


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
