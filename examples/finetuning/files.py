"""Read the records of a data file, each with its place in the file.

Files are taken as editors and spreadsheets save them. What the fields mean is records.py's job.
"""

import json
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet

from finetuning import InputError, LineError, Reading, records, tables

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt")

UNICODE = ["ascii", "utf-8", "utf-8-sig"]
UNICODE += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
# What spreadsheets save in. All but Windows-1252 are here to be told from it, and refused.
CODE_PAGES = [f"cp{page}" for page in (*range(1250, 1259), 850, 874, 932, 949)]
CODE_PAGES += ["mac-roman", "gb18030", "big5"]
ENCODING_FIX = "save the file as UTF-8, or name its encoding with --dataset_encoding"
# Removing 64 bytes at a time keeps the units of UTF-16 and UTF-32 in step.
LONG_ASCII = re.compile(rb"(?<=[\t-~]{16})[\t-~]{64}(?=[\t-~]{16})")
JSON_FIX = "a file holds one value, or one to a line"

log = logging.getLogger(__name__)


def lines_of(text: str) -> list[str]:
    """Unlike splitlines, this leaves form feeds and Unicode's separators in the text."""
    return re.split("\r\n?|\n", text)


def detect_encoding(data: bytes) -> str:
    # Long runs of ASCII would outweigh the accents, and lone carriage returns suggest mac-roman.
    found = chardet.detect(
        LONG_ASCII.sub(b"", data).replace(b"\r", b"\n"),
        max_bytes=len(data) + 1,
        include_encodings=UNICODE + CODE_PAGES,
        compat_names=False,
    )
    return found["encoding"] or "utf-8"  # it names none if control characters abound


def check_code_page(data: bytes, encoding: str) -> None:
    """Stops where a line can be read in two ways, since no file states its code page."""
    lines = [(n, line) for n, line in enumerate(data.splitlines(), 1) if not line.isascii()]
    for number, line in lines:
        if line.decode("utf-8", "ignore").encode() == line:
            raise LineError(number, f"this line reads as UTF-8, and others do not; {ENCODING_FIX}")
        if line.decode(encoding, "replace") != line.decode("cp1252", "replace"):
            raise LineError(number, f"this is not UTF-8, and may be {encoding}; {ENCODING_FIX}")
    for number, line in lines[:1]:
        word = next(word for word in line.split() if not word.isascii()).decode("cp1252", "replace")
        message = "the data is read as Windows-1252. If line %d should not hold %.60r, %s"
        log.warning(message, number, word, ENCODING_FIX)


def decode(data: bytes, reading: Reading) -> str:
    encoding = reading.encoding or detect_encoding(data)
    if encoding in CODE_PAGES and not reading.encoding:
        if not reading.first_version:
            check_code_page(data, encoding)
        encoding = "cp1252"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(lines_of(error.object[: error.start].decode(encoding, "replace")))
        raise LineError(line, f"this is not {encoding} text; {ENCODING_FIX}") from None
    except LookupError:
        raise InputError(f"--dataset_encoding {encoding} is not a known encoding") from None
    if "\0" in text:
        line = len(lines_of(text[: text.index("\0")]))
        raise LineError(line, "there is a NUL byte, so the file is damaged or is not text")
    # Joining files leaves their byte-order marks at the starts of lines.
    return re.sub("(?<![^\r\n])\ufeff+", "", text)


def read_text(text: str, reading: Reading) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines_of(text), 1):
        if line.strip():
            yield number, {"text": line.strip() if reading.first_version else line}


def unwrap(value: Any, line: int) -> Any:
    """The array of records that `value` holds, if it is no record itself; or else `value`."""
    if not isinstance(value, dict) or records.is_layout(value):
        return value
    names = [name for name, item in value.items() if records.is_list_of_records(item)]
    if len(names) > 1:
        raise LineError(line, f"each of {names} holds records; keep only the one to train on")
    if names and (others := [name for name in value if name not in names]):
        log.warning("the records are in %r, and these fields are left out: %s", names[0], others)
    return value[names[0]] if names else value


def json_values(lines: list[str], first: int = 1) -> list[tuple[int, Any]]:
    """The one value of these lines, or else that of each. People give either any suffix."""
    try:
        return [(first, records.JSON.decode("\n".join(lines)))]
    except RecursionError:
        raise LineError(first, "this is nested too deeply") from None
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or len(lines) == 1:
            problem = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            problem = f"this is not valid JSON ({problem}); {JSON_FIX}"
            raise LineError(first + error.lineno - 1, problem) from None
    return [json_values([line], n)[0] for n, line in enumerate(lines, 1) if line.strip()]


def read_json(text: str) -> Iterator[tuple[int | str, Any]]:
    for line, whole in json_values(lines_of(text)) if text.strip() else []:
        value = unwrap(whole, line)
        if isinstance(value, list) and not records.is_chat(value):
            yield from ((f"{line}, record {n}", item) for n, item in enumerate(value, 1))
        else:
            yield line, value


def read(path: Path, reading: Reading) -> Iterator[tuple[str, Any]]:
    """Each record, after its place as "file:line"."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: a data file's name must end in one of {', '.join(SUFFIXES)}")
    found: Iterator[tuple[int | str, Any]]
    try:
        text = decode(path.read_bytes(), reading)
        if suffix in JSON_SUFFIXES:
            found = read_json(text)
        elif suffix == ".txt":
            found = read_text(text, reading)
        else:
            found = tables.read(text, suffix, reading)
        for line, record in found:
            yield f"{path}:{line}", record
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except LineError as error:
        raise InputError(f"{path}:{error.args[0]}: {error.args[1]}") from None
