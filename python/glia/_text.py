"""Users' text on its way to a terminal."""


def printable(text: object) -> str:
    """With escapes in place of control characters."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))
