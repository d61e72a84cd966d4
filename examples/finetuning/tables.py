"""Read the rows of a CSV or TSV file as records, with each cell's text as it stands."""

import csv
import io
import itertools
import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from finetuning import LineError, Reading, records

# It occurs in no text, so that a table of one column keeps its lines whole.
NO_DELIMITER = "\x1f"
DELIMITERS = NO_DELIMITER + ",;\t|"
LINES_ABOVE_HEADER = 20
QUOTES_FIX = "give --dataset_quotes True if such marks enclose cells, or False if they are text"

log = logging.getLogger(__name__)


class Row(NamedTuple):
    line: int
    source: list[str]  # the lines that it was read from
    cells: list[str]


def find_header(lines: list[str]) -> tuple[int, str]:
    """The index of the first line that names known columns, and the delimiter that it uses."""
    for index, line in enumerate(lines[: LINES_ABOVE_HEADER + 1]):
        splits = {
            d: next(csv.reader([line], delimiter=d, skipinitialspace=True)) for d in DELIMITERS
        }
        if fitting := [d for d in DELIMITERS if records.is_layout(splits[d])]:
            return index, max(fitting, key=lambda d: len(splits[d]))
    raise LineError(1, f"the table needs a header that names {records.LAYOUTS}")


def split_rows(lines: list[str], skipped: int, **dialect: Any) -> Iterator[Row]:
    reader = csv.reader(lines[skipped:], strict=True, **dialect)
    start = skipped
    try:
        for cells in reader:
            end = skipped + reader.line_num
            yield Row(start + 1, lines[start:end], cells)
            start = end
    except csv.Error:
        problem = "a quotation mark is not closed, or is not doubled inside a quoted cell"
        fix = "if the marks in this file are all text, give --dataset_quotes False"
        raise LineError(start + 1, f"{problem}; {fix}") from None


def quoted_cells(row: Row, delimiter: str) -> list[str]:
    source = delimiter + "".join(row.source).rstrip("\r\n") + delimiter
    escaped = ((cell, cell.replace('"', '""')) for cell in row.cells if cell)
    return [cell for cell, inner in escaped if f'{delimiter}"{inner}"{delimiter}' in source]


def check_quotes(rows: list[Row], delimiter: str) -> None:
    """Stops where a table reads well both with quoted cells and with quotation marks as text.

    Spreadsheets quote cells between tabs as they do in CSV, but many programs never do.
    """
    header, several = rows[0], delimiter != NO_DELIMITER
    if quoted_cells(header, delimiter):
        return

    def is_whole_row(line: str) -> bool:
        cells = line.split(delimiter)
        return len(cells) == len(header.cells) and sum(bool(c.strip()) for c in cells) > 1

    for line, source, _ in rows:
        if len(source) > 1 and is_whole_row(source[0]) and is_whole_row(source[-1]):
            problem = f"a quotation mark joins {len(source)} lines that look like rows of their own"
            raise LineError(line, f"{problem}; {QUOTES_FIX}")

    quoted = [(row.line, cell) for row in rows for cell in quoted_cells(row, delimiter)]
    needing_quotes = {'"', delimiter, "\n"} if several else {'"'}
    if not quoted or any(needing_quotes.intersection(cell) for _, cell in quoted):
        return
    for line, cell in quoted:
        if not re.search(r"[,;\n]|^\s|\s$", cell):  # no spreadsheet would have quoted it
            problem = f"the quotation marks around {cell!r:.40} may be part of the text"
            raise LineError(line, f"{problem}; {QUOTES_FIX}")
    log.warning(
        "the quotation marks around cells, as on line %d, are left out; %s",
        quoted[0][0],
        QUOTES_FIX,
    )


def check_spaces(rows: list[Row], delimiter: str) -> None:
    """Where one space follows each delimiter, any more may be padding or indentation."""
    for index, (line, source, _) in enumerate(rows):
        unquoted = re.sub('"[^"]*"', '""', "".join(source))
        if re.search(rf'{re.escape(delimiter)}  +[^\s"{delimiter}]', unquoted):
            if index == 0:  # the header is padded too
                return
            fix = "put quotes around the cell to keep them, or else delete them"
            raise LineError(line, f"the spaces that start a cell may be indentation; {fix}")


def read_rows(text: str, suffix: str, reading: Reading) -> tuple[list[Row], str]:
    """The header and the rows under it, and their delimiter."""
    csv.field_size_limit(2**31 - 1)
    # The file's own line ending stands for a line feed inside cells too. Any other there is text.
    if ending := re.search("\r\n?|\n", text):
        text = text.replace(ending[0], "\n")
    lines = list(io.StringIO(text, newline=None if reading.first_version else ""))
    skipped, delimiter = find_header(lines)
    if any(re.search(r"\w", line) for line in lines[:skipped]):
        log.warning("the header is on line %d, and the lines above it are left out", skipped + 1)

    # Spaces beside a delimiter are text, unless the header has them beside each of its own.
    gaps = lines[skipped].count(delimiter)
    spaced = 0 < gaps == lines[skipped].count(f"{delimiter} ")
    aligned = spaced and gaps == lines[skipped].count(f" {delimiter}")
    if spaced:
        log.warning("the header has spaces between its cells, so those of the rows are left out")
    rows = list(
        split_rows(
            lines,
            skipped,
            delimiter=delimiter,
            skipinitialspace=spaced or reading.first_version,
            quoting=csv.QUOTE_NONE if reading.quotes is False else csv.QUOTE_MINIMAL,
        )
    )
    if reading.first_version:
        return [row._replace(cells=[c.strip() for c in row.cells]) for row in rows], delimiter
    if reading.quotes is None and (delimiter in "\t|" or (suffix == ".tsv" and not gaps)):
        check_quotes(rows, delimiter)
    if aligned:
        rows = [row._replace(cells=[cell.rstrip(" ") for cell in row.cells]) for row in rows]
    elif spaced:
        check_spaces(rows, delimiter)
    return rows, delimiter


def read(text: str, suffix: str, reading: Reading) -> Iterator[tuple[int, dict[str, str]]]:
    (top, *rows), delimiter = read_rows(text, suffix, reading)
    header = [cell.strip() for cell in top.cells]
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise LineError(top.line, f"{twice[0]!r} appears twice")
    width = max(index for index, name in enumerate(header, 1) if name)
    names = [name or f"column {index}" for index, name in enumerate(header[:width], 1)]
    for line, _, cells in rows:
        trimmed = [cell.strip() for cell in cells]
        if any(trimmed[width:]):
            problem = f"there are more cells than the header's {width}"
            raise LineError(line, f"{problem}; put quotes around any that holds {delimiter!r}")
        if any(trimmed) and trimmed != header:  # joining files repeats their header
            yield line, dict(itertools.zip_longest(names, cells[:width], fillvalue=""))
