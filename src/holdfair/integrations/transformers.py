"""A guide in the Hugging Face `Trainer`."""

# ruff: noqa: E402 (the extra is checked for before its packages are imported)

from holdfair.core.errors import HoldfairError, require

require("transformers", "The Trainer adapter")

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import Trainer

from holdfair.commands.metrics import group_metrics
from holdfair.core.checkpoints import save_tensors
from holdfair.guided.batch import Batch, ShortlistCollator, indexed
from holdfair.guided.guides.base import Guide
from holdfair.guided.losses import sequence_loss as sequence_loss
from holdfair.guided.selecting import Selecting
from holdfair.integrations.predictions import predicted_classes

_ROWS, _WEIGHT, _STATE = "holdfair_rows", "holdfair_weight", "guide.safetensors"


class GuidedTrainer(Trainer):  # type: ignore[misc]
    """A `Trainer` whose training loss is the `guide`'s. Evaluation is the `Trainer`'s own.

    The batch size counts candidates, of which the guide keeps its share. Where one batch is too
    small for that, it selects among all those of an optimiser step. Pick shares are logged with
    the loss, and the guide's state is kept in checkpoints.

    Args:
        *args: The `Trainer`'s own.
        guide: The guide that gives the training loss.
        **options: Likewise.

    Examples:
        >>> from transformers import TrainingArguments
        >>> from holdfair.integrations.transformers import GuidedTrainer, sequence_loss
        >>> given = make_language_model(), TrainingArguments("out", max_steps=1)
        >>> guide = hf.Uniform(loss_fn=sequence_loss)
        >>> trainer = GuidedTrainer(*given, train_dataset=texts, guide=guide)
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
        self._pool: list[Batch] | None = None  # the candidates so far, if they span batches
        self._check_set_up()

    def _check_set_up(self) -> None:
        if self.train_dataset is None:
            return
        self.guide._checked_dataset(self.train_dataset)
        size, self._pool = self._train_batch_size, None
        can_pool = not self.is_deepspeed_enabled  # DeepSpeed would update after each selected row
        is_selecting = type(self.guide).batch_loss is Selecting.batch_loss  # not overridden
        if can_pool and is_selecting and self.guide._size_problem(size):
            size, self._pool = size * self.args.gradient_accumulation_steps, []
            if self.guide._size_problem(size):
                raise HoldfairError(
                    f"With keep={self.guide.keep:g}, a step has too few candidates to select "
                    f"from: {size}. Raise the batch size, or `gradient_accumulation_steps`."
                )
        self.guide._check_size(size)

    def training_step(
        self, model: nn.Module, inputs: Any, num_items_in_batch: Any = None
    ) -> Tensor:
        # Given a count of tokens, the Trainer would not divide by the accumulation steps.
        if self._pool is None:
            return super().training_step(model, inputs, None)
        assert isinstance(self.guide, Selecting)
        self._pool.append(self._batch_of(self._prepare_inputs(inputs)))
        total = torch.zeros((), device=self.args.device)
        if self.accelerator.sync_gradients:
            batches, self._pool = self._pool, []
            with self.compute_loss_context_manager():
                chosen = self.guide._choose_across(model.train(), batches)
            for (rows, data), weight in chosen:
                inputs = {**data, _ROWS: rows, _WEIGHT: weight * len(batches)}
                total += super().training_step(model, inputs, None)
        return total

    def get_train_dataloader(self) -> Any:
        self._check_set_up()  # the rows or the batch size may have been changed since
        rows, collator = self.train_dataset, self.data_collator
        prunes = self.args.remove_unused_columns
        # Prune unused columns inside our collator, or the Trainer would drop the row ids too.
        pruning = self._get_collator_with_removed_columns(collator, "Training")
        self.data_collator, self.args.remove_unused_columns = _Collator(pruning), False
        try:
            sampler = self._get_train_sampler(rows)
            size = self._train_batch_size
            return self._get_dataloader(indexed(rows), "Training", size, lambda _: sampler, True)
        finally:
            self.data_collator, self.args.remove_unused_columns = collator, prunes

    def _get_eval_sampler(self, eval_dataset: Any) -> None:
        """Evaluate in order, even under `group_by_length`, so that rows line up with groups."""

    def compute_loss(self, model: nn.Module, inputs: Any, *args: Any, **options: Any) -> Any:
        if _ROWS not in inputs:
            return super().compute_loss(model, inputs, *args, **options)
        if _WEIGHT not in inputs:
            return self.guide.loss(model, self._batch_of(inputs))
        assert isinstance(self.guide, Selecting)
        return inputs[_WEIGHT] * self.guide._trained_losses(model, self._batch_of(inputs))[0]

    def _batch_of(self, inputs: Mapping[str, Any]) -> Batch:
        data = {name: value for name, value in inputs.items() if name not in (_ROWS, _WEIGHT)}
        return Batch(inputs[_ROWS], data)

    def log(self, logs: dict[str, float], *args: Any, **options: Any) -> None:
        super().log(logs | (self.guide.tally.scalars() if "loss" in logs else {}), *args, **options)

    def _save_optimizer_and_scheduler(self, output_dir: str) -> None:
        super()._save_optimizer_and_scheduler(output_dir)
        if self.args.should_save:
            save_tensors(self.guide.state_dict(), Path(output_dir, _STATE))

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        super()._load_optimizer_and_scheduler(checkpoint)
        if checkpoint and Path(checkpoint, _STATE).exists():
            self.guide.load_state_dict(load_file(Path(checkpoint, _STATE)))


def metrics_by_group(groups: Any, positive: int | None = None) -> Callable[[Any], dict[str, float]]:
    """Have a `Trainer` measure a classifier in each group.

    Args:
        groups: Each evaluation row's group, in order.
        positive: The id of the positive class.

    Returns:
        A `compute_metrics`.

    Examples:
        >>> from transformers import EvalPrediction
        >>> from holdfair.integrations.transformers import metrics_by_group
        >>> metrics_by_group(["a", "b"])(EvalPrediction(np.eye(2), np.arange(2)))["accuracy"]
        1.0
    """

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
