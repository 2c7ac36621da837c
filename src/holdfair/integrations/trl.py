"""A guide in TRL's `SFTTrainer`."""

# ruff: noqa: E402 (the extra is checked for before its packages are imported)

from holdfair.core.errors import HoldfairError, require

require("trl", "The TRL adapter")

from collections.abc import Mapping
from typing import Any

from trl import SFTTrainer

from holdfair.guided.batch import Batch
from holdfair.guided.losses import ROUTER_WEIGHT, cross_entropy
from holdfair.integrations.transformers import GuidedTrainer


class GuidedSFTTrainer(GuidedTrainer, SFTTrainer):  # type: ignore[misc]
    """An `SFTTrainer` whose training loss is the `guide`'s, as in `GuidedTrainer`.

    Options that join or reorder rows are refused, since a guide knows a row by its position.

    Args:
        *args: The `SFTTrainer`'s own.
        guide: `Rho1`, or a guide with `loss_fn=sequence_loss`.
        **options: Likewise.

    Examples:
        >>> from datasets import Dataset
        >>> from trl import SFTConfig
        >>> from holdfair.integrations.trl import GuidedSFTTrainer
        >>> reference = hf.fit_token_reference(make_language_model, texts, texts[:8], steps=2)
        >>> given = make_language_model(), SFTConfig("out", max_steps=1, bf16=False)
        >>> data = {"train_dataset": Dataset.from_list(texts), "processing_class": tokenizer}
        >>> trainer = GuidedSFTTrainer(*given, guide=hf.Rho1(reference), **data)
    """

    def _check_set_up(self) -> None:
        for name in "packing", "padding_free", "shuffle_dataset":
            if getattr(self.args, name, False):
                raise HoldfairError(
                    f"`{name}` joins or reorders rows, and a guide knows a row by its position. "
                    f"Set `{name}=False`. Every epoch is still shuffled."
                )
        if getattr(self.args, "loss_type", None) == "dft":
            raise HoldfairError("The guide's loss would replace DFT's. Put that in its `loss_fn`.")
        if self.guide.loss_fn is cross_entropy:
            raise HoldfairError("This guide has a classifier's loss. Give `loss_fn=sequence_loss`.")
        super()._check_set_up()

    def _batch_of(self, inputs: Mapping[str, Any]) -> Batch:
        """Add the model arguments that `SFTTrainer.compute_loss` would have passed."""
        rows, data = super()._batch_of(inputs)
        data["use_cache"] = False
        if getattr(self, "aux_loss_enabled", False):
            data["output_router_logits"] = True
            if hasattr(self, ROUTER_WEIGHT):
                data[ROUTER_WEIGHT] = getattr(self, ROUTER_WEIGHT)
        return Batch(rows, data)
