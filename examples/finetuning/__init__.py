"""The parts of finetune_lora.py, one job to a module."""

from dataclasses import dataclass


class InputError(Exception):
    """Something that the user can put right. The message is shown without a traceback."""


class LineError(Exception):
    """Its arguments are the number of a line of the data and what is wrong there."""


@dataclass(frozen=True)
class Reading:
    """What a data file cannot say about itself. None leaves it to be worked out."""

    encoding: str | None = None
    quotes: bool | None = None  # whether quotation marks enclose cells, or are text
    # A checkpoint resumes only on the very tokens that it was trained on. For those that name no
    # version of the reader, cells and lines are trimmed, a message is only a role and a text, and
    # every code page is taken for Windows-1252.
    first_version: bool = False
