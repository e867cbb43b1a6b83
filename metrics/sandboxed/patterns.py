"""Users' regular expressions."""

import regex


def check(pattern: str) -> None:
    try:
        regex.compile(pattern)
    except (regex.error, OverflowError, ValueError) as error:
        raise ValueError(f"The pattern is not a regular expression: {error}.") from error


def matches(pattern: str, text: str) -> bool:
    return regex.fullmatch(pattern, text) is not None
