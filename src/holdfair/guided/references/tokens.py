"""Rho-1's reference: a loss for every training token, as published or repaired."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from holdfair.core.draws import Positions
from holdfair.core.errors import HoldfairError, suggestion
from holdfair.core.progress import progress
from holdfair.core.seeds import probe_rows
from holdfair.core.settings import Settings
from holdfair.guided.batch import collate
from holdfair.guided.losses import evaluating, sequence_loss, token_losses
from holdfair.guided.network_learner import FittedNetwork
from holdfair.guided.references.fitting import reference_of
from holdfair.guided.references.problem import Population, Problem
from holdfair.guided.references.repairs import CROSS_FITTING, require_rows_to_borrow
from holdfair.guided.references.user_data import dataset_splits, users_network
from holdfair.runs.reference import Reference, TokenLosses

# For each repair, the least that a group keeps of its tokens, as a share of `keep`.
_FLOORS = {"none": 0.0, "quotas": 1.0, "cross-fit": 0.0, "auto": 0.6}
_VETTING_EFFORT = 0.25  # longer, and the model forgets the groups that the holdout lacks
_CHECKED_ROWS = 256  # each holds many tokens, so few are enough to choose a checkpoint


def fit_token_reference(
    make_model: Callable[[], nn.Module],
    train: Any,
    holdout: Any,
    *,
    collate_fn: Callable[[list[Any]], Any] | None = None,
    repair: str = "none",
    groups: Any = None,
    holdout_groups: Any = None,
    steps: int = 1000,
    batch_size: int = 8,
    learning_rate: float = 5e-5,
    seed: int = 0,
    device: torch.device | str | None = None,
    path: str | PathLike[str] | None = None,
) -> Reference:
    """Fit a causal language model on the holdout, and record its loss on each training token.

    Args:
        make_model: Builds a new causal language model.
        train: Dicts with `input_ids`, from the tokenizer of the model that you will train.
        holdout: The trusted rows, in the same form.
        collate_fn: Joins rows into a batch.
        repair: `"cross-fit"` scores each half of the rows by a model that also learned from the
            other, and `"quotas"` keeps the same share of every group's tokens. Given `groups`,
            `"auto"` cross-fits on the better half of each group's rows, and gives each group a
            floor. The default is the published method.
        groups: Each training row's group, or a mapping from several attributes to theirs.
        holdout_groups: The same for the holdout.
        steps: The number of optimiser steps.
        batch_size: The rows in each step.
        learning_rate: The optimiser's step size.
        seed: Fixes every draw.
        device: Where to train. By default, it is the best at hand.
        path: A file to save the result in, from which later calls load it.

    Returns:
        A reference for `Rho1`.

    Examples:
        >>> hf.fit_token_reference(make_language_model, texts[8:], texts[:8], steps=2).kind
        'token_loss'
    """
    if repair not in _FLOORS:
        raise HoldfairError(f"Tokens have no repair {repair!r}. {suggestion(str(repair), _FLOORS)}")
    if repair == "quotas" and groups is None:
        raise HoldfairError("Quotas need each row's group. Give `groups` and `holdout_groups`.")
    settings = Settings(
        repair=cast(Any, repair),
        steps=steps,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )
    network = users_network(make_model, settings, device, sequence_loss)
    stack = partial(_tokens_only, collate_fn or collate)
    sets = dataset_splits((train, holdout), (groups, holdout_groups), stack, network.objective)
    problem = Problem(network, *sets, network.settings, "train")
    saved = Path(path) if path else None
    return reference_of("token_loss", *sets, repair, lambda: problem, saved)


def _tokens_only(stack: Callable[[list[Any]], Any], rows: list[Any]) -> Any:
    """Collate rows without their text or their group, which the model cannot read."""
    if isinstance(rows[0], Mapping) and "input_ids" in rows[0]:
        kept = [name for name, value in rows[0].items() if _is_numbers(value)]
        rows = [{name: row[name] for name in kept} for row in rows]
    return stack(rows)


def _is_numbers(value: Any) -> bool:
    is_list = isinstance(value, list) and all(isinstance(each, int | float) for each in value)
    return is_list or getattr(value, "ndim", 0) > 0


def losses_by_token(problem: Problem) -> tuple[NDArray[np.float32], dict[str, Any]]:
    """Each row's mean loss. The details hold the `tokens`."""
    asked, population = problem.settings.repair, Population.of(problem)
    borrows = asked in ("auto", "cross-fit")
    lent = _borrowed(problem) if borrows else problem.train_rows[:0]
    alone = [(problem.holdout_rows, problem.train_rows)]
    scored: dict[int, tuple[Any, Any]] = {}
    for fitted, rows in population.cross_folds(lent) if borrows else alone:
        model = _fit(problem, fitted, np.intersect1d(rows, lent) if borrows else rows)
        scored.update(zip(rows.tolist(), _scores(model, problem, rows), strict=True))
    ids, losses = zip(*(scored[row] for row in range(len(scored))), strict=True)
    starts = np.cumsum([0, *map(len, ids)])
    tokens = TokenLosses(starts, np.concatenate(ids), np.concatenate(losses))
    details = model.details if asked == "none" else {"repair": _record(population, lent)}
    return tokens.means(), {**details, "tokens": tokens}


