"""FairGen: the guide, each training row's density ratio toward the holdout, and its repair."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import brentq
from torch import Tensor, nn

from holdfair.core import process_group
from holdfair.core.attributes import groups_of
from holdfair.core.devices import best_device, seeded
from holdfair.core.draws import effective_share, implied_shares, matching_weights
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.progress import log
from holdfair.core.settings import Settings
from holdfair.core.values import as_categories, in_natural_order
from holdfair.generation.balancing import balanced, sharpened
from holdfair.generation.membership import (
    Floats,
    Kinds,
    calibrated,
    condensed,
    membership_scores,
    separation,
)
from holdfair.guided.batch import Batch
from holdfair.guided.descriptors import describe_rows
from holdfair.guided.feeds import Feeds
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, Lookup, drawn_beside
from holdfair.guided.losses import LossFn, cross_entropy, row_losses
from holdfair.guided.references.problem import Problem, repair_record, require_auto_or_none
from holdfair.io.targets import Target, target_shares
from holdfair.model.dense import dense_features
from holdfair.runs.reference import Reference

_MOST_UNCOVERED = 0.25
_LEAST_EFFECTIVE_SHARE = 0.1
_MOST_SHORTFALL = 0.05
_FEWEST_ROWS = 10
_FEWEST_WITHIN_GROUP = 100


class FairGen(Guide):
    """Importance weighting toward the holdout (Choi et al., 2020).

    Multiplies each row's loss by how much likelier the row is in the holdout than in the training
    set, so the model learns the holdout's distribution, skew included. Published for GANs; it
    works with any loss that has one value for each row. A step costs what a uniform one does.

    Weights have mean 1 over the data set and never over a batch, so gradient accumulation is exact.

    Args:
        reference: The weights of `fit_weights`.
        holdout: Rows to train on too, at weight 1, as in the paper. They take the place of as large
            a share of each batch as they are of all the rows.
        loss_fn: Gives each row's loss from `(model, data)`, as in `Guide`.
        groups: Each training row's group, for the tally.

    Examples:
        >>> model = train_under(hf.FairGen(hf.fit_weights(train, holdout)))
    """

    reference_kind = "weight"
    trains = ("classifier", "generator")

    def __init__(
        self,
        reference: Reference,
        *,
        holdout: Any = None,
        loss_fn: LossFn = cross_entropy,
        groups: Any = None,
    ) -> None:
        super().__init__(loss_fn=loss_fn, groups=groups, reference=reference)
        self._weights = Lookup(reference, self.reference_kind)
        self._mean = float(reference.values.mean())
        self.holdout = None if holdout is None else _as_repaired(Holdout.of(holdout), reference)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        is_added = bench.settings.train_on_holdout and bench.settings.generates
        return cls(
            bench.reference(cls.reference_kind),
            holdout=bench.holdout(repaired=False) if is_added else None,
            loss_fn=bench.loss_fn,
            groups=bench.groups,
        )

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        if self.holdout is None:
            weights = self._tallied_weights(batch)
            return (weights * row_losses(self.loss_fn, model, batch)).mean()
        assert self._reference
        share = len(self.holdout.weights) / (len(self.holdout.weights) + len(self._reference))
        held = max(1, round(share * len(batch.rows)))
        kept = max(1, len(batch.rows) - held)
        ours = batch.take(slice(kept))
        both = ours.joined(drawn_beside(batch, self.holdout, self.tally.steps, held))
        losses, weights = row_losses(self.loss_fn, model, both), self._tallied_weights(ours)
        return (1 - share) * (weights * losses[:kept]).mean() + share * losses[kept:].mean()

    def _tallied_weights(self, batch: Batch) -> Tensor:
        weights = self._weights(batch.rows) / self._mean
        self.tally.add(batch.rows, weights)
        return weights


def _as_repaired(holdout: Holdout, reference: Reference) -> Holdout | None:
    """The holdout in the repair's shares, since its plain rows would bring the skew back."""
    if reference.repair.get("applied", "none") == "none":
        return holdout
    if holdout.groups is not None and "kinds" not in reference.details:
        return replace(
            holdout, weights=matching_weights(holdout.groups, reference.repair["target"])
        )
    log.warning("The holdout is not trained on: without groups, its rows would undo the repair.")
    return None


