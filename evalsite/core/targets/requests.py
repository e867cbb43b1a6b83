"""Builds the HTTP request for a call, and the record of it that is stored."""

from typing import Any
from urllib.parse import quote, unquote_plus, urlencode, urlsplit

from yarl import URL

from evalsite import __version__
from evalsite.core.protocols import PROTOCOLS, WireProtocol
from evalsite.core.targets.addresses import has_dot_segment
from evalsite.core.targets.calls import Call, CallError
from evalsite.core.targets.credentials import REFERENCE, is_credential_name
from evalsite.core.targets.endpoint import Endpoint
from evalsite.core.targets.headers import CREDENTIAL_HEADERS, header_problem
from evalsite.core.targets.masking import MASK
from evalsite.core.targets.transport import Request
from evalsite.jsontext import as_text, storable, to_json

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")
COMMON_HEADERS = {"user-agent": f"evalsite/{__version__}", "accept-encoding": "gzip"}
LONGEST_URL = 65_536
_KEPT_IN_A_PATH = "/%:@!$&'()*+,;="


class RequestBuilder:
    """Works out once what all calls to a target share."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._spec = spec = endpoint.spec
        parts = urlsplit(spec.url)
        self._origin = str(URL(f"{parts.scheme}://{parts.netloc}"))  # in ASCII
        self._query = _quoted(parts.query, _KEPT_IN_A_PATH + "?[]")
        self._base_path = _quoted(parts.path, _KEPT_IN_A_PATH)
        if own_path := PROTOCOLS[spec.protocol].default_path:
            # People paste the whole endpoint where the base address is meant.
            self._base_path = self._base_path.rstrip("/").removesuffix(own_path)
        self._headers = {name.lower(): value for name, value in spec.headers.items()}
        self._default_urls: dict[str, tuple[URL, str]] = {}

    def build(self, call: Call, protocol: WireProtocol) -> tuple[Request, dict[str, Any]]:
        """The request, and what `Reply.sent` says about it."""
        method = (call.method or protocol.default_method).upper()
        if method not in METHODS:
            raise _invalid(f"The method must be one of: {', '.join(METHODS)}.")
        url, url_text = self._url(call, protocol)
        content, content_type, recorded_body = self._body(call, protocol)
        shown = {**protocol.default_headers, **self._headers, **checked_headers(call.headers)}
        if content_type and (call.files is not None or "content-type" not in shown):
            shown["content-type"] = content_type
        secret = self._endpoint.credential_headers(protocol.key_header)
        filled = {name: self._endpoint.filled(value) for name, value in shown.items()}
        headers = {**COMMON_HEADERS, **filled, **secret}
        if url.scheme == "http" and isinstance(recorded_body, dict) and recorded_body.get("stream"):
            # llama.cpp drops a connection after a stream, unannounced. Without TLS, one is cheap.
            headers["connection"] = "close"
        request = Request(method, url, headers, content)
        if self._spec.auth:
            secret = self._endpoint.headers_with(MASK)
        for name in secret.keys() | (shown.keys() & CREDENTIAL_HEADERS):
            shown[name] = MASK
        return request, {"method": method, "url": url_text, "headers": shown, "body": recorded_body}

    def _url(self, call: Call, protocol: WireProtocol) -> tuple[URL, str]:
        is_default = (call.path or protocol.default_path) == protocol.default_path
        path = protocol.path_for(self._spec, call.json) if is_default else call.path or ""
        if call.query or not is_default:
            return self._join(path, call.query or {})
        if path not in self._default_urls:
            self._default_urls[path] = self._join(path, {})
        return self._default_urls[path]

    def _join(self, path: str, query: dict[str, Any]) -> tuple[URL, str]:
        path, _, written_query = storable(path).partition("?")
        if path.lower().startswith(("http://", "https://")) or has_dot_segment(path):
            raise _invalid("A path must stay under the target's address: no host, '.' or '..'.")
        if path:
            path = (
                self._base_path.rstrip("/") + "/" + quote(path.removeprefix("/"), _KEPT_IN_A_PATH)
            )
        queries = (
            self._query,
            *(_written_pair(pair) for pair in written_query.split("&")),
            *(_pair(name, value.decode()) for name, value in _pairs(query)),
        )
        text = self._origin + (path or self._base_path or "/")
        if any(queries):
            text += "?" + "&".join(filter(None, queries))
        if len(text) > LONGEST_URL:
            raise _invalid(f"The request's address has more than {LONGEST_URL:,} characters.")
        return URL(self._endpoint.filled_url(text), encoded=True), text

    def _body(self, call: Call, protocol: WireProtocol) -> tuple[bytes, str | None, Any]:
        """The bytes, their content type, and the body as it is recorded."""
        if call.files is not None:
            return _multipart(call)
        if call.form is not None:
            content = urlencode(_pairs(self._endpoint.filled_body(call.form))).encode()
            return content, "application/x-www-form-urlencoded", call.form
        if call.json is None:
            return b"", None, None
        body = recorded = call.json
        if isinstance(body, dict):
            body = recorded = protocol.completed(body, self._spec)
            if self._endpoint.secrets:
                filled = self._endpoint.filled_body(call.json)
                body = protocol.completed(filled, self._endpoint.spec_to_send)
        try:
            return to_json(body).encode(), "application/json", recorded
        except (TypeError, ValueError, RecursionError) as error:
            raise _invalid(f"The body can't be written as JSON: {error}.") from error


def checked_headers(headers: dict[str, str] | None) -> dict[str, str]:
    checked = {}
    for name, value in (headers or {}).items():
        checked[name.lower()] = text = as_text(value)
        if problem := header_problem(name, text):
            raise _invalid(problem)
    return checked


def _quoted(text: str, safe: str) -> str:
    """Percent-encoded, but for its references to secrets, which are filled in last."""
    pieces, start = [], 0
    for found in REFERENCE.finditer(text):
        pieces += [quote(text[start : found.start()], safe=safe), found[0]]
        start = found.end()
    return "".join([*pieces, quote(text[start:], safe=safe)])


def _pair(name: str, value: str) -> str:
    # Under another name, a reference is a case's text, and is sent as that.
    may_be_secret = "${{" in value and is_credential_name(name)
    return (
        f"{quote(name, safe='')}={_quoted(value, '') if may_be_secret else quote(value, safe='')}"
    )


def _written_pair(pair: str) -> str:
    may_be_secret = "${{" in pair and is_credential_name(unquote_plus(pair.partition("=")[0]))
    safe = _KEPT_IN_A_PATH + "?"
    return _quoted(pair, safe) if may_be_secret else quote(pair, safe=safe)


def _pairs(fields: dict[str, Any]) -> list[tuple[str, bytes]]:
    """A list repeats its name, and a null is left out."""
    return [
        (storable(name), as_text(item).encode(errors="replace"))
        for name, value in fields.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]


def _multipart(call: Call) -> tuple[bytes, str | None, Any]:
    import httpx  # Few suites send files, and it is slow to import.

    parts: list[tuple[str, Any]] = [(name, (None, text)) for name, text in _pairs(call.form or {})]
    recorded = dict(call.form or {})
    for name, (filename, content_type, content) in (call.files or {}).items():
        if problem := header_problem("Content-Type", content_type):
            raise _invalid(problem)
        parts.append((name, (storable(filename), content, content_type)))
        recorded[name] = {"filename": filename, "content_type": content_type, "size": len(content)}
    encoded = httpx.Request("POST", "/", files=parts)
    return encoded.read(), encoded.headers.get("content-type"), recorded


def _invalid(message: str) -> CallError:
    return CallError("invalid_request", message)
