"""Names the cause of a failed call, and decides whether another attempt is worthwhile."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from evalsite.core.targets.calls import CallError
from evalsite.jsontext import as_text

LONGEST_DETAIL = 500

# These would be obeyed by a terminal.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f]")
_QUOTA_CODES = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "usage_limit_exceeded",
    "spend_limit_exceeded",
    "spend_limit_reached",
    "billing_hard_limit_reached",
    "billing_error",
)
_QUOTA_PHRASES = ("credit balance is too low", "reached your specified")
_CONTEXT_CODES = ("context_length_exceeded", "exceed_context_size_error")
_CONTEXT_PHRASES = (
    "prompt is too long",
    "maximum context length",
    "input is too long",
    "exceeds the maximum number of tokens",
)
# An error inside a stream arrives under HTTP 200, so its type has to stand in for a status.
_STATUS_BY_TYPE = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "invalid_api_key": 401,
    "throttlingException": 429,
    "validationException": 400,
}
# The codes of a response that failed for what was asked, and would fail again.
_REQUESTS_FAULT = re.compile(r"invalid_|unsupported_|data_residency|(^|_)image(_|$)")
_POLICY = re.compile(r"content_filter|_policy(_violation)?$")
_CAUSE_BY_STATUS = {
    401: "auth",
    403: "auth",
    404: "not_found",
    408: "timeout",
    429: "rate_limited",
}
_SUMMARIES = {
    "auth": "The target refused the key",
    "quota": "The target's quota or credit is spent",
    "rate_limited": "The target is limiting the rate of calls",
    "context_length": "The request is too long for the model",
    "content_filter": "The target's content filter refused the request",
    "not_found": "The target has no such path or model",
    "timeout": "The target timed out",
    "bad_request": "The target refused the request",
    "server_error": "The target failed",
}


def http_failure(status: int, headers: Mapping[str, str], body: Any) -> CallError:
    if 300 <= status < 400:
        place = excerpt(headers.get("location", "another address"))
        message = f"The target redirects to {place} (HTTP {status}). Redirects are not followed."
        return CallError("redirect", message, status=status, body=body)
    # OpenRouter asks for a wait while calls in flight hold the budget.
    is_temporary = status == 402 and retry_after(headers) is not None
    failure = _failure(429 if is_temporary else status, body, f"HTTP {status}")
    failure.status = status
    if (wait := retry_after(headers)) is not None:
        failure.retry_after = wait
    if not failure.fatal and (advice := headers.get("x-should-retry")) in ("true", "false"):
        failure.retryable = advice == "true"
    return failure


def reported_failure(body: Any) -> CallError:
    """An error that the target reported in a stream or in a reply with a good status."""
    codes = _codes(_error_of(body))
    numbers = (int(code) for code in codes if len(code) == 3 and code.isdecimal())
    named = (_STATUS_BY_TYPE[code] for code in codes if code in _STATUS_BY_TYPE)
    usual = 400 if any(map(_REQUESTS_FAULT.search, codes)) else 500
    return _failure(next(numbers, None) or next(named, usual), body, "in its reply")


def _failure(status: int, body: Any, where: str) -> CallError:
    error = _error_of(body)
    detail = _detail(error, body)
    cause = _cause(status, _codes(error), detail.lower())
    if status == 403 and isinstance(about := error.get("metadata"), dict) and about.get("reasons"):
        cause = "content_filter"  # OpenRouter's moderation
    return CallError(
        cause,
        f"{_SUMMARIES[cause]} ({where})" + (f": {detail}" if detail else "."),
        body=body,
        fatal=cause in ("auth", "quota"),
        retryable=cause in ("rate_limited", "server_error", "timeout") or status in (409, 424),
        retry_after=_retry_delay(error),
    )


def _cause(status: int, codes: list[str], detail: str) -> str:
    if status == 402 or any(code.endswith(_QUOTA_CODES) for code in codes):
        return "quota"
    if status == 400 and any(phrase in detail for phrase in _QUOTA_PHRASES):
        return "quota"
    if set(codes) & set(_CONTEXT_CODES) or any(phrase in detail for phrase in _CONTEXT_PHRASES):
        return "context_length"
    if any(map(_POLICY.search, codes)):
        return "content_filter"
    if any(code.startswith("API_KEY_") for code in codes):  # Google says so under HTTP 400
        return "auth"
    return _CAUSE_BY_STATUS.get(status, "bad_request" if 400 <= status < 500 else "server_error")


def _error_of(body: Any) -> dict[str, Any]:
    if isinstance(body, list) and body:  # Gemini's
        body = body[0]
    if not isinstance(body, dict):
        return {}
    return body["error"] if isinstance(body.get("error"), dict) else body


def _codes(error: dict[str, Any]) -> list[str]:
    details = error.get("details")
    nested = details.get("error_code") if isinstance(details, dict) else None
    reasons = (each.get("reason") for each in _details(error))
    return [str(code) for code in (error.get("code"), error.get("type"), nested, *reasons) if code]


def _details(error: dict[str, Any]) -> list[dict[str, Any]]:
    details = error.get("details")
    return [each for each in details if isinstance(each, dict)] if isinstance(details, list) else []


def _retry_delay(error: dict[str, Any]) -> float | None:
    """Google names its wait in the body, as in `"retryDelay": "37s"`."""
    delays = (str(each.get("retryDelay")).removesuffix("s") for each in _details(error))
    waits = (retry_after({"retry-after": each}) for each in delays)
    return next((each for each in waits if each is not None), None)


def _detail(error: dict[str, Any], body: Any) -> str:
    found = error.get("message") or error.get("detail") or error.get("error") or body or ""
    return excerpt(found)


def excerpt(value: Any) -> str:
    """The start of a value, on one line."""
    whole = as_text(value)
    start = whole[: LONGEST_DETAIL * 4]
    text = " ".join(_CONTROL.sub(" ", start).split())
    # Every cut is marked, which is how the start of a secret before it is found.
    return text if len(text) <= LONGEST_DETAIL and start == whole else f"{text[:LONGEST_DETAIL]}…"


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The wait in seconds that the target asks for, or None if it names none that makes sense."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            seconds = float(headers.get(name, "")) * unit
            if math.isfinite(seconds) and seconds >= 0:
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.timestamp() - time.time())
    return None
