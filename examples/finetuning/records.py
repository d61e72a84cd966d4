"""Turn a record, in any of the common layouts, into a chat or a piece of plain text."""

import json
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from finetuning import Reading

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
TEXT_PARTS = ("text", "input_text", "output_text")
WEIGHTS = {"0": 0, "0.0": 0, "False": 0, "1": 1, "1.0": 1, "True": 1}
REPEATED = object()  # the value of a field that a JSON object has twice


class Message(NamedTuple):
    role: str
    content: str
    weight: int = 1  # an answer of weight 0 is only context for those that follow

    @property
    def is_learned(self) -> bool:
        return self.role == "assistant" and self.weight == 1


Content = str | tuple[Message, ...]


class Number(str):
    """A number of a JSON file as it was written, which is what a language model should learn."""


class RecordError(Exception):
    """What is wrong with a record. The caller knows where it is."""


def mark_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in pairs:
        fields[name] = REPEATED if name in fields else value
    return fields


JSON = json.JSONDecoder(parse_int=Number, parse_float=Number, object_pairs_hook=mark_repeats)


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


def fields_of(value: Any, what: str, keep: str = "") -> dict[str, Any]:
    """The fields that are not null or blank, under plain names. That named `keep` may be blank."""
    if not isinstance(value, dict):
        raise RecordError(f"{what} must be an object with named fields, not {value!r:.40}")
    fields: dict[str, Any] = {}
    for name, item in value.items():
        if item is REPEATED or plain(name) in fields:
            raise RecordError(f"{plain(name)!r} appears twice")
        fields[plain(name)] = item
    return {name: item for name, item in fields.items() if is_filled(item) or name == keep}


def take(fields: dict[str, Any], *choices: str) -> Any:
    """Removes the first of these fields that there is, and gives its value."""
    return fields.pop(first(choices, fields) or choices[0], None)


class Parser:
    """Parses records, and gathers in `unused` the names of the fields that play no part in them."""

    def __init__(self, reading: Reading) -> None:
        self.strict = not reading.first_version
        self.unused: set[str] = set()

    def text_of(self, value: Any, what: str) -> str:
        if value is None:
            raise RecordError(f"{what} is missing or empty")
        if type(value) not in (str, Number, int, float):
            raise RecordError(f"{what} must be text, not {value!r:.40}")
        if self.strict and type(value) is float and not math.isfinite(value):
            raise RecordError(f"{what} is {value}, not text; write null where there is none")
        try:
            return str(value).encode().decode()
        except UnicodeEncodeError:
            raise RecordError(f"{what} holds half of a surrogate pair") from None

    def part_of(self, value: Any, what: str) -> str:
        fields = fields_of(value, what, keep="text")
        kind = fields.pop("type", "text")
        if self.strict and plain(str(kind)) not in TEXT_PARTS:
            raise RecordError(f"{what} is of type {kind!r}, and only text can be trained on")
        text = self.text_of(fields.pop("text", None), f"the text of {what}")
        self.unused.update(f"{name!r} of a message's part" for name in fields)
        return text

    def message_of(self, value: Any, what: str) -> Message:
        fields = fields_of(value, what)
        role = plain(self.text_of(take(fields, "role", "from"), f"the role of {what}"))
        if role not in ROLES:
            raise RecordError(f"the role of {what} is {role!r}, not system, user or assistant")
        if "tool_calls" in fields or (self.strict and "function_call" in fields):
            raise RecordError(f"{what} calls tools, which is not supported")
        content = take(fields, "content", "value")
        if isinstance(content, list):
            content = "".join(self.part_of(part, f"a part of {what}") for part in content)
        message = Message(ROLES[role], self.text_of(content, f"the content of {what}"))
        if self.strict and message.role == "assistant" and "weight" in fields:
            weight = fields.pop("weight")
            if str(weight) not in WEIGHTS:
                raise RecordError(f"the weight of {what} must be 0 or 1, not {weight!s:.40}")
            message = message._replace(weight=WEIGHTS[str(weight)])
        self.unused.update(f"{name!r} of a message from the {message.role}" for name in fields)
        return message

    def messages_of(self, value: Any, name: str) -> list[Message]:
        if isinstance(value, str):  # a cell of a table
            try:
                value = (JSON if self.strict else json.JSONDecoder()).decode(value)
            except (json.JSONDecodeError, RecursionError) as error:
                raise RecordError(f"{name!r} is not a JSON list of messages: {error}") from None
        if not (isinstance(value, list) and value):
            raise RecordError(f"{name!r} must be a list of messages, not {value!r:.40}")
        return [self.message_of(item, f"message {number}") for number, item in enumerate(value, 1)]

    def take_turns(self, fields: dict[str, Any], name: str, role: str) -> list[Message]:
        """Removes one side of a pair, which is a text or a list of messages."""
        value = fields.pop(name, None)
        if is_chat(value):
            return self.messages_of(value, name)
        return [Message(role, self.text_of(value, repr(name)))]

    def take_content(self, fields: dict[str, Any], names: list[str]) -> Content:
        """Removes the fields that it uses. `names` has those of the empty fields too."""
        # An empty field is still named, so that a pair without its answer is not taken for text.
        prompt = first(PROMPTS[:-1], fields) or first(PROMPTS, names)
        answer = first(ANSWERS, fields) or first(ANSWERS, names)

        if chat := first(CHATS, fields):
            messages = self.messages_of(fields.pop(chat), chat)
        elif prompt and answer and (prompt in fields or answer in fields or "text" not in fields):
            messages = self.take_turns(fields, prompt, "user")
            while context := first(CONTEXTS, fields):
                more = self.text_of(fields.pop(context), repr(context))
                messages[-1] = messages[-1]._replace(content=f"{messages[-1].content}\n\n{more}")
            messages += self.take_turns(fields, answer, "assistant")
        elif name := first(("text", *CHATS), names):
            return self.text_of(fields.pop(name, None), repr(name))
        else:
            raise RecordError(f"a record needs {LAYOUTS}, and this one has {names}")

        if "system" in fields and messages[0].role != "system":
            messages = self.take_turns(fields, "system", "system") + messages
        if not any(message.is_learned for message in messages):
            raise RecordError(
                "the chat has no answer from the assistant, of weight 1, to learn from"
            )
        if messages[0].role == "assistant":
            raise RecordError("the chat starts with an answer; put a system or user message first")
        return tuple(messages)

    def parse(self, record: Any) -> Content:
        if type(record) is str:
            record = {"text": record}
        elif is_chat(record):
            record = {"messages": record}
        fields = fields_of(record, "a record")
        content = self.take_content(fields, list(map(plain, record)))
        self.unused.update(map(repr, fields))
        return content
