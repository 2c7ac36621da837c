"""A guide in the Hugging Face `Trainer`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch.nn.functional as F
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, optional
from holdfair.guides.base import Guide
from holdfair.guides.batch import Batch, indexed
from holdfair.guides.loading import ShortlistCollator
from holdfair.integrations.predictions import predicted_classes
from holdfair.metrics.classification import group_metrics

if TYPE_CHECKING:
    from transformers import Trainer
else:
    Trainer = optional("transformers", "transformers", "The Trainer adapter").Trainer

_ROWS, _STATE = "holdfair_rows", "guide.safetensors"
_IGNORED = -100


class GuidedTrainer(Trainer):  # type: ignore[misc]
    """A `Trainer` whose training loss is the `guide`'s. Evaluation is the `Trainer`'s own.

    The batch size counts candidates, of which the guide keeps its share. Pick shares are logged
    with the loss, and the guide's state is kept in checkpoints.
    """

    data_collator: Any

    def __init__(self, *args: Any, guide: Guide, **options: Any) -> None:
        super().__init__(*args, **options)
        if self.compute_loss_func or self.label_smoother:
            raise HoldfairError(
                "The guide's loss would replace `compute_loss_func` and label smoothing. "
                "Put them in the guide's `loss_fn`."
            )
        self.guide = guide
        self.loss_is_scaled_for_ga = False

    def training_step(
        self, model: nn.Module, inputs: Any, num_items_in_batch: Any = None
    ) -> Tensor:
        # Given a count of tokens, the Trainer would not divide by the accumulation steps.
        return super().training_step(model, inputs, None)

    def get_train_dataloader(self) -> Any:
        rows, collator = self.train_dataset, self.data_collator
        prunes = self.args.remove_unused_columns
        # Unused columns are pruned beneath the row ids, which would otherwise go with them.
        pruning = self._get_collator_with_removed_columns(collator, "Training")
        self.data_collator, self.args.remove_unused_columns = _Collator(pruning), False
        try:
            sampler = self._get_train_sampler(rows)
            size = self._train_batch_size
            return self._get_dataloader(indexed(rows), "Training", size, lambda _: sampler, True)
        finally:
            self.data_collator, self.args.remove_unused_columns = collator, prunes

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        """In order, even if training groups rows by length, so that rows keep their groups."""

    def compute_loss(self, model: nn.Module, inputs: Any, *args: Any, **options: Any) -> Any:
        if _ROWS not in inputs:
            return super().compute_loss(model, inputs, *args, **options)
        data = {name: value for name, value in inputs.items() if name != _ROWS}
        return self.guide.loss(model, Batch(inputs[_ROWS], data))

    def log(self, logs: dict[str, float], *args: Any, **options: Any) -> None:
        super().log(logs | (self.guide.tally.scalars() if "loss" in logs else {}), *args, **options)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            save_file(self.guide.state_dict(), Path(output_dir, _STATE))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint and Path(checkpoint, _STATE).exists():
            self.guide.load_state_dict(load_file(Path(checkpoint, _STATE)))


def sequence_loss(model: nn.Module, batch: Mapping[str, Tensor]) -> Tensor:
    """A causal language model's mean loss on each sequence's tokens. Padding does not count."""
    targets = batch.get("labels", batch["input_ids"])
    if "attention_mask" in batch:
        # Under left padding, a sequence's first token follows nothing, so it is not predicted.
        mask = batch["attention_mask"].bool()
        targets = targets.masked_fill(~(mask & mask.roll(1, 1)), _IGNORED)
    logits = model(**{name: batch[name] for name in batch if name != "labels"}).logits
    targets = F.pad(targets[:, 1:], (0, 1), value=_IGNORED)
    losses = F.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    return losses.view_as(targets).sum(dim=1) / (targets != _IGNORED).sum(dim=1).clamp(min=1)


def metrics_by_group(groups: Any, positive: int | None = None) -> Callable[[Any], dict[str, float]]:
    """A `compute_metrics` for a classifier, from each evaluation row's group, in order."""

    def compute(evaluation: Any) -> dict[str, float]:
        outputs = evaluation.predictions
        guesses = predicted_classes(outputs[0] if isinstance(outputs, tuple) else outputs)
        return group_metrics(evaluation.label_ids, guesses, groups, positive=positive).scalars()

    return compute


@dataclass(frozen=True)
class _Collator:
    collate: Callable[[list[Any]], Mapping[str, Any]]

    def __call__(self, rows: list[Batch]) -> dict[str, Any]:
        ids, data = ShortlistCollator(self.collate)(rows)
        return {**data, _ROWS: ids}