def row_weights(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each training row's density ratio. It is fitted on the rows' features, with no learner."""
    train, holdout, settings = problem.train, problem.holdout, problem.settings
    classes, feeds = None, Feeds(best_device())
    if settings.generates and train.labels is not None:
        classes = as_categories(train.labels), as_categories(holdout.labels)

    def fit() -> tuple[NDArray[np.float32], dict[str, Any]]:
        if hasattr(train.source, "iloc") or hasattr(train.source, "tocsr"):  # in a proxy run
            rows = dense_features(problem.both.inputs())
        else:
            with seeded(settings.seed, feeds.device):
                rows = describe_rows(feeds(train), feeds(holdout))
        return density_ratios(rows, train.groups, holdout.groups, settings, problem.target, classes)

    weights, details = process_group.from_first(fit)
    for kind in details.get("kinds", ()):  # convert positions to the file's row numbers
        kind["examples"] = train.names["row"].iloc[kind["examples"]].tolist()
    return weights, details


def density_ratios(
    features: Floats,
    train_groups: pd.DataFrame,
    holdout_groups: pd.DataFrame,
    settings: Settings,
    target: Target = "auto",
    classes: tuple[pd.Categorical, pd.Categorical] | None = None,
) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Weights of mean 1, and what they amount to. `features` has the training rows first.

    With both sets' `classes`, ratios are estimated within each class, for a conditional model.
    """
    rows = len(train_groups)
    if min(rows, len(holdout_groups)) < _FEWEST_ROWS:
        raise HoldfairError(
            f"Weights need {_FEWEST_ROWS} training and {_FEWEST_ROWS} holdout rows or more."
        )
    repair = weight_repair(train_groups, holdout_groups, settings, target, has_kinds=True)
    is_repaired, aim = repair.get("applied") == "resample", repair.get("target")
    features = condensed(features, settings.seed)
    is_matched = settings.match_groups and len(train_groups.columns)
    if strata := (groups_of(train_groups), groups_of(holdout_groups)) if is_matched else classes:
        shares = aim or implied_shares(np.ones(len(strata[1])), strata[1])
        weights, uncovered = _by_group(features, *strata, shares, settings)
    else:
        weights, uncovered = _by_row(features[:rows], features[rows:], settings)
    kinds = None if is_matched else Kinds.of(features, rows, settings.seed)
    if kinds and is_repaired:
        weights = kinds.restored(weights)
    weights = tempered(weights, settings.flatten, settings.clip)
    details: dict[str, Any] = {
        "effective_share": effective_share(weights),
        "uncovered": uncovered,
        "separation": separation(features[:rows], features[rows:], weights, settings.seed),
        "shares": {
            name: _shares(weights, train_groups[name], holdout_groups[name])
            for name in train_groups
        },
    }
    if kinds:
        details["kinds"] = kinds.records(weights)
    if repair:
        details["repair"] = repair
    _log_weights(details, rows, implied_shares(weights, groups_of(train_groups)) if aim else {})
    return weights.astype(np.float32), details


def _by_row(train: Floats, holdout: Floats, settings: Settings) -> tuple[Floats, float]:
    """The ratios, and the share of holdout rows that lie beyond nearly every training row."""
    from sklearn.metrics import roc_auc_score

    n, m = len(train), len(holdout)
    is_held = np.arange(n + m) >= n
    scores = membership_scores(np.concatenate([train, holdout]), is_held, settings.seed)
    # Three standard errors of the AUC. Without such evidence, the classifier's ratios are noise.
    if roc_auc_score(is_held, scores) - 0.5 < 3 * np.sqrt((n + m + 1) / (12 * n * m)):
        return balanced(np.ones(n), train, holdout, settings.seed), 0.0
    chance = calibrated(scores, is_held)[:n]
    ratios: Floats = chance / (1 - chance) + 1e-6
    if settings.sharpen:
        ratios = sharpened(ratios, scores, is_held)
    else:
        ratios = balanced(ratios / ratios.mean(), train, holdout, settings.seed)
    return ratios / ratios.mean(), float(np.mean(scores[n:] > np.quantile(scores[:n], 0.99)))


def _by_group(
    features: Floats,
    ours: pd.Categorical,
    theirs: pd.Categorical,
    shares: dict[str, float],
    settings: Settings,
) -> tuple[Floats, float]:
    """The weight that gives each group its share, times the density ratio within large groups."""
    train, holdout = features[: len(ours)], features[len(ours) :]
    weights = matching_weights(ours, shares)
    if not weights.any():
        raise HoldfairError(
            f"The holdout's groups, {listing(shares)}, are not among the training rows', "
            f"{listing(ours.categories)}. Spell each group alike in both."
        )
    uncovered = 0.0
    for group, share in shares.items():
        members, held = ours == group, theirs == group
        if min(members.sum(), held.sum()) >= _FEWEST_WITHIN_GROUP:
            within, beyond = _by_row(train[members], holdout[held], settings)
            weights[members] *= within
            uncovered += share * beyond
        elif not members.any():
            uncovered += share
    return weights, uncovered


def tempered(weights: Floats, flatten: float, clip: float | None) -> Floats:
    """Raise the weights to the power `flatten`, and scale them to mean 1 with none above `clip`."""
    weights = np.maximum(weights / weights.mean(), 1e-12) ** flatten
    weights /= weights.mean()
    if clip is None or weights.max() <= clip:
        return weights
    # Clipping lowers the mean, and scaling back up would lift the clipped weights past the limit.
    scale = brentq(lambda s: np.minimum(np.exp(s) * weights, clip).mean() - 1, 0, 50)
    return np.minimum(np.exp(scale) * weights, clip)


def _shares(weights: Floats, train: pd.Series, holdout: pd.Series) -> dict[str, dict[str, float]]:
    ours, theirs = as_categories(train), as_categories(holdout)
    columns = {
        "train": implied_shares(np.ones(len(ours)), ours),
        "holdout": implied_shares(np.ones(len(theirs)), theirs),
        "implied": implied_shares(weights, ours),
    }
    groups = in_natural_order([*ours.categories, *theirs.categories])
    return {g: {name: shares.get(g, 0.0) for name, shares in columns.items()} for g in groups}


def weight_repair(
    train: pd.DataFrame,
    holdout: pd.DataFrame,
    settings: Settings,
    target: Target,
    has_kinds: bool = False,
) -> dict[str, Any]:
    """The record of the repair to apply. It is empty if none is asked for."""
    asked = settings.repair
    if asked == "none":
        return {}
    require_auto_or_none(asked, "resample")
    if not (settings.match_groups and len(train.columns)):
        return _without_groups(asked, target, has_kinds)
    shares = target_shares(target, train, holdout)
    ours, theirs = groups_of(train), groups_of(holdout)
    reasons = ["The weights give each group the target's share, in place of the holdout's."]
    if lacking := [name for name, share in shares.items() if share and name not in ours.categories]:
        reasons.append(f"No weight can make up for {listing(lacking)}, which training lacks.")
    return repair_record(asked, "resample", reasons, shares, ours, theirs)


def _without_groups(asked: str, target: Target, has_kinds: bool) -> dict[str, Any]:
    """The repair without groups. `auto` does nothing: only the user knows which set is skewed."""
    if asked == "auto" and target == "auto":
        applied = "none"
        reason = (
            "Without groups to go by, the weights follow the holdout, with any skew that it has."
        )
    elif has_kinds and target in ("auto", "train"):
        applied = "resample"
        reason = (
            "Each kind of row keeps its share of the training rows. The holdout only says which "
            "rows of a kind count most."
        )
    else:
        raise HoldfairError(
            "This repair needs each row's group. Give --group, without --no-match-groups."
        )
    return {"asked": asked, "applied": applied, "reasons": [reason], "target": {}, "groups": []}


def _log_weights(details: dict[str, Any], rows: int, implied: dict[str, float]) -> None:
    """`implied` has the weighted shares of the groups that a repair's target names."""
    effective, repair = details["effective_share"], details.get("repair", {})
    log.info(f"Weights: an effective sample of {effective * rows:.0f} rows ({effective:.0%}).")
    if details["uncovered"] > _MOST_UNCOVERED or effective < _LEAST_EFFECTIVE_SHARE:
        log.warning(
            f"The training rows and the holdout barely overlap: {details['uncovered']:.0%} of "
            f"holdout rows resemble almost no training row, and the effective sample is "
            f"{effective:.0%}. Weights cannot make up for missing rows: add training rows like "
            "the holdout's."
        )
    if implied:
        _warn_if_short(implied, repair["target"], "the target")
    if repair.get("applied") == "resample":
        return
    for groups in details["shares"].values():
        weighted, held = ({g: groups[g][key] for g in groups} for key in ("implied", "holdout"))
        _warn_if_short(weighted, held, "the holdout")
    if short := [kind for kind in details.get("kinds", ()) if kind["short"]]:
        was, now = (sum(kind[key] for kind in short) for key in ("train", "implied"))
        log.info(
            f"The weights thin out {len(short)} of {len(details['kinds'])} kinds of row, from "
            f"{was:.0%} of training to {now:.0%}. To keep them, use --repair resample."
        )


def _warn_if_short(implied: dict[str, float], wanted: dict[str, float], whose: str) -> None:
    group = max(wanted, key=lambda name: wanted[name] - implied.get(name, 0))
    if (due := wanted[group]) - (got := implied.get(group, 0)) > _MOST_SHORTFALL:
        shares = f"{got:.0%} of training, against {due:.0%} of {whose}"
        log.warning("The weights make %r %s.", group, shares)
