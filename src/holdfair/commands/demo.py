"""The demo's second part: labels that are wrong by a rule, with and without `fit`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from holdfair.commands.fit import fit_model
from holdfair.commands.plan import plan_checks
from holdfair.commands.train import train_model
from holdfair.core.files import write_text
from holdfair.io.answers import ANSWER
from holdfair.io.datasets import read_digits
from holdfair.io.tables import write_table
from holdfair.metrics.wording import with_interval
from holdfair.report.page import Section, Table
from holdfair.runs.run import Run

_HOLDOUT_ROWS, _MISLABELLED = 200, 0.7
_TICKETS, _CHECKS = 2000, 200
_TOPICS = {
    "account": ["password", "login", "profile", "username", "sign-in code"],
    "billing": ["invoice", "card payment", "receipt", "monthly charge", "discount"],
    "delivery": ["parcel", "courier", "tracking number", "shipment", "drop-off"],
}
_VAGUE = ["order", "request", "case"]  # topics that give no clue to a ticket's team
_OPENINGS = "I have a problem with my", "Please look at my", "Something is wrong with the"


def correct_labels(folder: Path) -> Section:
    """Train with and without label correction. The data and both runs are left in `folder`."""
    pool, test = (rows.table for rows in read_digits())
    train = pool[_HOLDOUT_ROWS:].copy()
    is_drawn = np.random.default_rng(0).random(len(train)) < _MISLABELLED
    train.loc[is_drawn & (train["digit"] == 9), "digit"] = 4
    flags: dict[str, Any] = {"label": "digit", "group": "digit", "model": "linear"}
    for role, table in {"train": train, "holdout": pool[:_HOLDOUT_ROWS], "test": test}.items():
        flags[role] = folder / f"{role}.csv"
        write_table(table, flags[role])
    runs = {
        "Plain training": train_model(**flags, guide="uniform", out=folder / "plain"),
        "holdfair fit": fit_model(**flags, out=folder / "fit"),
    }
    story = (
        f"Here {_MISLABELLED:.0%} of the 9s among {len(train):,} training rows are labelled 4. "
        f"`holdfair fit` learns that mistake from a holdout of {_HOLDOUT_ROWS} rows, and undoes it."
    )
    header = ["Model", "Accuracy (%)", "Recall of the 9s (%)"]
    rows = [[name, *_figures(run)] for name, run in runs.items()]
    table = Table(f"On {len(test)} test rows", header, rows, "With 95% intervals.")
    return Section("Labels that are wrong by a rule", [story], [table])


def _figures(run: Run) -> list[str]:
    (nines,) = (group for group in run.metrics["groups"] if group["group"] == "9")
    return [with_interval(run.metrics["accuracy"]), with_interval(nines["tpr"])]


def leave_tickets(folder: Path) -> None:
    """Made-up support tickets, which a rule sent to billing if they mention a refund.

    It also writes their config file, and the answers to the README's `holdfair plan`.
    """
    rng = np.random.default_rng(0)
    teams, channels = rng.choice(list(_TOPICS), _TICKETS), rng.choice(["chat", "email"], _TICKETS)
    wants_refund = rng.random(_TICKETS) < np.where(channels == "chat", 0.5, 0.1)
    topics = np.where(rng.random(_TICKETS) < 0.1, "", teams)
    texts = [
        f"{rng.choice(_OPENINGS)} {rng.choice(_TOPICS.get(topic, _VAGUE))}, from "
        f"{rng.integers(2, 30)} days "
        "ago." + " I would like a refund." * refund
        for topic, refund in zip(topics, wants_refund.tolist(), strict=True)
    ]
    table = pd.DataFrame({"ticket": range(_TICKETS), "text": texts, "channel": channels})
    table["team"] = np.where(wants_refund, "billing", teams)
    columns: dict[str, Any] = {"id": "ticket", "text": "text", "label": "team", "group": "channel"}
    rows = plan_checks(table, budget=_CHECKS, **columns).rows
    write_table(table, folder / "tickets.csv")
    write_table(rows.assign(**{ANSWER: teams[rows["ticket"].astype(int)]}), folder / "answers.csv")
    settings = {"train": "tickets.csv", **columns}
    write_text(folder / "tickets.toml", "".join(f'{k} = "{v}"\n' for k, v in settings.items()))
