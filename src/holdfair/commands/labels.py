"""The command `labels`, for Python."""

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

from holdfair.commands.estimator_data import estimator_data, sampling_of, with_ids
from holdfair.commands.inputs import fitting_inputs, labelled_data
from holdfair.core.errors import HoldfairError
from holdfair.core.options import Names, ReferenceOptions
from holdfair.core.settings import Settings
from holdfair.io.sets import Sets
from holdfair.labels.data import LabelledData
from holdfair.labels.label_model import fit_label_model
from holdfair.labels.rates import with_findings
from holdfair.labels.result import LabelCheck, label_check
from holdfair.metrics.framing import Framing
from holdfair.model.estimator import is_estimator
from holdfair.model.learner import Learner
from holdfair.runs.reference import Reference, Values, kept_reference


def check_labels(
    train: Any,
    holdout: Any = None,
    *,
    label: str | None = None,
    group: Names = (),
    interval_width: float | None = None,
    max_error: float | None = None,
    quality: str = "fast",
    probabilities: Any = None,
    **options: Unpack[ReferenceOptions],
) -> LabelCheck:
    """Estimate whose training labels are wrong, and which, as `holdfair labels` does.

    With `id`, holdout rows that are training rows with a second label are recognised, and give
    much narrower intervals.

    Args:
        train: The training rows: a path, a data frame or a Hugging Face data set.
        holdout: Checked rows, in any of the same forms, or a list of such sets.
        label: The column of labels. A list, or a pattern such as `"by_*"`, names several sources.
        group: The column of groups, or several. By default, the classes are the groups.
        interval_width: Say how many more checks would give intervals this wide.
        max_error: Say which rows can be accepted unchecked, at this share of errors.
        quality: `"best"` reads text and images with the encoder that `fit_model` then takes.
        probabilities: Out-of-fold probabilities of your own, by training row and sorted class.
        **options: Those of `fit_model`.

    Returns:
        Each group's error rates, the `biases` and `sources` found, and a verdict on all `rows`.

    Examples:
        >>> hf.check_labels(people, checks, **columns).biases[0].group
        'south'
    """
    sets, given = Sets.of(train, holdout, label=label, group=group, **options)
    if sets.split:
        raise HoldfairError(
            "Rows that --split draws have the file's own labels, so they cannot check them. Check "
            "the rows that `holdfair plan --recheck` chooses, and give them as --holdout."
        )
    if "holdout" not in sets.rows and not sets.votes:
        raise HoldfairError(
            "Labels are judged by a holdout of checked rows. Give --holdout, or --truth."
        )
    width = Framing(interval_width=interval_width).interval_width
    run = fitting_inputs(sets, {**given, "quality": quality})
    positive = run.positive_id
    found = fit_label_model(*labelled_data(run), run.settings.seed, run.target, probabilities)
    return label_check(found, str(sets.label), positive, width, max_error)


def fit_labels(
    make_model: Any,
    train: Any,
    holdout: Any,
    *,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    groups: Any = None,
    holdout_groups: Any = None,
    ids: Any = None,
    holdout_ids: Any = None,
    inclusion_probability: Any = None,
    round: Any = None,
    drawn: str | None = None,
    steps: int = 1000,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: Any = None,
    path: str | PathLike[str] | None = None,
) -> Reference:
    """Correct the training labels by the holdout's. Four models are fitted.

    Args:
        make_model: Builds a new network, or is a scikit-learn classifier.
        train: As for `fit_reference`. A classifier's `y` may have a column for each source.
        holdout: The trusted rows, in the same form.
        collate_fn: Joins rows into a batch.
        groups: Each training row's group, or a mapping from several attributes to theirs.
        holdout_groups: The same for the holdout.
        ids: Each training row's id, by which rows that were checked again are matched.
        holdout_ids: The same for the holdout.
        inclusion_probability: The chance that each checked row had of being checked.
        round: The round in which each holdout row was checked.
        drawn: How the holdout was chosen, if it has no `inclusion_probability`.
        steps: The number of optimiser steps.
        batch_size: The rows in each step.
        learning_rate: The optimiser's step size.
        seed: Fixes every draw.
        device: Where to train. By default, it is the best at hand.
        path: A file to save the result in, from which later calls load it.

    Returns:
        A reference whose `values` are soft labels, for `Relabel` or any tool that takes them.

    Examples:
        >>> hf.fit_labels(make_model, train, holdout, steps=5).values.shape
        (280, 2)
    """
    sets, both, saved = (train, holdout), (groups, holdout_groups), Path(path) if path else None
    learner: Learner
    if is_estimator(make_model):
        learner, *splits = estimator_data(make_model, sets, both, seed)
        data = LabelledData.of(*splits)
    else:
        from holdfair.guided.references import user_data

        settings = Settings(
            steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed
        )
        learner = network = user_data.users_network(make_model, settings, device)
        pair = user_data.network_splits(network, sets, both, collate_fn, saved)
        data = LabelledData(*pair, user_data.flat_inputs(sets))
    sampling = sampling_of(len(data.holdout), inclusion_probability, round, drawn)
    data = replace(data, holdout=replace(data.holdout, sampling=sampling))
    data = with_ids(data, ids, holdout_ids)

    def fit() -> Values:
        return with_findings(fit_label_model(data, learner, seed), corrected=True)

    return kept_reference("soft_label", data.train, data.holdout, "none", fit, saved)
