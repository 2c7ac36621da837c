"""Where in a record its text, its prompt and its groups are."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from holdfair.core.errors import HoldfairError, suggestion
from holdfair.corpus import reading
from holdfair.corpus.reading import Block, Record, too_large
from holdfair.corpus.texts import (
    RESPONDER,
    Ints,
    Message,
    Messages,
    Texts,
    encoded,
    text_of,
    well_formed,
)

Group = tuple[str | None, ...]  # a value for each of the group fields

_ABSENT = object()
_ROLES = {"human": "user", "gpt": RESPONDER, "model": RESPONDER, "bot": RESPONDER}
_ROLES |= {"function_call": RESPONDER, "observation": "tool"}


@dataclass(frozen=True)
class Fields:
    """The fields that a selection reads. A name such as `meta.language` reaches into a record."""

    text: str
    prompt: str | None
    groups: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [self.text, *filter(None, [self.prompt]), *self.groups]

    def read(self, block: Block, rows: Ints | None = None) -> tuple[Texts, list[Group], set[str]]:
        """The rows' texts, their groups, and the fields that any of them has."""
        bodies, chats, groups, names = [], [], [], self.names
        limit = reading.MOST_RECORD_BYTES
        present: set[str] = set()
        for number, record in block.records(rows):
            values = {name: v for name in names if (v := _at(record, name)) is not _ABSENT}
            present.update(values)
            try:
                body, chat = self._body_and_chat(values)
                groups.append(tuple(_group(name, values.get(name)) for name in self.groups))
            except TypeError as error:
                raise HoldfairError(f"{block.place(number)}: {error}") from None
            if len(body) > limit // 4 and len(encoded(body)) > limit:
                raise too_large(block.place(number))
            bodies.append(body if body.strip() else "")
            chats.append(chat)
        return Texts.of(bodies, chats), groups, present

    def _body_and_chat(self, values: Record) -> tuple[str, Messages | None]:
        text, prompt = values.get(self.text), values.get(self.prompt or "")
        if isinstance(text, str) and not prompt:
            return text, None
        chat = _messages(self.prompt, prompt, "user") + _messages(self.text, text, RESPONDER)
        return "\n".join(text_of(each) for each in chat if each["role"] == RESPONDER), chat


def missing(field: str, where: str, block: Block) -> HoldfairError:
    _, record = next(block.records())
    return HoldfairError(
        f"No field {field!r} is found in {where}. {suggestion(field, _names_in(record))}"
    )


def _at(record: Any, name: str) -> Any:
    if isinstance(record, str) and record.startswith("{"):  # metadata is often JSON in a string
        with suppress(ValueError, RecursionError):
            record = json.loads(record)
    if isinstance(record, list) and all(isinstance(pair, tuple) for pair in record):
        record = dict(record)  # a Parquet map
    if not isinstance(record, dict):
        return _ABSENT
    if name in record:
        return record[name]
    outer, dot, inner = name.partition(".")
    return _at(record.get(outer), inner) if dot else _ABSENT


def _names_in(record: Record) -> Iterator[str]:
    for name, value in record.items():
        yield from (f"{name}.{inner}" for inner in value) if isinstance(value, dict) else [name]


def _group(name: str, value: Any) -> str | None:
    if isinstance(value, dict | list):
        inner = f"{name}.{next(iter(value))}" if value and isinstance(value, dict) else None
        within = f" such as {inner!r}" if inner else ""
        raise TypeError(f"{name!r} holds several values. Give --group a field with one{within}.")
    if isinstance(value, float) and (value != value or value.is_integer()):
        return None if value != value else str(int(value))
    return None if value is None else well_formed(str(value))


def _messages(name: str | None, value: Any, role: str) -> Messages:
    """A chat as OpenAI, Anthropic or ShareGPT lays it out. A text is one message in `role`."""
    if value is None or isinstance(value, str):
        return [{"role": role, "content": value}] if value else []
    try:
        return [_message(each) for each in ([value] if isinstance(value, dict) else value)]
    except (TypeError, AttributeError, KeyError):
        raise TypeError(
            f"{name!r} holds {str(value)[:60]!r}, which is neither text nor a list of messages "
            "with a role and content. Correct it, or name another field."
        ) from None


def _message(given: Any) -> Message:
    role = (given.get("role") or given.get("from")).lower()
    content = given.get("content") or given.get("value") or ""
    parts = [] if isinstance(content, str) else [p for p in content if isinstance(p, dict)]
    calls = [*(given.get("tool_calls") or ()), *filter(None, [given.get("function_call")])]
    calls += [part for part in parts if part.get("type") == "tool_use"]
    thoughts = [given.get("reasoning_content"), *(each.get("thinking") for each in [given, *parts])]
    extras = {name: given.get(name) for name in ("name", "tool_call_id")}
    extras["tool_calls"] = [_tool_call(call) for call in calls]
    extras["reasoning_content"] = "".join(filter(None, thoughts))
    message = {"role": _ROLES.get(role, role), "content": _text_in(content)}
    return message | {name: value for name, value in extras.items() if value}


def _text_in(content: Any) -> str:
    """Content is text, or a list of typed parts. An image has no text, and a tool's result does."""
    if isinstance(content, dict):
        return _text_in(content.get("text") or content.get("refusal") or content.get("content"))
    return content if isinstance(content, str) else "".join(map(_text_in, content or ()))


def _tool_call(given: Record) -> Record:
    function = given.get("function") or given
    arguments: Any = function.get("arguments") or function.get("input") or {}
    with suppress(TypeError, ValueError, RecursionError):  # OpenAI gives them as JSON in a string
        arguments = json.loads(arguments)
    call = {"type": "function", "function": {"name": function["name"], "arguments": arguments}}
    return call | {"id": given["id"]} if given.get("id") else call
