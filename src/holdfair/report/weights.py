"""What FairGen's weights amount to."""

from typing import Any

from holdfair.report.page import Section, Table
from holdfair.report.wording import number

_SHARES = {"train": "Training (%)", "holdout": "Holdout (%)", "implied": "Weighted training (%)"}


def weights_section(details: dict[str, Any]) -> Section:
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
