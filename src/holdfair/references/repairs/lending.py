"""The repair for guides that draw holdout batches: top short groups up, and draw to the target."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from holdfair.core.composition import SHORT_BELOW, Composition
from holdfair.core.errors import HoldfairError, listing
from holdfair.data.draws import Positions
from holdfair.guides.holdout import Holdout
from holdfair.metrics.weights import matching_weights
from holdfair.references.repairs import borrowing
from holdfair.references.repairs.auto import contradiction
from holdfair.references.repairs.material import Material
from holdfair.references.repairs.outcome import Repaired
from holdfair.references.repairs.population import Population
from holdfair.references.repairs.vetting import Vetting
from holdfair.training.feeds import JoinedFeed
from holdfair.training.randomness import Stream, derive


def lent_rows(material: Material) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """1 for each training row that joins the holdout, and 0 for the rest."""
    asked, is_lent = material.settings.repair, np.zeros(len(material.train_rows), np.float32)
    require_auto_or_none(material, "resample")
    if asked == "none":
        return is_lent, {}
    population, groups = Population.of(material), material.groups
    held, trained = (
        groups[rows].value_counts() for rows in (material.holdout_rows, material.train_rows)
    )
    wanted = Composition(population.shares).counts(len(material.holdout_rows))
    short = [name for name in wanted if held[name] < SHORT_BELOW * wanted[name] and trained[name]]
    reasons = ["Holdout rows are drawn in the target's shares."]
    if asked == "auto" and short:
        lendable, reason = vetted_rows(material)
        lendable = np.random.default_rng(material.settings.seed).permutation(lendable)
        for name in short:
            is_lent[lendable[groups[lendable] == name][: wanted[name] - held[name]]] = 1
        reasons.append(reason)
        if is_lent.any():
            reasons.append(
                f"{int(is_lent.sum()):,} of them join the holdout, for {listing(short)}."
            )
    applied = "vetted" if is_lent.any() else "resample"
    repaired = Repaired(applied, is_lent, population, reasons, np.flatnonzero(is_lent))
    return is_lent, {"repair": repaired.record(asked)}


def holdout_with(material: Material, repair: Mapping[str, Any], is_lent: Any = ()) -> Holdout:
    """The holdout and the training rows that are lent to it, drawn to the repair's target."""
    rows = np.concatenate([np.flatnonzero(is_lent), material.holdout_rows])
    groups = material.groups[rows].remove_unused_categories()
    weights = matching_weights(groups, repair["target"]) if repair else np.ones(len(rows))
    if not weights.any():
        raise HoldfairError("The holdout has no row of any target group. Use --repair auto.")
    feed = JoinedFeed(material.train.augmented, material.holdout.augmented, rows)
    named = None if material.train.attributes.empty else groups
    return Holdout(
        feed.batch, weights, named, repair, derive(material.settings.seed, Stream.HOLDOUT)
    )


def vetted_rows(material: Material) -> tuple[Positions, str]:
    """The training rows that can stand in for clean ones, and a sentence on why."""
    if not material.has_classes or len(material.train_rows) < borrowing.FEWEST_ROWS:
        needs = f"the default loss and {borrowing.FEWEST_ROWS} training rows"
        return np.zeros(0, np.int64), f"No rows were borrowed, because vetting needs {needs}."
    vetting = Vetting.of(material)
    if objection := contradiction(material, vetting):
        return np.zeros(0, np.int64), objection
    rows = np.intersect1d(vetting.trusted, np.flatnonzero(vetting.probabilities > 0.5))
    return rows, f"Judged against the holdout, {len(rows):,} training rows have trustworthy labels."


def require_auto_or_none(material: Material, *others: str) -> None:
    if material.settings.repair not in (allowed := ("auto", "none", *others)):
        raise HoldfairError(
            f"The repair {material.settings.repair!r} is for rho-loss. "
            f"This guide takes {listing(allowed)}."
        )
