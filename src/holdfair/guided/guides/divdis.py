import copy
from itertools import combinations
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError
from holdfair.core.settings import Settings
from holdfair.guided import ddp_group
from holdfair.guided.batch import Batch, with_floats_as
from holdfair.guided.guides.base import Guide, Workbench
from holdfair.guided.holdout import Holdout, drawn_beside
from holdfair.guided.losses import classify

_UNLABELLED_ROWS = 128  # for each step; fewer make the mutual information mostly noise
_SURVEYED, _QUERIED = 2000, 32


class DivDis(Guide):
    """Diversify and disambiguate (Lee et al., 2023), for training rows that fit several rules.

    The model ends in a linear layer with `heads` times as many outputs as classes. Every head fits
    the training labels, while on the holdout their mutual information is pushed down, and their
    class frequencies toward the training rows'. `finished` then reads the labels of the 32 holdout
    rows that the heads dispute most, and keeps the best head. A step adds a pass over 128 rows.

    Args:
        holdout: The trusted rows: a `Holdout`, a data set or a tuple of arrays.
        classes: The number of classes.
        heads: The number of heads.
        strength: The weight of both penalties. The paper's 10 harms a task with only one rule.
        groups: Each training row's group, for the tally.

    Examples:
        >>> guide = hf.DivDis(holdout, classes=2)
        >>> model = guide.finished(train_under(guide, torch.nn.Sequential(torch.nn.Linear(1, 4))))
    """

    reference_kind = "borrowed"
    saved = ("_class_counts",)

    def __init__(
        self,
        holdout: Any,
        classes: int,
        *,
        heads: int = 2,
        strength: float = 1.0,
        groups: Any = None,
    ) -> None:
        self.holdout, self._strength, self.heads = Holdout.of(holdout), strength, heads
        super().__init__(groups=groups, repair=self.holdout.repair)
        if heads < 2:
            raise HoldfairError(f"heads is {heads}, and DivDis needs 2 or more to disagree.")
        self._class_counts = torch.ones(classes, dtype=torch.float32)

    @classmethod
    def for_run(cls, bench: Workbench) -> Self:
        strength = bench.settings.strength
        return cls(bench.holdout(), bench.classes, strength=strength, groups=bench.groups)

    @classmethod
    def cost(cls, settings: Settings) -> float:
        return (1 + _UNLABELLED_ROWS / settings.batch_size) * settings.steps

    def batch_loss(self, model: nn.Module, batch: Batch) -> Tensor:
        logits, labels = self._by_head(model, batch)
        fit = F.cross_entropy(logits.transpose(1, 2), labels[:, None].expand(-1, self.heads))
        seen, every = self._class_counts.to(logits), ddp_group.gathered(labels)
        self._class_counts = seen.index_add(0, every, torch.ones_like(every).to(seen))
        held = drawn_beside(batch, self.holdout, self.tally.steps, _UNLABELLED_ROWS)
        with torch.autocast(labels.device.type, enabled=False):
            probabilities = self._by_head(ddp_group.unwrapped(model), held)[0].softmax(2)
            penalty = diversity_penalty(probabilities, self._class_counts)
        self.tally.add(batch.rows)
        return fit + self._strength * penalty

    @torch.no_grad()
    def finished(self, model: nn.Module) -> nn.Module:
        """A copy of the model with only the chosen head, which is an ordinary classifier."""
        single = copy.deepcopy(ddp_group.unwrapped(model)).eval()
        last = [layer for layer in single.modules() if isinstance(layer, nn.Linear)][-1]
        rows = min(_SURVEYED, len(self.holdout.weights))
        surveyed = with_floats_as(self.holdout.draw(0, rows, last.weight.device), last.weight.dtype)
        pieces = [
            self._by_head(single, surveyed.take(slice(start, start + 128)))
            for start in range(0, len(surveyed.rows), 128)
        ]
        logits, labels = map(torch.cat, zip(*pieces, strict=True))
        probabilities = logits.softmax(2)
        dispute = (probabilities[:, :, None] - probabilities[:, None]).abs().sum(dim=(1, 2, 3))
        distinct = torch.from_numpy(np.unique(surveyed.rows.cpu(), return_index=True)[1]).to(labels)
        queried = distinct[dispute[distinct].argsort(descending=True, stable=True)[:_QUERIED]]
        head = int((logits.argmax(2) == labels[:, None])[queried].sum(0).argmax())
        for name, weight in list(last.named_parameters()):
            setattr(last, name, nn.Parameter(weight.chunk(self.heads)[head].clone()))
        last.out_features //= self.heads
        return single

    def _by_head(self, model: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
        logits, labels = classify(model, batch.data)
        if logits.shape[1] != (wanted := self.heads * len(self._class_counts)):
            raise HoldfairError(
                f"The model has {logits.shape[1]} outputs. Give it {wanted}: one for each class "
                f"in each of {self.heads} heads."
            )
        return logits.unflatten(1, (self.heads, -1)), labels


def diversity_penalty(probabilities: Tensor, class_counts: Tensor) -> Tensor:
    """Mutual information, plus divergence from the prior. The axes are row, head and class."""

    def divergence(ours: Tensor, theirs: Tensor) -> Tensor:
        return (ours * ((ours + 1e-8) / (theirs + 1e-8)).log()).sum()

    means = probabilities.mean(0)
    shared = []
    for a, b in combinations(range(len(means)), 2):
        joint = probabilities[:, a].T @ probabilities[:, b] / len(probabilities)
        shared.append(divergence(joint, means[a, :, None] * means[b]))
    from_prior = divergence(means, class_counts / class_counts.sum()) / len(means)
    return torch.stack(shared).mean() + from_prior
