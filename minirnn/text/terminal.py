"""Text as it is shown to a user."""

_CONTROL_CODES = [*range(32), *range(127, 160)]
_ESCAPES = {code: f"\\x{code:02x}" for code in _CONTROL_CODES if chr(code) not in "\n\t"}


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that none can act on a terminal."""
    return text.translate(_ESCAPES)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
