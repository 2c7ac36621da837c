"""Small models fitted on top of logits, for rows that the network behind them never saw."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from holdfair.training.randomness import probe_rows

_MOST_FITTED_VALUES = 500_000
_MOST_CLASSES_TOLD_APART = 200  # with more, every mistake is taken to be as likely as any other
_RIDGE = 2.0  # holds the table of mistakes near even ones, until the rows say otherwise


def chance_right(
    logits: NDArray[np.float32], labels: NDArray[np.int64], train_rows: int
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """For each training row, the chance that its label is right; for each holdout row, a guess.

    Rescaled logits give the chance of each true class. A holdout label is the true class, which
    fixes that scale; a training label is the true class passed through a table of mistakes.
    """
    scores, given = torch.tensor(logits).log_softmax(dim=1), torch.tensor(labels)
    classes = scores.shape[1]
    most = max(2000, _MOST_FITTED_VALUES // classes)
    train = torch.tensor(probe_rows(train_rows, 0, most))
    held = torch.tensor(probe_rows(len(labels) - train_rows, 0, most)) + train_rows

    log_scale, odds_right = torch.tensor(0.0), torch.tensor(2.0)
    bias, holdout_bias = torch.zeros(classes), torch.zeros(classes)
    side = classes if classes <= _MOST_CLASSES_TOLD_APART else 1
    confusions = torch.zeros(side, side)

    def explanations(rows: Tensor) -> Tensor:
        """The log chance of each true class together with the label that the row was given."""
        truth = (log_scale.exp() * scores[rows] + bias).log_softmax(dim=1)
        mistakes = confusions + (odds_right + np.log(classes - 1)) * torch.eye(classes)
        return truth + mistakes.log_softmax(dim=1).T[given[rows]]

    def loss() -> Tensor:
        anchor = log_scale.exp() * scores[held] + holdout_bias
        misfit = F.cross_entropy(anchor, given[held], reduction="sum")
        misfit = misfit - explanations(train).logsumexp(dim=1).sum()
        penalty = log_scale**2 + 0.1 * (bias.square().sum() + holdout_bias.square().sum())
        return (misfit + penalty + _RIDGE * confusions.square().sum()) / len(train)

    _minimise(loss, [log_scale, odds_right, bias, holdout_bias, confusions])
    probabilities = [
        explanations(rows).softmax(dim=1).gather(1, given[rows, None])[:, 0]
        for rows in torch.arange(train_rows).split(most)
    ]
    guesses = (log_scale.exp() * scores[train_rows:] + holdout_bias).argmax(dim=1)
    return torch.cat(probabilities).double().numpy(), guesses.numpy()


def calibrated(
    logits: NDArray[np.float32],
    known: NDArray[np.int64],
    labels: NDArray[np.int64],
    weights: NDArray[np.float64],
) -> NDArray[np.float32]:
    """Log probabilities, at the temperature and biases that best fit the weighted rows `known`."""
    scores = torch.tensor(logits).log_softmax(dim=1)
    kept = probe_rows(len(known), 0, max(2000, _MOST_FITTED_VALUES // scores.shape[1]))
    seen = scores[known[kept]]
    given, weight = torch.tensor(labels[kept]), torch.tensor(weights[kept])
    log_scale, bias = torch.tensor(0.0), torch.zeros(scores.shape[1])

    def loss() -> Tensor:
        misfit = F.cross_entropy(log_scale.exp() * seen + bias, given, reduction="none")
        return (weight.float() @ misfit + log_scale**2 + bias.square().sum()) / max(len(kept), 1)

    _minimise(loss, [log_scale, bias])
    return (log_scale.exp() * scores + bias).log_softmax(dim=1).numpy()


@torch.enable_grad()
def _minimise(loss: Callable[[], Tensor], parameters: list[Tensor]) -> None:
    optimiser = torch.optim.LBFGS(
        [each.requires_grad_() for each in parameters], max_iter=60, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimiser.zero_grad()
        value = loss()
        value.backward()
        return value.detach()

    optimiser.step(evaluate)
    for each in parameters:
        each.requires_grad_(False)
