"""A guide in a Lightning module. Call `guide.loss` in `training_step`, and add this callback."""

# ruff: noqa: E402 (the extra is checked for before its packages are imported)

from holdfair.core.errors import HoldfairError, require

require("lightning", "The Lightning adapter")

from typing import Any

import numpy as np
import torch
from lightning import Callback
from torch.utils.data import DistributedSampler, SequentialSampler

from holdfair.commands.metrics import group_metrics
from holdfair.core.attributes import attribute_frame
from holdfair.guided import ddp_group
from holdfair.guided.batch import labels_in
from holdfair.guided.guides.base import Guide
from holdfair.integrations.predictions import predicted_classes


class GuideCallback(Callback):  # type: ignore[misc]
    """Logs each group's share of the selected rows, and keeps the guide's state in checkpoints.

    Args:
        guide: The guide whose `loss` your `training_step` returns.
        validation_groups: Each validation row's group, to log the groups' rates too. For that,
            `validation_step` returns the logits or the predicted classes.
        positive: The id of the positive class.

    Examples:
        >>> import lightning
        >>> from holdfair.integrations.lightning import GuideCallback
        >>> trainer = lightning.Trainer(callbacks=[GuideCallback(hf.Uniform(groups=regions))])
    """

    def __init__(
        self, guide: Guide, validation_groups: Any = None, positive: int | None = None
    ) -> None:
        self.guide, self.positive = guide, positive
        self._groups = attribute_frame(validation_groups)
        self._seen: list[torch.Tensor] = []

    def on_train_batch_end(self, trainer: Any, module: Any, *_: Any) -> None:
        if self.guide.tally.steps % max(trainer.log_every_n_steps, 1) == 0:
            for logger in trainer.loggers:
                logger.log_metrics(self.guide.tally.scalars(), trainer.global_step)

    def on_validation_start(self, trainer: Any, module: Any) -> None:
        if self._groups.empty:
            return
        loader = trainer.val_dataloaders
        sampler = getattr(loader, "sampler", None)
        if not isinstance(sampler, SequentialSampler | DistributedSampler) or not loader.batch_size:
            raise HoldfairError(
                "Rows are matched to `validation_groups` by their order. Validate with one "
                "DataLoader that has a `batch_size`, and neither shuffles nor streams."
            )
        if len(loader.dataset) != len(self._groups):
            raise HoldfairError(
                f"`validation_groups` has {len(self._groups):,} values for "
                f"{len(loader.dataset):,} validation rows. Give one group for each row, in order."
            )

    def on_validation_batch_end(
        self, trainer: Any, module: Any, outputs: Any, batch: Any, *_: Any
    ) -> None:
        if self._groups.empty or trainer.sanity_checking:
            return
        if not torch.is_tensor(outputs) or not outputs.ndim or (labels := labels_in(batch)) is None:
            raise HoldfairError(
                "For group metrics, validation batches must hold class ids, and `validation_step` "
                "must return the logits or the predicted classes."
            )
        self._seen.append(torch.stack([labels, predicted_classes(outputs)], dim=1).long())

    def on_validation_epoch_end(self, trainer: Any, module: Any) -> None:
        if not self._seen:
            return
        seen = torch.cat(self._seen)
        self._seen.clear()
        ids = torch.tensor(list(trainer.val_dataloaders.sampler)[: len(seen)]).to(seen)
        every = ddp_group.gathered(torch.column_stack([ids, seen])).cpu().numpy()
        # Under DDP, rows are repeated until the processes have equal numbers.
        ids, labels, guesses = every[np.unique(every[:, 0], return_index=True)[1]].T
        groups = self._groups.iloc[ids]
        metrics = group_metrics(labels, guesses, groups, positive=self.positive)
        scalars = {f"val/{name}": value for name, value in metrics.scalars().items()}
        module.log_dict(scalars, sync_dist=True)

    def state_dict(self) -> dict[str, torch.Tensor]:
        return self.guide.state_dict()

    def load_state_dict(self, state_dict: dict[str, torch.Tensor]) -> None:
        self.guide.load_state_dict(state_dict)
