"""The command `fit`: one table of doubtful labels and some checks in, one model out."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from holdfair.commands.inputs import fitting_inputs
from holdfair.core.draws import Positions
from holdfair.core.options import FitOptions, Location, Names
from holdfair.core.progress import log
from holdfair.guided.job import learner_for
from holdfair.io.sets import Sets
from holdfair.labels.data import LabelledData, TrainingSet
from holdfair.labels.label_model import fit_label_model
from holdfair.runs.folder import WORK
from holdfair.runs.inputs import RunInputs
from holdfair.runs.pages import reported
from holdfair.runs.predictions import check_measurable, write_predictions
from holdfair.runs.reference import kept_reference
from holdfair.runs.run import REFERENCE, Run
from holdfair.runs.saving import Outcome, trained_once


def fit_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    **options: Unpack[FitOptions],
) -> Run:
    """Train the best model that these labels allow into the folder `out`, as `holdfair fit` does.

    The learner is `trees` for a table, and `linear` for text and images, unless `model` names one.
    It trains on labels that the holdout corrected if those do better on the holdout, and plainly
    otherwise. If a threshold of 0.5 would hardly find a rare class, it chooses a better one.
    The arguments are those of `train_model`.
    """
    sets, given = Sets.of(train, holdout, test=test, label=label, group=group, **options)
    if "holdout" not in sets.rows:
        log.warning("Without a --holdout of trusted rows, no label can be corrected.")
    run = fitting_inputs(sets, given)
    return reported(trained_once(run, Path(out), partial(_fit, run)))


def _fit(run: RunInputs, folder: Path) -> None:
    check_measurable(run)
    run, started = run.with_recipe(folder / WORK).as_model_reads(), time.perf_counter()
    learner = learner_for(run.settings, run.train, folder / WORK / "fit")
    splits = {role: learner.prepared(each) for role, each in run.splits.items()}
    reference, given = None, TrainingSet(splits["train"])
    if "holdout" in splits:
        data = LabelledData(splits["train"], splits["holdout"])
        fit = partial(fit_label_model, data, learner, run.settings.seed, run.target)
        sets, saved = (data.train, data.holdout), folder / WORK / REFERENCE
        reference = kept_reference("chosen_label", *sets, "none", lambda: fit().stored(), saved)
        given = data.training_set(reference.values, reference.details)
    labelled = time.perf_counter()
    model = learner.fit(given.rows, targets=given.targets, weights=given.weights)
    seconds = {"reference": labelled - started, "train": time.perf_counter() - labelled}
    model.save(folder)

    def predict(role: str, rows: Positions) -> NDArray[np.float32]:
        return np.exp(model.log_probabilities(splits[role].take(rows)))

    concerns = write_predictions(run, predict, reference, given.targets is not None, folder)
    outcome = Outcome.of_one_fit(run, model, given.weights, concerns, reference, seconds)
    replace(outcome, minds_rare_class=True).save(run, folder)
