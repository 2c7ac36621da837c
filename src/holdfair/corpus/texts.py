"""The texts of some rows, whichever file or layout they came from, and their tokens."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from holdfair.core.errors import HoldfairError, first_line, optional
from holdfair.model.encoders.hub import pinned

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]
Message = dict[str, Any]  # as transformers' chat templates take it
Messages = list[Message]
Arrays = dict[str, NDArray[Any]]

RESPONDER = "assistant"
FOLDS = 4
_EXCERPTS, _EXCERPT = 10, 2000  # characters
BYTES_A_TOKEN = 4


@dataclass(frozen=True)
class Texts:
    """`bodies` are what is judged: a document, or the responses in its row's entry of `chats`."""

    bodies: Sequence[str]
    chats: Sequence[Messages | None]
    digests: NDArray[np.uint64]  # equal for equal rows

    @classmethod
    def of(cls, bodies: Iterable[str], chats: Sequence[Messages | None] | None = None) -> Self:
        bodies = list(bodies)
        chats = chats or [None] * len(bodies)
        digests = np.array([_digest(body.strip()) for body in bodies], np.uint64)
        return cls(bodies, chats, digests ^ prompt_digests(chats))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [body for part in parts for body in part.bodies],
            [chat for part in parts for chat in part.chats],
            np.concatenate([np.zeros(0, np.uint64), *(part.digests for part in parts)]),
        )

    def __len__(self) -> int:
        return len(self.bodies)

    def take(self, rows: Ints | Mask) -> Self:
        places = np.arange(len(self))[rows].tolist()
        bodies, chats = [self.bodies[p] for p in places], [self.chats[p] for p in places]
        return type(self)(bodies, chats, self.digests[rows])

    def cut(self, characters: int) -> Self:
        """Only the middle of each longer body, and the start of each longer message."""
        starts = (max(len(body) - characters, 0) // 2 for body in self.bodies)
        bodies = [body[at : at + characters] for body, at in zip(self.bodies, starts, strict=True)]
        chats = [
            chat and [each | {"content": each["content"][:characters]} for each in chat]
            for chat in self.chats
        ]
        return type(self)(bodies, chats, self.digests)

    def whole(self) -> list[str]:
        """The texts with their prompts, as a model would be trained on them."""
        return [
            "\n".join(map(text_of, chat)) if chat else body
            for body, chat in zip(self.bodies, self.chats, strict=True)
        ]

    @cached_property
    def excerpts(self) -> list[str]:
        """Each body with single spaces. A long one is cut to evenly spaced parts, for memory."""
        return [_excerpted(body) for body in self.bodies]

    @cached_property
    def lengths(self) -> Ints:
        """Each excerpt's length, in characters."""
        return np.fromiter(map(len, self.excerpts), np.int64, len(self))

    def batches(self, characters: int = 1 << 17) -> Iterator[tuple[int, Ints]]:
        """Each fold's rows, in batches that fit the processor's cache. Equal texts share a fold."""
        for fold in range(FOLDS):
            rows = np.flatnonzero(self.digests % np.uint64(FOLDS) == fold)
            ends = np.flatnonzero(np.diff(np.cumsum(self.lengths[rows] + 50) // characters)) + 1
            yield from ((fold, batch) for batch in np.split(rows, ends) if len(batch))


def text_of(message: Message) -> str:
    """All that a message says: its reasoning, its content and its tool calls."""
    calls = (call["function"] for call in message.get("tool_calls", ()))
    written = (json.dumps(call, ensure_ascii=False, default=str) for call in calls)
    return "\n".join(filter(None, [message.get("reasoning_content"), message["content"], *written]))


def prompt_digests(chats: Sequence[Messages | None]) -> NDArray[np.uint64]:
    prompts = ([each for each in chat or () if each["role"] != RESPONDER] for chat in chats)
    return np.array(
        [_digest(json.dumps(each, default=str)) if each else 0 for each in prompts], np.uint64
    )


def encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")  # JSON can hold a lone surrogate


def _digest(text: str) -> int:
    return int.from_bytes(blake2b(encoded(text), digest_size=8).digest(), "little")


def _excerpted(body: str) -> str:
    if len(body) > _EXCERPTS * _EXCERPT:
        starts = (len(body) * place // _EXCERPTS for place in range(_EXCERPTS))
        body = " ".join(body[start : start + _EXCERPT] for start in starts)
    return " ".join(body.split())  # indentation and padding are not repetition


def count_tokens(texts: Sequence[str], tokenizer: Any | None) -> Ints:
    """Without a tokenizer, the count is estimated from bytes, which suits any script."""
    if tokenizer is None or not texts:
        return np.array([-(-len(encoded(text)) // BYTES_A_TOKEN) for text in texts], np.int64)
    tokens = tokenizer([well_formed(t) for t in texts], add_special_tokens=False, verbose=False)
    return np.array([len(ids) for ids in tokens["input_ids"]], np.int64)


def well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


def load_tokenizer(name: str) -> Any:
    transformers = optional("transformers", "transformers", f"The tokenizer {name!r}")
    folder = pinned(name, weights=False).folder
    try:
        return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:  # each kind of tokenizer fails in its own way
        raise unavailable("--tokenizer", name, "a model that has a tokenizer", error) from None


def unavailable(flag: str, name: str, wanted: str, error: Exception) -> HoldfairError:
    return HoldfairError(
        f"Cannot load {name!r}: {first_line(error)}\n"
        f"Give {flag} {wanted}, by its name on the Hugging Face Hub or by its folder."
    )
