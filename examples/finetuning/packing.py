"""Tokenize examples and pack them into rows of one length.

Trainium compiles again for each new shape, so every batch has the same one. Positions start from
zero at each example of a row, and from that transformers builds a mask that keeps them apart.
"""

import bisect
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import jinja2
import torch

from finetuning import InputError
from finetuning.dataset import Example
from finetuning.records import Message

IGNORED = -100

# For tokenizers that have no chat template. It is saved with the model.
PLAIN_TEMPLATE = (
    "{{ bos_token or '' }}"
    "{% for message in messages %}"
    "{{ message.role | capitalize + ': ' + message.content }}"
    "{{ eos_token if message.role == 'assistant' else '\n' }}"
    "{% endfor %}"
    "{{ 'Assistant:' if add_generation_prompt else '' }}"
)

Row = dict[str, torch.Tensor]

log = logging.getLogger(__name__)


class Tokens(NamedTuple):
    """Each label is the token in the same place, or IGNORED. The model shifts them."""

    ids: list[int]
    labels: list[int]


def shared_length(one: list[int], other: list[int]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def tokenize_chat(chat: tuple[Message, ...], tokenizer: Any) -> Iterator[Tokens]:
    """Labels the answers of weight 1 alone: whatever the template adds to the prompt for each.

    Some templates, such as Qwen3's, rewrite an answer once another follows. The chat up to that
    answer is then a sequence of its own, so that each is learned as it would be generated.
    """

    def render(count: int, prompt: bool) -> list[int]:
        messages = [{"role": role, "content": content} for role, content, _ in chat[:count]]
        return list(
            tokenizer.apply_chat_template(messages, add_generation_prompt=prompt, return_dict=False)
        )

    so_far = Tokens([], [])
    for index, message in enumerate(chat):
        if not message.is_learned:
            continue
        ids = render(index + 1, prompt=False)
        start = shared_length(render(index, prompt=True), ids)
        if ids[:start][: len(so_far.ids)] != so_far.ids:
            yield so_far
            so_far = Tokens([], [])
        so_far = Tokens(ids, so_far.labels + [IGNORED] * (start - len(so_far.ids)) + ids[start:])
    yield so_far


def tokenize_text(text: str, tokenizer: Any, length: int) -> Iterator[Tokens]:
    """In pieces that overlap by one token, since nothing predicts the first of each."""
    ids = tokenizer(text, verbose=False)["input_ids"]
    if ids[-1:] != [tokenizer.eos_token_id]:
        ids.append(tokenizer.eos_token_id)
    for start in range(0, len(ids) - 1, length - 1):
        yield Tokens(ids[start : start + length], ids[start : start + length])


def tokenize(
    examples: list[Example], tokenizer: Any, length: int, limit: int | None = None
) -> list[Tokens]:
    """Sequences that each have something to learn. Texts are split at `length` tokens.

    Chats are cut short there too, unless a `limit` is given: then they are whole, and must fit it.
    """
    sequences, cut = [], []
    end = limit or length
    for place, content in examples:
        if isinstance(content, str):
            whole = list(tokenize_text(content, tokenizer, length))
        else:
            tokenizer.chat_template = tokenizer.chat_template or PLAIN_TEMPLATE
            try:
                whole = list(tokenize_chat(content, tokenizer))
            except jinja2.TemplateError as error:
                raise InputError(f"{place}: the model's chat template says: {error}") from None
        if (longest := max((len(ids) for ids, _ in whole), default=0)) > end:
            if limit:
                problem = f"the chat has {longest} tokens, and the model has {limit} positions"
                fix = "shorten it, or give --max_seq_length to have long chats cut short"
                raise InputError(f"{place}: {problem}; {fix}")
            cut.append(place)
        for ids, labels in whole:
            # The first token would be predicted from the example before it in the row.
            if any(label != IGNORED for label in labels[1:end]):
                sequences.append(Tokens(ids[:end], [IGNORED, *labels[1:end]]))
    if not sequences:
        problem = f"no answer starts within {length} tokens; raise --max_seq_length"
        raise InputError(f"{examples[0].place}: {problem}")
    if cut:
        message = "%d of %d chats are cut short at --max_seq_length %d; the first is %s"
        log.warning(message, len(cut), len(examples), length, cut[0])
    return sequences


def best_fit(sequences: list[Tokens], length: int) -> list[list[Tokens]]:
    """Puts each sequence, longest first, in the fullest row that has room for it."""
    rows: list[list[Tokens]] = []
    room: list[tuple[int, int]] = []  # sorted pairs of free tokens and a row's index
    for sequence in sorted(sequences, key=lambda sequence: -len(sequence.ids)):
        at = bisect.bisect_left(room, (len(sequence.ids), 0))
        free, index = room.pop(at) if at < len(room) else (length, len(rows))
        if index == len(rows):
            rows.append([])
        rows[index].append(sequence)
        bisect.insort(room, (free - len(sequence.ids), index))
    return rows


def make_row(sequences: list[Tokens], length: int, pad: int) -> Row:
    free = length - sum(len(ids) for ids, _ in sequences)
    parts = [*sequences, Tokens([pad] * free, [IGNORED] * free)]
    return {
        "input_ids": torch.tensor([token for ids, _ in parts for token in ids]),
        "labels": torch.tensor([label for _, labels in parts for label in labels]),
        "position_ids": torch.cat([torch.arange(len(ids)) for ids, _ in parts]),
    }


def pack(sequences: list[Tokens], length: int, pad: int, batch: int, share: bool) -> list[Row]:
    """Rows of `length` tokens, and enough empty ones to fill the last batch.

    Unless `share` is true, each sequence has a row to itself.
    """
    rows = best_fit(sequences, length) if share else [[sequence] for sequence in sequences]
    rows += [[]] * (-len(rows) % batch)
    return [make_row(row, length, pad) for row in rows]


def keeps_examples_apart(model: Any) -> bool:
    """Whether an example's logits ignore the one before it. A recurrent model's do not."""
    ids = torch.tensor([[1, 2, 3, 4, 5, 6], [7, 8, 9, 4, 5, 6]], device=model.device)
    positions = torch.tensor([[0, 1, 2, 0, 1, 2]] * 2, device=model.device)
    with torch.no_grad():
        logits = model.eval()(input_ids=ids, position_ids=positions, use_cache=False).logits
    one, other = logits.cpu().float()[:, 3:]
    # The margin is for rounding, which may depend on the row.
    return bool((one - other).norm() <= 0.01 * one.norm())
