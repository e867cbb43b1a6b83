"""Users' regular expressions."""

import time

import regex


def compile_seconds(pattern: str) -> float:
    began = time.process_time()
    try:
        regex.compile(pattern, cache_pattern=False)
    except (regex.error, OverflowError, ValueError) as error:
        raise ValueError(f"The pattern is not a regular expression: {error}.") from error
    return time.process_time() - began


def matches(pattern: str, text: str) -> bool:
    return regex.fullmatch(pattern, text) is not None
