"""What the user is told as soon as FairGen's weights are fitted."""

from typing import Any

from holdfair.core.progress import log

_MOST_UNCOVERED = 0.25
_LEAST_EFFECTIVE_SHARE = 0.1
_MOST_SHORTFALL = 0.05


def log_weights(details: dict[str, Any], rows: int, implied: dict[str, float]) -> None:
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
