"""Read the records of a data file, each with the line that it starts on.

Files are taken as editors and spreadsheets save them. What the fields mean is records.py's job.
"""

import codecs
import csv
import io
import itertools
import json
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from finetuning import InputError, records

Numbered = Iterator[tuple[int, Any]]

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
# The first occurs in no text, so that a table of one column keeps its lines whole.
DELIMITERS = "\x1f,;\t|"
LINES_ABOVE_HEADER = 20
SPACE = re.compile(r"\s*")

log = logging.getLogger(__name__)


class LineError(Exception):
    """Its arguments are the number of a line and what is wrong there."""


def looks_western(data: bytes) -> bool:
    """Whether the bytes hold no UTF-8 and only scattered accents, as Excel's plain CSV does."""
    return data.decode("utf-8", "ignore").isascii() and not re.search(rb"[\x80-\xff]{4}", data)


def encoding_of(data: bytes) -> str:
    for mark, encoding in MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[:4096:2].count(0), data[1:4096:2].count(0)
    if abs(even - odd) > len(data[:4096]) / 8:
        return "utf-16-be" if even > odd else "utf-16-le"
    return "cp1252" if not data.isascii() and looks_western(data) else "utf-8"


def decode(path: Path) -> str:
    """The file's text, with every line ended by a line feed."""
    data = path.read_bytes()
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = len(re.split("\r\n?|\n", data[: error.start].decode(encoding)))
        raise LineError(line, f"this is not {encoding} text; save the file as UTF-8") from None
    if encoding == "cp1252":
        log.warning("%s is not UTF-8, and is read as Windows-1252", path)
    # Joining files leaves their byte-order marks at the starts of lines.
    text = re.sub("(?m)^\ufeff+", "", re.sub("\r\n?", "\n", text))
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise LineError(line, "there is a NUL byte, so the file is damaged or is not text")
    return text


def read_text(text: str) -> Numbered:
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, {"text": line.strip()}


class JsonReader:
    """Walks JSON Lines, an array of records, or an object that holds one such array."""

    def __init__(self, text: str) -> None:
        self.text, self.at, self.line = text, 0, 1
        self.decoder = json.JSONDecoder(
            parse_int=records.Number, parse_float=records.Number, object_pairs_hook=self.unique
        )
        self.move_to(0)

    def unique(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            names = [name for name, _ in pairs]
            raise LineError(self.line, f"{max(names, key=names.count)!r} appears twice")
        return found

    def move_to(self, position: int) -> None:
        """Goes on to the first character at or after `position` that is not a space."""
        space = SPACE.match(self.text, position)
        assert space is not None
        self.line += self.text.count("\n", self.at, space.end())
        self.at = space.end()

    def take(self, character: str) -> bool:
        if found := self.text.startswith(character, self.at):
            self.move_to(self.at + 1)
        return found

    def peek(self) -> tuple[Any, int]:
        """The value that starts here, and where it ends."""
        try:
            return self.decoder.raw_decode(self.text, self.at)
        except json.JSONDecodeError as error:
            where = f"line {error.lineno}, column {error.colno}"
            problem = f"this is not valid JSON ({error.msg.removesuffix(' at')} at {where})"
            raise LineError(self.line, problem) from None
        except RecursionError:
            raise LineError(self.line, "this is nested too deeply") from None

    def array(self) -> Numbered:
        """The items that follow an opening bracket."""
        while not self.take("]"):
            value, end = self.peek()
            yield self.line, value
            self.move_to(end)
            if not self.take(",") and not self.text.startswith("]", self.at):
                raise LineError(self.line, "a comma or the array's closing bracket is missing")

    def wrapped_array(self, value: Any, end: int) -> int | None:
        """Where the items start, if `value` is no record but holds one array of them."""
        if not isinstance(value, dict) or records.is_layout(value):
            return None
        names = [name for name, item in value.items() if records.is_list_of_records(item)]
        if len(names) != 1:
            return None
        opening = re.compile(rf'"{re.escape(names[0])}"\s*:\s*\[').search(self.text, self.at, end)
        return opening.end() if opening else None

    def __iter__(self) -> Numbered:
        while self.at < len(self.text):
            if self.take("["):
                line, items = self.line, list(self.array())
                values = [value for _, value in items]
                yield from [(line, values)] if records.is_chat(values) else items
                continue
            value, end = self.peek()
            if (start := self.wrapped_array(value, end)) is None:
                yield self.line, value
            else:
                self.move_to(start)
                yield from self.array()
            self.move_to(end)


def read_json(text: str) -> Numbered:
    return iter(JsonReader(text))


def find_header(lines: list[str]) -> tuple[int, str]:
    """The index of the first line that names known columns, and the delimiter that it uses."""
    for index, line in enumerate(lines):
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in DELIMITERS
        }
        if fitting := [d for d in DELIMITERS if records.is_layout(splits[d])]:
            return index, max(fitting, key=lambda d: len(splits[d]))
    raise LineError(1, f"the table needs a header that names {records.LAYOUTS}")


def read_table(text: str) -> Numbered:
    csv.field_size_limit(2**31 - 1)
    stream = io.StringIO(text)
    top = list(itertools.islice(stream, LINES_ABOVE_HEADER + 1))
    skipped, delimiter = find_header(top)
    if any(re.search(r"\w", line) for line in top[:skipped]):
        log.warning("the header is on line %d, and the lines above it are left out", skipped + 1)
    lines = itertools.chain(top[skipped:], stream)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    header: list[str] = []
    while True:
        line = skipped + reader.line_num + 1
        try:
            cells = [cell.strip() for cell in next(reader)]
        except StopIteration:
            return
        except csv.Error:
            problem = "a quotation mark is not closed, or is not doubled inside a quoted cell"
            raise LineError(line, problem) from None
        if not header:
            header = cells
            if twice := [name for name in header if name and header.count(name) > 1]:
                raise LineError(line, f"{twice[0]!r} appears twice")
        elif any(cells) and cells != header:
            width = max(index for index, name in enumerate(header, 1) if name)
            if any(cells[width:]):
                problem = f"there are more cells than the header's {width}"
                raise LineError(line, f"{problem}; put quotes around any that holds {delimiter!r}")
            named = itertools.zip_longest(header, cells, fillvalue="")
            yield line, {name: cell for name, cell in named if name}


READERS: dict[str, Callable[[str], Numbered]] = {
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".json": read_json,
    ".csv": read_table,
    ".tsv": read_table,
    ".txt": read_text,
}


def read(path: Path) -> Iterator[tuple[str, Any]]:
    """Each record, after its place as "file:line"."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: a data file's name must end in one of {', '.join(READERS)}")
    try:
        for line, record in reader(decode(path)):
            yield f"{path}:{line}", record
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except LineError as error:
        raise InputError(f"{path}:{error.args[0]}: {error.args[1]}") from None
