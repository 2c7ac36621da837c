"""References from a user's own data sets and model. Only a network needs torch."""

from __future__ import annotations

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from holdfair.commands.estimator_data import estimator_data
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.progress import log
from holdfair.core.settings import Repair, Settings
from holdfair.guided.references.fitting import reference_of
from holdfair.guided.references.problem import Problem
from holdfair.io.targets import Target
from holdfair.model.estimator import is_estimator
from holdfair.runs.reference import Reference

if TYPE_CHECKING:
    import torch
    from torch import nn

    from holdfair.guided.holdout import Holdout
    from holdfair.guided.losses import LossFn


def fit_reference(
    make_model: Callable[[], nn.Module] | Any,
    train: Any,
    holdout: Any,
    *,
    loss_fn: LossFn | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    repair: str = "none",
    groups: Any = None,
    holdout_groups: Any = None,
    by_group: bool = False,
    target: Target = "auto",
    steps: int = 1000,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: torch.device | str | None = None,
    path: str | PathLike[str] | None = None,
) -> Reference:
    """Fit a fresh model on the holdout, and record its loss on each training row.

    The model can be much smaller than the one that you will train. torch's global generator is
    left as it was. A scikit-learn classifier needs no torch: each set is then `(X, y)`, and `X`
    reaches its clones as it is. It needs `predict_proba`, and for most repairs `sample_weight`.

    Args:
        make_model: Builds a new network, or is a scikit-learn classifier or pipeline.
        train: A torch or Hugging Face data set, or a tuple of arrays such as `(inputs, classes)`.
            Each row is scored once, so give it without random augmentation.
        holdout: The trusted rows, in the same form. They may be augmented.
        loss_fn: Gives each row's loss from `(model, data)`. The default is cross-entropy.
        collate_fn: Joins rows into a batch.
        repair: `"auto"` makes up for what the holdout lacks. The default is the published method.
        groups: Each training row's group, for a repair. By default, it is the row's class.
        holdout_groups: The same for the holdout.
        by_group: Fit a model for each group, for `Reducr`.
        target: The groups' shares to serve: `"auto"`, `"equal"`, `"train"`, a file or a mapping.
        steps: The number of optimiser steps.
        batch_size: The rows in each step.
        learning_rate: The optimiser's step size.
        seed: Fixes every draw.
        device: Where to train. By default, it is the best at hand.
        path: A file to save the result in. Later calls load it, and refuse one of other data.

    Returns:
        The reference, whose `values` are the losses, and whose `repair` says what was done.

    Examples:
        >>> hf.fit_reference(make_model, train, holdout, steps=5).values.shape
        (280,)
    """
    settings = _settings(repair, steps, batch_size, learning_rate, seed)
    sets, both, saved = (train, holdout), (groups, holdout_groups), Path(path) if path else None
    if is_estimator(make_model):
        estimator, train, holdout = estimator_data(make_model, sets, both, seed)
        problem = Problem(estimator, train, holdout, settings, target)
        if by_group or repair not in ("none", "quotas"):
            estimator.require_weights("`by_group`" if by_group else f"the repair {repair!r}")
        usual = Settings(repair=settings.repair, seed=seed)
        if loss_fn or collate_fn or device or settings != usual:
            log.warning("An estimator has no use for a loss, a device or an optimiser's settings.")
    else:
        from holdfair.guided.references.user_data import network_splits, users_network

        network = users_network(make_model, settings, device, loss_fn)
        splits = network_splits(network, sets, both, collate_fn, saved)
        problem = Problem(network, *splits, settings, target)
    kind = "group_loss" if by_group else "irreducible_loss"
    return reference_of(kind, problem.train, problem.holdout, repair, lambda: problem, saved)


