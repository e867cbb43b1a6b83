"""The limits on datasets. Each is read when it is needed, so a change needs only a restart."""

import os

from evalsite.errors import InvalidInput

MEGABYTE = 1_000_000

MAX_NESTING = 64
MAX_FIELDS = 500
MAX_NAME_LENGTH = 255
MAX_CASE_BYTES = 16 * MEGABYTE
MAX_ATTACHMENT_BYTES = 50 * MEGABYTE
# A JSON row may carry its files with it, in base64.
MAX_ROW_CHARACTERS = 100 * MEGABYTE
MAX_ARCHIVE_ENTRIES = 50_000
MAX_SHEET_CELLS = 20_000_000
# A sheet is loaded whole, with a copy of a text for each cell that has it.
MAX_SHEET_TEXT_BYTES = 200 * MEGABYTE


def max_turns() -> int:
    return _whole_number("TEST_CASE_MULTI_TURN_MAX_TURNS", 200)


def max_cases() -> int:
    return _whole_number("EVALSITE_DATASET_MAX_CASES", 1_000_000)


def max_file_bytes() -> int:
    return _whole_number("EVALSITE_DATASET_MAX_FILE_MB", 500) * MEGABYTE


def max_unpacked_bytes() -> int:
    return _whole_number("EVALSITE_DATASET_MAX_UNPACKED_MB", 1000) * MEGABYTE


def megabytes(size: int) -> str:
    return f"{size / MEGABYTE:,.0f} MB"


def _whole_number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise InvalidInput(f"{variable} must be a whole number above 0, not '{text}'.")
    return int(text)
