"""Keeps a spreadsheet from running text in a CSV file as a formula, in a way that can be undone."""

import re

# Apostrophes count too, or `'=1` and an escaped `=1` could not be told apart.
_RISKY = re.compile(r"'*(?:[\t\r]|\s*[-=+@])")


def escape(text: str) -> str:
    return f"'{text}" if _RISKY.match(text) else text


def unescape(text: str) -> str:
    return text[1:] if text.startswith("'") and _RISKY.match(text) else text
