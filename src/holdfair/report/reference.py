"""What a reference amounts to: the repair that it had, and FairGen's weights."""

from typing import Any

from holdfair.report.page import Section, Table
from holdfair.report.wording import number

_SHARES = {"train": "Training (%)", "holdout": "Holdout (%)", "implied": "Weighted training (%)"}
_MOST_UNFOLDED = 20


def reference_sections(details: dict[str, Any]) -> list[Section]:
    repair = [_repair(details["repair"])] if "repair" in details else []
    return repair + ([_weights(details)] if "effective_share" in details else [])


def _repair(repair: dict[str, Any]) -> Section:
    groups = repair["groups"]
    columns = {
        "Group": [group["group"] for group in groups],
        "Target (%)": [number(repair["target"][group["group"]]) for group in groups],
        "Holdout rows": [f"{group['holdout_rows']:,}" for group in groups],
        "Training rows": [f"{group['train_rows']:,}" for group in groups],
    }
    if any(group["borrowed_rows"] for group in groups):
        columns["Borrowed"] = [f"{group['borrowed_rows']:,}" for group in groups]
    rows = list(zip(*columns.values(), strict=True))
    table = Table("Neediest first", list(columns), rows, detail=len(rows) > _MOST_UNFOLDED)
    return Section(f"Repair: {repair['applied']}", repair["reasons"], [table] if rows else [])


def _weights(details: dict[str, Any]) -> Section:
    finding = (
        f"The weights leave an effective sample of {number(details['effective_share'], digits=0)}% "
        "of the training rows."
    )
    tables = [
        Table(
            f"Shares by {attribute}",
            [attribute, *_SHARES.values()],
            [
                [group, *(number(shares[key]) for key in _SHARES)]
                for group, shares in groups.items()
            ],
        )
        for attribute, groups in details["shares"].items()
    ]
    return Section("Weights", [finding], tables)
