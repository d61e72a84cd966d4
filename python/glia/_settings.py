"""The environment variables that Python reads. As in libglia, an empty one counts as unset."""

import os

_FLAG_SPELLINGS = ("0", "1", "false", "true", "off", "on", "no", "yes")  # src/base/settings.c's


def flag(name: str, default: bool = False) -> bool:
    if not (text := os.environ.get(name)):
        return default
    if text.lower() not in _FLAG_SPELLINGS:
        raise RuntimeError(f"{name} is {text!r}; its valid values are 0 and 1")
    return _FLAG_SPELLINGS.index(text.lower()) % 2 == 1


def number(name: str) -> int | None:
    if not (text := os.environ.get(name)):
        return None
    if not (text.isascii() and text.isdecimal() and len(text) < 9):
        raise ValueError(f"{name} is {text!r}; its valid values are whole numbers")
    return int(text)
