"""Keep a user's text from acting as a terminal's escape codes."""

_ESCAPES = {
    code: f"\\x{code:02x}" for code in [*range(32), *range(127, 160)] if chr(code) not in "\n\t"
}


def printable(text: str) -> str:
    """The text with its control characters spelt out, but for tabs and line ends."""
    return text.translate(_ESCAPES)
