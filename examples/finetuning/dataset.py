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


def plain_files(folder: Path) -> list[Path]:
    """The files of a folder's train split, if files.py reads them and no card says how to."""
    import datasets  # takes seconds, so only when it is needed

    config = datasets.load_dataset_builder(str(folder)).config
    paths = [Path(path) for path in (config.data_files or {}).get("train", [])]
    is_plain = config == type(config)(name=config.name, data_files=config.data_files)
    if not (is_plain and paths and all(path.suffix.lower() in files.SUFFIXES for path in paths)):
        return []
    used = {path.resolve() for path in paths}
    found = (path for path in folder.rglob("*") if path.suffix.lower() in files.SUFFIXES)
    if others := sorted(str(path) for path in found if path.resolve() not in used):
        log.warning("these files are not in the train split: %s", ", ".join(others[:ERRORS_SHOWN]))
    return paths


def load_rows(name: str, reading: Reading) -> Any:
    import datasets

    rows = datasets.load_dataset(name, split="train")
    if rows.info.builder_name != "csv" or reading.first_version:
        return rows
    # Left to guess each column's type, it turns 007 into 7, and NA into nothing.
    texts = datasets.Features(dict.fromkeys(rows.column_names, datasets.Value("string")))
    return datasets.load_dataset(name, split="train", features=texts, na_filter=False)


def read_set(name: str, reading: Reading) -> Iterator[tuple[str, Any]]:
    """The train split of a folder, or of a hub's data set."""
    try:
        paths = plain_files(Path(name)) if Path(name).is_dir() and not reading.first_version else []
        rows = [] if paths else load_rows(name, reading)
    except Exception as error:  # the library has no base class for its errors
        raise InputError(f"{name} is neither a file nor a data set that loads: {error}") from None
    if not paths and (reading.encoding or reading.quotes is not None):
        raise InputError(f"--dataset_encoding and --dataset_quotes do not apply to {name}")
    for path in paths:
        yield from files.read(path, reading)
    for number, row in enumerate(rows, 1):
        if any(map(records.is_filled, row.values())):  # as blank lines of a file are left out
            yield f"{name}, row {number}", row


def read(name: str | None, reading: Reading) -> Iterator[tuple[str, Any]]:
    if name is None:
        return ((f"text-to-SQL chat {n}", chat) for n, chat in enumerate(text_to_sql.generate(), 1))
    path = Path(name).expanduser()
    if path.is_file() or (path.suffix.lower() in files.SUFFIXES and not path.is_dir()):
        return files.read(path, reading)
    return read_set(name, reading)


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
