"""Load and check every example of a data set, and set some aside to measure progress on."""

import logging
import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from finetuning import InputError, Reading, files, records, text_to_sql

HELD_OUT_SHARE = 0.05
HELD_OUT_LIMIT = 100
ERRORS_SHOWN = 10
AUTOMATIC = Reading()

log = logging.getLogger(__name__)


class Example(NamedTuple):
    place: str
    content: records.Content


def read_hub(name: str) -> Iterator[tuple[str, Any]]:
    import datasets  # takes seconds, so only when it is needed

    try:
        rows = datasets.load_dataset(name, split="train")
    except Exception as error:  # the library has no base class for its errors
        raise InputError(f"{name} is neither a file nor a data set that loads: {error}") from None
    for number, row in enumerate(rows, 1):
        if any(map(records.is_filled, row.values())):  # as blank lines of a file are left out
            yield f"{name}, row {number}", row


def read(name: str | None, reading: Reading) -> Iterator[tuple[str, Any]]:
    if name is None:
        return ((f"text-to-SQL chat {n}", chat) for n, chat in enumerate(text_to_sql.generate(), 1))
    path = Path(name).expanduser()
    if path.is_file() or (path.suffix.lower() in files.SUFFIXES and not path.is_dir()):
        return files.read(path, reading)
    if reading.encoding or reading.quotes is not None:
        raise InputError(f"--dataset_encoding and --dataset_quotes are for a file, not for {name}")
    return read_hub(name)


def load(name: str | None, reading: Reading = AUTOMATIC) -> list[Example]:
    """The examples of a file, a folder or a hub's data set; by default, of the text-to-SQL set."""
    examples, errors = [], []
    parser = records.Parser(reading)
    try:
        for place, record in read(name, reading):
            try:
                examples.append(Example(place, parser.parse(record)))
            except records.RecordError as error:
                errors.append(f"{place}: {error}")
    except InputError as error:  # nothing after it can be read
        errors.append(str(error))
    if len(errors) > ERRORS_SHOWN:
        errors[ERRORS_SHOWN:] = [f"and {len(errors) - ERRORS_SHOWN} more"]
    if errors or not examples:
        raise InputError("\n".join(errors) or f"{name} holds no examples")
    if parser.unused:
        log.warning("these fields are not trained on: %s", ", ".join(sorted(parser.unused)))
    return examples


def hold_out(examples: list[Example], seed: int) -> tuple[list[Example], list[Example]]:
    """The examples to train on and those to measure on. No copy of one is among the others."""
    distinct = list({example.content: example for example in examples}.values())
    if len(distinct) < 2:
        raise InputError("at least two different examples are needed, since one is held out")
    count = min(max(round(len(distinct) * HELD_OUT_SHARE), 1), HELD_OUT_LIMIT)
    held = random.Random(seed).sample(distinct, count)
    contents = {example.content for example in held}
    return [example for example in examples if example.content not in contents], held
