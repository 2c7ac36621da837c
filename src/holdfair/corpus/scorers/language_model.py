"""CoLoR-Filter (Brandfonbrener et al., 2024): how far tuning on the holdout lowers a loss."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import pairwise
from os.path import commonprefix
from typing import Any, ClassVar

import jinja2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from holdfair.core.devices import best_device, seeded
from holdfair.core.errors import HoldfairError, optional
from holdfair.core.progress import progress
from holdfair.corpus.texts import (
    RESPONDER,
    Floats,
    Message,
    Messages,
    Texts,
    load_tokenizer,
    text_of,
    unavailable,
    well_formed,
)
from holdfair.model.encoders.hub import pinned

MOST_TOKENS = 1024
_BATCH_TOKENS, _TUNING_ROWS, _MOST_STEPS, _LEARNING_RATE = 1024, 8, 1000, 1e-4
_IGNORED = -100
_MARK = "\ue000"  # a private-use character, which holds a response's place in a template

Labelled = tuple[list[int], list[int]]  # token ids, and the same with all but responses ignored


@dataclass(frozen=True)
class TunedDifference:
    tokenizer: Any
    prior: nn.Module
    tuned: nn.Module
    is_log_weight: ClassVar[bool] = False

    @torch.no_grad()
    def scores(self, texts: Texts) -> Floats:
        rows, scores = labelled(self.tokenizer, self.prior, texts), np.zeros(len(texts), np.float32)
        prior, tuned = (model.to(best_device()) for model in (self.prior, self.tuned))
        with progress("Reading with the model", len(rows), "row") as bar:
            for batch in _by_length(rows):
                alike = [rows[place] for place in batch]
                scores[batch] = (losses(prior, alike) - losses(tuned, alike)).cpu().numpy()
                bar.update(len(batch))
        return scores


def load(name: str) -> tuple[Any, nn.Module]:
    transformers = optional("transformers", "transformers", f"The scorer {name!r}")
    folder = str(pinned(name).folder)
    try:
        model, loaded = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except Exception as error:  # each architecture fails in its own way
        raise unavailable(
            "--scorer", name, "'ngram', 'dsir' or a causal language model", error
        ) from None
    if loaded["missing_keys"] or _reads_ahead(model.eval()):
        raise HoldfairError(
            f"{name!r} was not trained to predict the next token, so its loss means nothing. "
            "Give --scorer 'ngram', 'dsir' or a causal language model, such as GPT-2."
        )
    return load_tokenizer(folder), model


@torch.no_grad()
def _reads_ahead(model: nn.Module) -> bool:
    """Whether a token's logits depend on later tokens, as when BERT is loaded as a causal model."""
    first, second = (model(input_ids=torch.tensor([[1, last]])).logits[0, 0] for last in (2, 3))
    return not torch.allclose(first, second, atol=1e-4)


def fit_language_model(
    tokenizer: Any, prior: nn.Module, seed: int, holdout: Texts, corpus: Texts
) -> TunedDifference:
    """One pass over the holdout. The pretrained model stands for the corpus, which is not read."""
    order = np.random.default_rng(seed).permutation(len(holdout))[: _TUNING_ROWS * _MOST_STEPS]
    rows, tuned = labelled(tokenizer, prior, holdout.take(order)), deepcopy(prior).to(best_device())
    starts = range(0, len(rows), _TUNING_ROWS)
    optimiser = torch.optim.AdamW(tuned.parameters(), _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(starts))
    with seeded(seed, best_device()), torch.enable_grad(), progress("Tuning", len(starts)) as bar:
        for start in starts:
            step = rows[start : start + _TUNING_ROWS]
            for batch in _by_length(step):
                (losses(tuned, [step[place] for place in batch]).sum() / len(step)).backward()
            nn.utils.clip_grad_norm_(tuned.parameters(), 1)
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
            bar.update()
    return TunedDifference(tokenizer, prior, tuned.cpu())


