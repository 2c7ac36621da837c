"""Kinds of text that are known by their layout, and that signals made for prose would misjudge."""

import json
import re
from collections import Counter

import numpy as np
from numpy.typing import NDArray

from holdfair.corpus.texts import RESPONDER, Messages, Texts

LAYOUTS = "tables", "tool calls and JSON", "short replies"
PROSE, TABLE, STRUCTURED, SHORT_REPLY = range(-1, len(LAYOUTS))

_SHORT, _WIDEST_CELL, _LOOKED_AT = 40, 25, 4000  # characters
_FEWEST_LINES, _REGULAR = 3, 0.8
_DELIMITERS = "\t|│,;&"
_PADDING = re.compile("  +")


def layouts_of(texts: Texts) -> NDArray[np.int8]:
    """Each row's place in `LAYOUTS`, or else `PROSE`, which takes in code and maths."""
    return np.fromiter(map(_layout, texts.bodies, texts.chats), np.int8, len(texts))


def _layout(body: str, chat: Messages | None) -> int:
    if any("tool_calls" in each for each in chat or ()) or _is_json(body):
        return STRUCTURED
    if len(body) <= _SHORT and any(each["role"] != RESPONDER for each in chat or ()):
        return SHORT_REPLY
    return TABLE if _is_table(body[:_LOOKED_AT]) else PROSE


def _is_json(body: str) -> bool:
    try:
        return body.lstrip().startswith(("{", "[")) and bool(json.loads(body))
    except (ValueError, RecursionError):
        return False


def _is_table(text: str) -> bool:
    """Whether most lines split into equally many short cells, and are not one line repeated."""
    if text.count("\n") < _FEWEST_LINES - 1:
        return False
    lines = [_PADDING.sub("\t", line.strip(" ")) for line in text.splitlines() if line.strip()]
    if len(set(lines)) < max(_FEWEST_LINES, len(lines) / 3):
        return False
    width = sum(map(len, lines)) / len(lines)
    return any(
        count and alike >= _REGULAR * len(lines) and width <= _WIDEST_CELL * (count + 1)
        for delimiter in _DELIMITERS
        for count, alike in Counter(line.count(delimiter) for line in lines).items()
    )
