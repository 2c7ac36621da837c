"""FairGen's repair: the target sets the groups' shares, and the holdout how each one looks."""

from typing import Any

import pandas as pd

from holdfair.core.attributes import groups_of
from holdfair.core.errors import HoldfairError, listing
from holdfair.core.settings import Settings
from holdfair.data.targets import Target, target_shares
from holdfair.references.repair_record import repair_record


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
    if asked not in ("auto", "resample"):
        raise HoldfairError(
            f"The repair {asked!r} is for rho-loss. For this guide, use auto or none."
        )
    if not (settings.match_groups and len(train.columns)):
        return _without_groups(asked, target, has_kinds)
    shares = target_shares(target, train, holdout)
    ours, theirs = groups_of(train), groups_of(holdout)
    reasons = ["The weights give each group the target's share, in place of the holdout's."]
    if lacking := [name for name, share in shares.items() if share and name not in ours.categories]:
        reasons.append(f"No weight can make up for {listing(lacking)}, which training lacks.")
    return repair_record(asked, "resample", reasons, shares, ours, theirs)


def _without_groups(asked: str, target: Target, has_kinds: bool) -> dict[str, Any]:
    """`auto` does nothing, since only the user knows which of the two sets is the skewed one."""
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