def _borrowed(problem: Problem) -> Positions:
    """The lower-loss half of each group, to leave out junk. Losses differ in scale by group."""
    rows = problem.train_rows
    require_rows_to_borrow(problem)
    if problem.settings.repair == "cross-fit" or problem.train.groups.empty:
        return rows
    model = _fit(problem, problem.holdout_rows, rows, _VETTING_EFFORT)
    losses = pd.Series(
        [each[1:].sum() / max(1, len(each) - 1) for _, each in _scores(model, problem, rows)]
    )
    return rows[losses <= losses.groupby(problem.groups.codes[rows]).transform("median")]


def _fit(problem: Problem, rows: Positions, checked: Positions, effort: float = 1) -> FittedNetwork:
    checked = checked if len(checked) else problem.holdout_rows
    some = checked[probe_rows(len(checked), problem.settings.seed, _CHECKED_ROWS)]
    return cast(FittedNetwork, problem.fit(rows, some, effort=effort))


def _scores(model: FittedNetwork, problem: Problem, rows: Positions) -> Iterator[tuple[Any, Any]]:
    """Each row's ids and losses. Masked tokens are scored too, so that any mask can be used."""
    feed, size = model.learner.feeds(problem.train), problem.settings.batch_size
    with evaluating(model.model), progress("Scoring", len(rows), "row") as bar:
        for some in np.split(rows, range(size, len(rows), size)):
            data = {name: each for name, each in feed.batch(some).data.items() if name != "labels"}
            with torch.no_grad():
                losses = token_losses(model.model, data).losses.cpu().numpy()
            ids = data["input_ids"].int().cpu().numpy()
            masks = data.get("attention_mask", torch.ones(ids.shape)).bool().cpu().numpy()
            yield from ((ids[row, mask], losses[row, mask]) for row, mask in enumerate(masks))
            bar.update(len(some))


def _record(population: Population, lent: Positions) -> dict[str, Any]:
    problem, reasons = population.problem, []
    asked = applied = problem.settings.repair
    floor = 0.0 if problem.train.groups.empty else _FLOORS[asked]
    if len(lent):
        applied = "cross-fit" if len(lent) == len(problem.train) else "vetted"
        reasons += [
            "Every training row was borrowed, junk included."
            if applied == "cross-fit"
            else "Half of each group was borrowed: the rows that the holdout's model fits best.",
            CROSS_FITTING,
        ]
    if floor:
        reasons.append(f"In every batch, each group gets at least {floor:.0%} of its due tokens.")
    return population.record(applied, reasons, lent) | {"floor": floor}
