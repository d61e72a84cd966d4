"""Turn a record, in any of the common layouts, into a chat or a piece of plain text."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

CHATS = ("messages", "conversations", "conversation")
PROMPTS = ("prompt", "instruction", "question", "input")
ANSWERS = ("completion", "response", "answer", "output")
CONTEXTS = ("context", "input")
LAYOUTS = "'messages', or 'prompt' and 'completion', or 'text'"
ROLES = {
    "system": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "gpt": "assistant",
}


class Message(NamedTuple):
    role: str
    content: str


Content = str | tuple[Message, ...]


class Number(str):
    """A number of a JSON file as it was written, which is what a language model should learn."""


class RecordError(Exception):
    """What is wrong with a record. The caller knows where it is."""


def plain(name: str) -> str:
    return name.strip().lower()


def first(choices: Iterable[str], names: Iterable[str]) -> str | None:
    return next((choice for choice in choices if choice in names), None)


def is_layout(names: Iterable[str]) -> bool:
    """Whether fields of these names make a record."""
    found = set(map(plain, names))
    return bool(first((*CHATS, "text"), found) or (first(PROMPTS, found) and first(ANSWERS, found)))


def is_list_of_records(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(v, dict) and is_layout(v) for v in value)


def is_chat(value: Any) -> bool:
    """Whether this is a list of messages."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return False
    return not is_layout(value[0]) and bool(first(("role", "from"), set(map(plain, value[0]))))


def is_filled(value: Any) -> bool:
    return bool(value.strip()) if isinstance(value, str) else value not in (None, [])


def fields_of(value: Any, what: str) -> dict[str, Any]:
    """The fields that are not null or blank, under plain names."""
    if not isinstance(value, dict):
        raise RecordError(f"{what} must be an object with named fields, not {value!r:.40}")
    names = list(map(plain, value))
    if len(set(names)) < len(names):
        raise RecordError(f"{max(names, key=names.count)!r} appears twice")
    return {name: item for name, item in zip(names, value.values(), strict=True) if is_filled(item)}


def text_of(value: Any, what: str) -> str:
    if value is None:
        raise RecordError(f"{what} is missing or empty")
    if type(value) not in (str, Number, int, float):
        raise RecordError(f"{what} must be text, not {value!r:.40}")
    try:
        return str(value).encode().decode()
    except UnicodeEncodeError:
        raise RecordError(f"{what} holds half of a surrogate pair") from None


def message_of(value: Any, what: str) -> Message:
    fields = fields_of(value, what)
    role = plain(text_of(fields.get("role", fields.get("from")), f"the role of {what}"))
    if role not in ROLES:
        raise RecordError(f"the role of {what} is {role!r}, not system, user or assistant")
    if "tool_calls" in fields:
        raise RecordError(f"{what} calls tools, which is not supported")
    content = fields.get("content", fields.get("value"))
    if isinstance(content, list):
        parts = (fields_of(part, f"a part of {what}").get("text") for part in content)
        content = "".join(text_of(part, f"the text of a part of {what}") for part in parts)
    return Message(ROLES[role], text_of(content, f"the content of {what}"))


def messages_of(value: Any, name: str) -> list[Message]:
    if isinstance(value, str):  # a cell of a table
        try:
            value = json.loads(value)
        except json.JSONDecodeError as error:
            raise RecordError(f"{name!r} is not a JSON list of messages: {error.msg}") from None
    if not isinstance(value, list):
        raise RecordError(f"{name!r} must be a list of messages, not {value!r:.40}")
    return [message_of(item, f"message {number}") for number, item in enumerate(value, 1)]


def take_turns(fields: dict[str, Any], name: str, role: str) -> list[Message]:
    """Removes one side of a pair, which is a text or a list of messages."""
    value = fields.pop(name, None)
    if is_chat(value):
        return messages_of(value, name)
    return [Message(role, text_of(value, repr(name)))]


def parse(record: Any) -> tuple[Content, list[str]]:
    """The record's content, and the names of the fields that play no part in it."""
    if type(record) is str:
        record = {"text": record}
    elif is_chat(record):
        record = {"messages": record}
    fields = fields_of(record, "a record")
    names = list(map(plain, record))
    # An empty field is still named, so that a pair without its answer is not taken for text.
    prompt = first(PROMPTS[:-1], fields) or first(PROMPTS, names)
    answer = first(ANSWERS, fields) or first(ANSWERS, names)

    if chat := first(CHATS, fields):
        messages = messages_of(fields.pop(chat), chat)
    elif prompt and answer and (prompt in fields or answer in fields or "text" not in fields):
        messages = take_turns(fields, prompt, "user")
        while context := first(CONTEXTS, fields):
            joined = f"{messages[-1].content}\n\n{text_of(fields.pop(context), repr(context))}"
            messages[-1] = messages[-1]._replace(content=joined)
        messages += take_turns(fields, answer, "assistant")
    elif name := first(("text", *CHATS), names):
        return text_of(fields.pop(name, None), repr(name)), list(fields)
    else:
        raise RecordError(f"a record needs {LAYOUTS}, and this one has {list(record)}")

    if "system" in fields and messages[0].role != "system":
        messages = take_turns(fields, "system", "system") + messages
    roles = [message.role for message in messages]
    if "assistant" not in roles:
        raise RecordError("the chat has no answer from the assistant to learn from")
    if roles[0] == "assistant":
        raise RecordError("the chat starts with an answer; put a system or user message first")
    return tuple(messages), list(fields)
