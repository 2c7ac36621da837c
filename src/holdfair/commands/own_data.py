"""References from a user's own data sets and model. Only a network needs torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from holdfair.commands.estimator_data import estimator_data
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.progress import log
from holdfair.core.seeds import Stream, derive
from holdfair.core.settings import Objective, Repair, Settings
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
    from holdfair.guided.network_learner import Network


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
    """Fit a fresh `make_model()` on the holdout, and record its loss on each training row.

    Each set is a torch or Hugging Face data set, or a tuple of arrays such as `(inputs, classes)`.
    Give `train` without random augmentation, since each row is scored once; `holdout` may have it.
    The model can be much smaller than the one that you will train. torch's global generator is
    left as it was.

    `make_model` may instead be a scikit-learn classifier or pipeline, of which clones are fitted.
    Each set is then `(X, y)`, and `X` reaches it as it is: a data frame, a sparse matrix, an array
    or a list of texts. It needs `predict_proba`, and for most repairs `sample_weight`.

    `repair="auto"` makes up for what the holdout lacks; the default is the published method. A
    repair aims at `target`'s shares of the `groups`, which default to the classes, and the
    result's `repair` says what was done. `by_group` fits a model for each group, for `Reducr`.

    With `path`, the reference is saved there, and later calls load it instead of fitting. A saved
    reference that was made from other data, or with another repair, is refused.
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
        from holdfair.guided.references.user_data import network_splits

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
    """A holdout for `Reweight`, `Forml` or `DivDis`, drawn in `target`'s shares.

    Short groups are topped up with training rows whose labels pass vetting. The arguments are
    those of `fit_reference`, and the result's `repair` says what was done.
    """
    from holdfair.guided.holdout import holdout_with
    from holdfair.guided.references.user_data import network_splits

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

    `train` and `holdout` are arrays, data frames or data sets, of features or of images with
    channels first. Given the groups of both, the weights imply the holdout's shares exactly, or
    `target`'s with `repair="auto"`; with `match_groups=False` the groups are only reported on.
    `flatten` raises weights to a power and `clip` caps them. The result's `details` hold the
    effective sample and the implied shares.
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


def users_network(
    make_model: Callable[[], nn.Module],
    settings: Settings,
    device: Any,
    loss_fn: LossFn | None = None,
) -> Network:
    import torch

    from holdfair.core.devices import best_device
    from holdfair.guided.feeds import Feeds
    from holdfair.guided.losses import cross_entropy, objective_of
    from holdfair.guided.network_learner import Network

    loss_fn = loss_fn or cross_entropy
    if is_estimator(make_model):
        raise HoldfairError("Holdout batches are for a network. Give a function that builds one.")
    if isinstance(make_model, torch.nn.Module):
        raise HoldfairError("make_model must build a new model. Pass `lambda: Net()`, not `Net()`.")
    settings = replace(settings, seed=derive(settings.seed, Stream.REFERENCE))
    if objective_of(loss_fn) is not Objective.CLASSES:  # the robust loss needs log-likelihoods
        settings = replace(settings, reference_criterion="loss")
    return Network(make_model, settings, Feeds(torch.device(device or best_device())), loss_fn)