def losses(model: nn.Module, rows: Sequence[Labelled]) -> Tensor:
    """The mean over each row's response. Padding follows the tokens, so it needs no mask."""
    device = next(model.parameters()).device
    ids, labels = (
        nn.utils.rnn.pad_sequence([torch.tensor(row[side]) for row in rows], True, fill).to(device)
        for side, fill in enumerate((0, _IGNORED))
    )
    logits, labels = model(input_ids=ids, use_cache=False).logits.float(), labels.roll(-1, 1)
    labels[:, -1] = _IGNORED
    each = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
    return each.view_as(labels).sum(dim=1) / (labels != _IGNORED).sum(dim=1).clamp(min=1)


def labelled(tokenizer: Any, model: Any, texts: Texts) -> list[Labelled]:
    """A long row is cut to a window that holds the start of its first response."""
    most = min(MOST_TOKENS, getattr(model.config, "max_position_embeddings", MOST_TOKENS))
    rows = []
    for body, chat in zip(texts.bodies, texts.chats, strict=True):
        pieces = _rendered(tokenizer, chat) if chat else ["", body[: 50 * most], ""]
        tokens = tokenizer(
            well_formed("".join(pieces)),
            add_special_tokens=not (chat and tokenizer.chat_template),
            return_offsets_mapping=True,
            verbose=False,
        )
        ids = np.array(tokens["input_ids"] or [0])
        ends = [end for _, end in tokens["offset_mapping"]] or [0]
        is_response = np.searchsorted(np.cumsum([len(piece) for piece in pieces]), ends) % 2 == 1
        start = max(min(is_response.argmax() - most // 2, len(ids) - most), 0)
        labels = np.where(is_response, ids, _IGNORED)
        rows.append((ids[start : start + most].tolist(), labels[start : start + most].tolist()))
    return rows


def _rendered(tokenizer: Any, chat: Messages) -> list[str]:
    """The chat under the model's template, in pieces of which every second one is a response.

    A template may rewrite a response, so its place is where the text changes when it is masked.
    """
    whole, edges = _laid_out(tokenizer, chat), [0]
    for at in (at for at, each in enumerate(chat) if each["role"] == RESPONDER):
        masked = _laid_out(tokenizer, [*chat[:at], _masked(chat[at]), *chat[at + 1 :]])
        start = max(_shared(whole, masked), edges[-1])
        edges += start, len(whole) - _shared(whole[start:][::-1], masked[::-1])
    return [whole[start:end] for start, end in pairwise([*edges, len(whole)])]


def _shared(first: str, second: str) -> int:
    return len(commonprefix([first, second]))  # noqa: RUF071 (they are not paths)


def _masked(message: Message) -> Message:
    """Mask the text but keep the tool calls, as a template may refuse a result without its call."""
    blank = {"function": {"name": _MARK, "arguments": {}}}
    masks: Message = {"content": _MARK, "reasoning_content": _MARK}
    masks |= {"tool_calls": [call | blank for call in message.get("tool_calls", ())]}
    return {name: value and masks.get(name, value) for name, value in message.items()}


def _laid_out(tokenizer: Any, chat: Messages) -> str:
    if not tokenizer.chat_template:
        return "\n".join(map(text_of, chat))
    try:
        return tokenizer.apply_chat_template(chat, tokenize=False)
    except (jinja2.TemplateError, TypeError, ValueError) as error:
        raise HoldfairError(
            f"The model's chat template cannot lay out the chat that starts "
            f"{text_of(chat[0])[:60]!r}: {error}. Correct its roles, or choose another --scorer."
        ) from None


def _by_length(rows: Sequence[Labelled]) -> Iterator[list[int]]:
    order = sorted(range(len(rows)), key=lambda place: -len(rows[place][0]))
    start = 0
    while start < len(order):
        end = start + max(_BATCH_TOKENS // len(rows[order[start]][0]), 1)
        yield order[start:end]
        start = end
