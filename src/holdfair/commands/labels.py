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
    probabilities: Any = None,
    **options: Unpack[ReferenceOptions],
) -> LabelCheck:
    """Estimate whose training labels are wrong, and which, as `holdfair labels` does.

    The arguments are those of `fit_model`. With `id`, holdout rows that are training rows with a
    second label are recognised, and give much narrower intervals.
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
    width, run = Framing(interval_width=interval_width).interval_width, fitting_inputs(sets, given)
    positive = run.positive_id
    found = fit_label_model(*labelled_data(run), run.settings.seed, probabilities=probabilities)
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
    """Correct the training labels by the holdout's. The result's `values` are soft labels.

    Train on them with `Relabel`, or with any tool that takes probabilities as targets. Where the
    holdout has training rows that were checked again, give each row's id in `ids` and
    `holdout_ids`. The other arguments are those of `fit_reference`. Four models are fitted.
    """
    sets, both, saved = (train, holdout), (groups, holdout_groups), Path(path) if path else None
    learner: Learner
    if is_estimator(make_model):
        learner, *splits = estimator_data(make_model, sets, both, seed)
        data = LabelledData.of(*splits)
    else:
        from holdfair.commands.own_data import users_network
        from holdfair.guided.references.user_data import flat_inputs, matched, network_splits

        settings = Settings(
            steps=steps, batch_size=batch_size, learning_rate=learning_rate, seed=seed
        )
        learner = network = users_network(make_model, settings, device)
        pair = network_splits(network, sets, both, collate_fn, saved)
        data = LabelledData(*pair, flat_inputs(matched(sets)))
    sampling = sampling_of(len(data.holdout), inclusion_probability, round, drawn)
    data = with_ids(
        replace(data, holdout=replace(data.holdout, sampling=sampling)), ids, holdout_ids
    )

    def fit() -> Values:
        return with_findings(fit_label_model(data, learner, seed), corrected=True)

    return kept_reference("soft_label", data.train, data.holdout, "none", fit, saved)
