"""Frozen sentence encoders, from the Hugging Face Hub or a local folder. Safetensors only."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.errors import HoldfairError, optional
from holdfair.models.encoders import unavailable

MAX_TOKENS = 256


class SentenceEncoder(nn.Module):
    """The mean of a text's token vectors, at unit length, as sentence-transformers pools them."""

    def __init__(self, name: str) -> None:
        super().__init__()
        transformers = optional("transformers", "transformers", f"The encoder {name!r}")
        try:
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                name, trust_remote_code=False
            )
            self.network = transformers.AutoModel.from_pretrained(
                name, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
            )
        except Exception as error:  # the Hub client lets its HTTP library's own errors through
            raise unavailable(name, "the tokenizer and weights", error) from None
        if self.tokenizer.pad_token is None or self.network.config.is_encoder_decoder:
            raise HoldfairError(
                f"{name!r} is no sentence encoder. Try sentence-transformers/all-MiniLM-L6-v2."
            )
        self.most_tokens = min(MAX_TOKENS, self.tokenizer.model_max_length)
        self.cut = 0  # texts that were longer than that

    @torch.no_grad()
    def forward(self, texts: Sequence[str]) -> Tensor:
        tokens = self.tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=self.most_tokens,
            return_tensors="pt",
        ).to(self.network.device)
        mask = tokens["attention_mask"]
        self.cut += int((mask.sum(dim=1) == self.most_tokens).sum())
        return F.normalize((self.network(**tokens)[0].float() * mask[..., None]).sum(dim=1))
