"""The environment variables that govern calls to targets."""

import os
import re

from evalsite.errors import InvalidInput

_ALLOWED_VARIABLE = re.compile(r"([^:=]+):(\w+)=(https?://\S+)")


def _entries(variable: str) -> list[str]:
    return [each.strip() for each in os.environ.get(variable, "").split(",") if each.strip()]


def allowed_hosts() -> list[str]:
    """Host names, `*.domain` patterns and networks. An empty list allows every host."""
    return _entries("EVALSITE_TARGET_HOSTS")


def allowed_variables() -> list[tuple[str, ...]]:
    """The project, variable and address of each credential that the operator lets us send."""
    allowed = []
    for number, entry in enumerate(_entries("EVALSITE_TARGET_VARIABLES"), start=1):
        if not (match := _ALLOWED_VARIABLE.fullmatch(entry)):
            raise InvalidInput(
                f"Entry {number} of EVALSITE_TARGET_VARIABLES is not PROJECT:VARIABLE=ADDRESS."
            )
        allowed.append(match.groups())
    return allowed


def max_reply_bytes() -> int:
    megabytes = os.environ.get("EVALSITE_MAX_REPLY_MB") or "16"
    if not megabytes.isdecimal() or not int(megabytes):
        raise InvalidInput("EVALSITE_MAX_REPLY_MB must be a whole number above 0.")
    return int(megabytes) * 2**20


def ca_bundle() -> str | None:
    """A file of certificates to trust besides the usual ones."""
    return os.environ.get("EVALSITE_CA_BUNDLE") or None
