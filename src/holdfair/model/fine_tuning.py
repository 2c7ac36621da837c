"""A pretrained text encoder with a linear head, trained whole on soft labels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from safetensors.torch import load_file
from torch import Tensor, nn

from holdfair.core.checkpoints import (
    Checkpoint,
    checkpoints_in,
    save_weights,
    share_like_other_files,
)
from holdfair.core.devices import autocast, best_device, sent
from holdfair.core.draws import Positions
from holdfair.core.files import write_json
from holdfair.core.formats import read_json
from holdfair.core.progress import progress
from holdfair.core.seeds import Stream, derive
from holdfair.core.split import Split
from holdfair.metrics.estimates import Floats
from holdfair.model.encoders import EncoderRecipe
from holdfair.model.encoders.features import batches_by_length, on_this_machine
from holdfair.model.encoders.hub import Snapshot, pinned, without_progress_bars
from holdfair.model.encoders.sentences import SentenceEncoder
from holdfair.model.learner import Examples, FittedClassifier

_HEAD, _FILES = "head.safetensors", "files.json"
_MOST_TOKENS = 128  # of a text. The cost grows with them, and the linear model reads the rest.
_BATCH, _BATCHES_SORTED_TOGETHER = 16, 16
_EPOCHS, _MOST_EPOCHS, _FEWEST_STEPS = 2, 4, 150
_RATE_BY_WIDTH, _HEAD_RATE, _WARMUP = 0.04, 2e-3, 0.1  # 1e-4 for MiniLM, and half for BERT
_SCALE = 10  # of the unit vectors, so that the head can reach confident logits in few steps


class TextClassifier(nn.Module):
    """Dropout stays off: it is slow on a CPU, and so few epochs on soft labels do not overfit."""

    def __init__(self, model: Snapshot, recipe: EncoderRecipe, classes: int) -> None:
        super().__init__()
        tokens = min(recipe.stated_tokens or _MOST_TOKENS, _MOST_TOKENS)
        bare = replace(on_this_machine(recipe), layers=(), dimensions=None, stated_tokens=tokens)
        self.encoder = SentenceEncoder(model, bare)
        width = self.encoder.reader.get_embedding_dimension() * len(recipe.pooling)
        self.head = nn.utils.skip_init(nn.Linear, width, classes)
        for weights in self.head.parameters():
            nn.init.zeros_(weights)
        self.to(best_device())

    def forward(self, texts: Sequence[str]) -> Tensor:
        with autocast(self.head.weight.device, self.encoder.recipe.precision()):
            vectors, _ = self.encoder.embed(texts)
        return self.head(_SCALE * vectors)

    @property
    def details(self) -> dict[str, Any]:
        return {}

    @torch.no_grad()
    def logits(self, inputs: NDArray[np.object_]) -> Floats:
        found = np.empty((len(inputs), self.head.out_features))
        for batch in batches_by_length(self.encoder, inputs):
            found[batch] = self(inputs[batch]).cpu().numpy()
        return found

    def save(self, folder: Path) -> None:
        """The encoder and its tokenizer, as transformers saves them, and the head beside them."""
        with without_progress_bars():
            self.encoder.reader.model.save_pretrained(folder)
        self.encoder.reader.tokenizer.save_pretrained(folder)
        for path in folder.glob("*.safetensors"):
            share_like_other_files(path)
        save_weights(self.head, folder / _HEAD)
        write_json(folder / _FILES, sorted(path.name for path in folder.iterdir()))


@dataclass(frozen=True)
class FineTuning:
    """Each fit takes the next of the `checkpoints`, and goes on from it if it was interrupted."""

    model: Snapshot
    recipe: EncoderRecipe
    seed: int
    checkpoints: Iterator[Checkpoint | None]

    @classmethod
    def of(cls, encoder: str, recipe: EncoderRecipe, seed: int, work: Path | None) -> Self:
        return cls(pinned(encoder, recipe.revision), recipe, seed, checkpoints_in(work))

    @staticmethod
    def prepared(rows: Split) -> Split:
        return replace(rows, source=rows.columns.texts)

    def load(self, file: Callable[[str], Path]) -> TextClassifier:
        for name in read_json(listed := file(_FILES)):
            file(name)  # verifies its checksum before the library reads the folder
        head, folder = load_file(file(_HEAD)), listed.parent
        found = TextClassifier(Snapshot(str(folder), folder), self.recipe, len(head["bias"]))
        found.head.load_state_dict(head)
        return found

    def fit(
        self, rows: Split, *, targets: Floats | None = None, weights: Floats | None = None, **_: Any
    ) -> FittedClassifier:
        examples, device = Examples.of(rows, targets, weights), best_device()
        network = TextClassifier(self.model, self.recipe, examples.classes)
        network.encoder.reader.model.get_input_embeddings().requires_grad_(False)
        tuned = [each for each in network.encoder.parameters() if each.requires_grad]
        rates = _RATE_BY_WIDTH / network.encoder.reader.get_embedding_dimension(), _HEAD_RATE
        groups = [{"params": tuned}, {"params": network.head.parameters()}]
        optimiser = torch.optim.AdamW(groups, fused=True)
        wanted = sent((examples.weights[:, None] * examples.soft_labels).astype("f4"), device)
        batches = list(self._batches(np.array(network.encoder.lengths(examples.inputs))))
        checkpoint = next(self.checkpoints)
        done = _restored(checkpoint, network, optimiser) if checkpoint else 0
        with progress("Fine-tuning", len(batches) - done) as bar:
            for step, batch in enumerate(batches[done:], done + 1):
                share = step / (len(batches) + 1)
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * min(share / _WARMUP, (1 - share) / (1 - _WARMUP))
                F.cross_entropy(network(examples.inputs[batch]), wanted[batch]).backward()
                nn.utils.clip_grad_norm_(tuned, 1.0)
                optimiser.step()
                optimiser.zero_grad()
                bar.update()
                if checkpoint and checkpoint.is_due(at_end=step == len(batches)):
                    checkpoint.notes["step"] = step
                    moments = {str(k): v for k, v in optimiser.state_dict()["state"].items()}
                    checkpoint.save({"network": network.state_dict(), **moments})
        return FittedClassifier(network)

    def _batches(self, lengths: NDArray[np.int64]) -> Iterator[Positions]:
        """Texts of like length share a batch, which halves the time spent on padding."""
        epochs = np.ceil(_FEWEST_STEPS * _BATCH / len(lengths)).clip(_EPOCHS, _MOST_EPOCHS)
        rng, size = np.random.default_rng(derive(self.seed, Stream.ORDER)), len(lengths)
        for _ in range(int(epochs)):
            order = rng.permutation(size)
            windows = np.arange(size) // (_BATCH * _BATCHES_SORTED_TOGETHER)
            order = order[np.lexsort((lengths[order], windows))]
            batches = np.split(order, range(_BATCH, size, _BATCH))
            yield from (batches[place] for place in rng.permutation(len(batches)))


def _restored(checkpoint: Checkpoint, network: nn.Module, optimiser: torch.optim.AdamW) -> int:
    """Restore the network and optimiser from any checkpoint, and return the steps done."""
    if parts := checkpoint.load():
        network.load_state_dict(parts.pop("network"))
        moments = {int(place): each for place, each in parts.items()}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return checkpoint.notes.get("step", 0)
