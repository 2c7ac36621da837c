"""The command `fit`: one table of doubtful labels and some checks in, one model out."""

import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.core.draws import Positions
from holdfair.core.objects import to_array
from holdfair.core.options import FitOptions, Location, Names
from holdfair.core.progress import log
from holdfair.core.settings import BLEND
from holdfair.io.sets import Sets
from holdfair.labels.cross_fitting import Fold, cross_fitted, stacked
from holdfair.labels.data import TrainingSet
from holdfair.labels.label_model import LabelModel, fit_label_model
from holdfair.labels.rates import with_findings
from holdfair.model.blend import members_for
from holdfair.model.estimator import as_estimator
from holdfair.model.learner import Fitted
from holdfair.runs.folder import WORK
from holdfair.runs.inputs import RunInputs
from holdfair.runs.pages import reported
from holdfair.runs.predictions import (
    Scorer,
    check_measurable,
    write_cross_fitted,
    write_predictions,
)
from holdfair.runs.reference import kept_reference
from holdfair.runs.run import Run
from holdfair.runs.saving import Outcome, trained_once


def fit_model(
    train: Any,
    holdout: Any = None,
    test: Any = None,
    *,
    out: Location,
    label: str | None = None,
    group: Names = (),
    quality: str = "fast",
    probabilities: Any = None,
    **options: Unpack[FitOptions],
) -> Run:
    """Train the best model that these labels allow, as `holdfair fit` does.

    The learner is `trees` for a table, and `linear` for text and images. It trains on labels that
    the holdout corrected if those do better on the holdout, and plainly otherwise. If a threshold
    of 0.5 would hardly find a rare class, it chooses a better one.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Checked rows, in any of the same forms, or a list of such sets.
        test: Rows to measure on. Without them, the checked rows serve.
        out: The new folder for the run.
        label: The column of labels. A list, or a pattern such as `"by_*"`, names several sources.
        group: The column of groups, or several. By default, the classes are the groups.
        quality: `"best"` takes minutes, and a pretrained encoder for text, for a better model.
        probabilities: Out-of-fold probabilities of your own, by training row and sorted class.
        **options: The other flags, such as `truth`, `source`, `confidence`, `unlabelled`, `drawn`
            and `appeals`. `model` may be a scikit-learn classifier.

    Returns:
        The run, whose `metrics` has its figures. Its `estimator` is your own `model`, fitted.
            XGBoost takes only classes from 0, so it predicts their places in sorted order.

    Examples:
        >>> run = hf.fit_model(people, checks, model="linear", out="run", **columns)
        >>> run.to_frame()["group"].tolist()
        ['north', 'south']
    """
    sets, given = Sets.of(train, holdout, test=test, label=label, group=group, **options)
    if "holdout" not in sets.rows:
        log.warning("Without a --holdout of trusted rows, no label can be corrected.")
    run = fitting_inputs(sets, {**given, "quality": quality})
    if probabilities is not None:
        probabilities = to_array(probabilities, "probabilities")
        run = replace(run, own=run.own | {"probabilities": probabilities})
    fitted: list[Fitted] = []
    done = reported(trained_once(run, Path(out), lambda folder: fitted.append(_fit(run, folder))))
    if "model" not in run.own:
        return done
    if not fitted:  # the run was already saved, but an estimator never is, so fit it again
        with TemporaryDirectory() as scratch:
            fitted.append(_fit(run, Path(scratch)))
    return replace(done, estimator=as_estimator(fitted[0]))


def _fit(run: RunInputs, folder: Path) -> Any:
    check_measurable(run)
    run, started = run.with_recipe(folder / WORK).as_model_reads(), time.perf_counter()
    data, learner = labelled_data(run, folder / WORK / "fit")
    is_blend, found, reference = run.settings.model == BLEND, None, None
    is_split = "split" in run.sources  # a split-off holdout has unchecked labels
    if is_blend or (not is_split and (run.holdout or data.train.votes)):
        probabilities = run.own.get("probabilities")
        found = fit_label_model(data, learner, run.settings.seed, run.target, probabilities)
    if found and not is_split:
        findings = partial(with_findings, found)
        reference = kept_reference("chosen_label", data.train, data.holdout, "none", findings)
        given = data.training_set(reference.values, reference.details)
    else:
        given = TrainingSet(data.both if is_split and run.test else data.train)
    labelled = time.perf_counter()
    if found and is_blend:
        model, scorer, folds = _blend(run, found, given, folder / WORK / "fine-tuning")
    else:
        model = given.fitted_by(learner)
        scorer = Scorer.of_one_fit(run, learner, given, model)
        folds = cross_fitted(found, learner, model.details) if found else ()
    seconds = {"reference": labelled - started, "train": time.perf_counter() - labelled}
    model.save(folder)
    predicted = write_predictions(run, scorer, reference, folder)
    if found and run.holdout and not (run.test or is_split):
        predicted = replace(predicted, obstacle=found.obstacle)
        if not found.obstacle:
            write_cross_fitted(run, found, folds, folder)
            predicted = replace(predicted, evaluated_on="checks")
    weights = given.weights if len(given.rows) >= len(run.train) else data.is_labelled.astype(float)
    outcome = Outcome.of_one_fit(run, model, weights, predicted, reference, seconds)
    if run.encoder:
        from holdfair.core.devices import best_device, describe

        outcome = replace(outcome, device=describe(best_device()))
    replace(outcome, minds_rare_class=True).save(run, folder)
    return model


def _blend(
    run: RunInputs, found: LabelModel, given: TrainingSet, work: Path
) -> tuple[Any, Scorer, Iterable[Fold]]:
    learners = members_for(run.settings.seed, run.encoder, run.encoder_recipe, len(run.train), work)
    is_split = "split" in run.sources
    model, as_if_new, folds = stacked(found, learners, pools_sets=is_split and bool(run.test))
    measured = "holdout" if is_split and not run.test else "test"

    def predict(role: str, rows: Positions) -> NDArray[np.float32]:
        if role == measured:
            return np.exp(model.log_probabilities(run.splits[role].take(rows)))
        return as_if_new(rows + len(run.train) * (role == "holdout"))

    return model, Scorer(predict, as_if_new, given.targets is not None), folds