def repair_holdout(
    make_model: Callable[[], nn.Module],
    train: Any,
    holdout: Any,
    *,
    loss_fn: LossFn | None = None,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    groups: Any = None,
    holdout_groups: Any = None,
    target: Target = "auto",
    steps: int = 1000,
    batch_size: int = 32,
    learning_rate: float = 1e-3,
    seed: int = 0,
    device: torch.device | str | None = None,
) -> Holdout:
    """Make a holdout for `Reweight`, `Forml` or `DivDis` that is drawn in the target's shares.

    Short groups are topped up with training rows whose labels pass vetting.

    Args:
        make_model: Builds a new network.
        train: A data set or a tuple of arrays, as for `fit_reference`.
        holdout: The trusted rows, in the same form.
        loss_fn: Gives each row's loss from `(model, data)`. The default is cross-entropy.
        collate_fn: Joins rows into a batch.
        groups: Each training row's group, or a mapping from several attributes to theirs.
        holdout_groups: The same for the holdout.
        target: The groups' shares to serve: `"auto"`, `"equal"`, `"train"`, a file or a mapping.
        steps: The number of optimiser steps.
        batch_size: The rows in each step.
        learning_rate: The optimiser's step size.
        seed: Fixes every draw.
        device: Where to train. By default, it is the best at hand.

    Returns:
        The holdout, whose `repair` says what was done.

    Examples:
        >>> guide = hf.Reweight(hf.repair_holdout(make_model, train, holdout, steps=5))
    """
    from holdfair.guided.holdout import holdout_with
    from holdfair.guided.references.user_data import network_splits, users_network

    settings = _settings("auto", steps, batch_size, learning_rate, seed)
    network = users_network(make_model, settings, device, loss_fn)
    sets = network_splits(network, (train, holdout), (groups, holdout_groups), collate_fn)
    problem = Problem(network, *sets, settings, target)
    lent = reference_of("borrowed", *sets, "auto", lambda: problem)
    return holdout_with(problem, network.feeds, lent.repair, lent.values)


def fit_weights(
    train: Any,
    holdout: Any,
    *,
    repair: str = "none",
    groups: Any = None,
    holdout_groups: Any = None,
    target: Target = "auto",
    match_groups: bool = True,
    sharpen: bool = False,
    flatten: float = 1.0,
    clip: float | None = None,
    seed: int = 0,
) -> Reference:
    """Estimate how much likelier each training row is in the holdout. No labels are needed.

    Args:
        train: An array, data frame or data set, of features or of images with channels first.
        holdout: The trusted rows, in the same form.
        repair: `"auto"` aims at `target`'s shares in place of the holdout's.
        groups: Each training row's group, or a mapping from several attributes to theirs.
        holdout_groups: The same for the holdout.
        target: The groups' shares to serve: `"auto"`, `"equal"`, `"train"`, a file or a mapping.
        match_groups: Make the weights imply those shares exactly, or else only report on groups.
        sharpen: In place of balancing, favour the rows that show one hidden group most clearly.
        flatten: A power to raise the weights to.
        clip: The largest weight.
        seed: Fixes every draw.

    Returns:
        The weights, as a reference whose `details` hold the effective sample and implied shares.

    Examples:
        >>> scores = people[["score"]]
        >>> weights = hf.fit_weights(scores, scores[:120] + 1).values
        >>> bool(weights[scores["score"] > 0].mean() > 1)
        True
    """
    from holdfair.guided.references.user_data import dataset_splits, matched

    tempering: Any = {"sharpen": sharpen, "flatten": flatten, "clip": clip}
    settings = Settings(repair=_known(repair), match_groups=match_groups, seed=seed, **tempering)
    sets = dataset_splits(matched((train, holdout)), (groups, holdout_groups))
    return reference_of("weight", *sets, repair, lambda: Problem(None, *sets, settings, target))


def _settings(repair: str, steps: int, batch_size: int, rate: float, seed: int) -> Settings:
    optimiser: Any = {"steps": steps, "batch_size": batch_size, "learning_rate": rate}
    return Settings(repair=_known(repair), seed=seed, **optimiser)


def _known(repair: Any) -> Repair:
    if repair not in (known := get_args(Repair)):
        raise HoldfairError(f"Unknown repair {repair!r}. {suggestion(str(repair), known)}")
    return repair
