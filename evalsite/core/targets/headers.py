"""Which HTTP headers users may write."""

import re

CREDENTIAL_HEADERS = frozenset(
    ("authorization", "api-key", "x-api-key", "x-goog-api-key", "x-auth-token", "cookie")
)
# These decide where a request goes or where it ends.
_RESERVED = frozenset(
    (
        "host",
        "content-length",
        "transfer-encoding",
        "connection",
        "upgrade",
        "proxy-authorization",
    )
)
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_NOT_IN_A_VALUE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


def header_problem(name: str, value: str = "") -> str | None:
    if not _NAME.fullmatch(name):
        return f"{name!r} is not a valid header name."
    if name.lower() in _RESERVED:
        return f"The header '{name}' is set by evalsite, and can't be overridden."
    if _NOT_IN_A_VALUE.search(value):
        return f"The header '{name}' may not hold a line break or another control character."
    return None
