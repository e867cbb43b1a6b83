"""Requests to one server: the key, the errors, and trying again while it restarts."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import httpx

from evalsite import __version__
from evalsite.core.targets.network import httpx_options
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import to_json

KEY_VARIABLE = "EVALSITE_API_KEY"
PAGE_SIZE = 200
BUSY = (429, 502, 503, 504)
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.2, 5.0


class ApiError(EvalsiteError):
    """The server refused. `problems` names each mistake and its place."""

    def __init__(self, status: int, code: str, message: str, problems: list[Any]) -> None:
        super().__init__(message)
        self.status, self.code, self.problems = status, code, problems


class ServerUnavailable(EvalsiteError):
    """No answer, or a fault of the server's own."""


class WaitTimeout(EvalsiteError, TimeoutError):
    """The run had not ended in time. It goes on."""


class Connection:
    def __init__(
        self,
        url: str,
        api_key: str | None = None,
        *,
        project: str | None = None,
        timeout: float = 300,
        patience: float = 120,
    ) -> None:
        """`api_key` defaults to EVALSITE_API_KEY, and `project` to the key's own.

        Once the server has answered, a request that is safe to repeat is tried again for up to
        `patience` seconds.
        """
        self.url = _checked_address(url)
        self.project = project
        self._patience = patience
        self._has_answered = False
        self._is_evalsite = False
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={
                "Authorization": f"Bearer {_checked_key(api_key)}",
                "User-Agent": f"evalsite/{__version__}",
            },
            timeout=httpx.Timeout(timeout, connect=10),
            **httpx_options(self.url),
        )

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self, method: str, path: str, body: Any = None, *, repeatable: bool = False, **query: Any
    ) -> Any:
        """Any route under /api/v1, with a JSON body and a JSON answer."""
        options: dict[str, Any] = {"params": query}
        if body is not None:
            options |= {"content": to_json(body), "headers": {"Content-Type": "application/json"}}
        return self._json(self._send(method, path, repeatable or method == "GET", **options))

    def each(self, path: str, **query: Any) -> Iterator[Any]:
        """Every item of a list, a page at a time."""
        page, more = 1, True
        while more:  # by number: behind a proxy, `next` may name an address that the key is not for
            body = self.request("GET", path, page=page, page_size=PAGE_SIZE, **query)
            yield from body["results"]
            page, more = page + 1, body["next"]

    def send_file(self, path: str, file: Path, fields: dict[str, Any], **others: Path) -> Any:
        data = {
            name: value if isinstance(value, list) else str(value)
            for name, value in fields.items()
            if value is not None
        }
        try:
            with ExitStack() as streams:
                files = {
                    name: (each.name, streams.enter_context(each.open("rb")))
                    for name, each in {"file": file, **others}.items()
                }
                return self._json(self._send("POST", path, False, data=data, files=files))
        except OSError as error:
            raise InvalidInput(
                f"{error.filename or file}: It can't be read: {error.strerror}."
            ) from None

    def download(self, path: str, **query: Any) -> Iterator[bytes]:
        response = self._send("GET", path, True, stream=True, params=query)
        try:
            yield from response.iter_bytes()
        except httpx.RequestError as error:
            raise self._unavailable(f"its answer broke off ({error})") from None
        finally:
            response.close()

    def _send(
        self, method: str, path: str, repeatable: bool, *, stream: bool = False, **options: Any
    ) -> httpx.Response:
        query = {"project": self.project, **options.pop("params", {})}
        query = {name: value for name, value in query.items() if value is not None}
        url = quote(path.lstrip("/"))  # so that no path can name another host
        deadline, pause = time.monotonic() + self._patience, FIRST_PAUSE_S
        while True:
            request = self._http.build_request(method, url, params=query, **options)
            try:
                response = self._http.send(request, stream=stream)
                if not response.is_success:
                    response.read()
            except httpx.RequestError as error:
                reason = str(error) or type(error).__name__
            else:
                if response.status_code not in BUSY:
                    self._has_answered = True
                    return self._accepted(response)
                reason = f"it answered HTTP {response.status_code}"
            if not (repeatable and self._has_answered) or time.monotonic() + pause > deadline:
                raise self._unavailable(reason)
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE_S)

    def _accepted(self, response: httpx.Response) -> httpx.Response:
        status = response.status_code
        if response.is_success:
            if "Evalsite-Version" in response.headers or self._passes_health_check():
                return response
            response.close()
            raise self._not_ours(response)
        if response.is_server_error:
            raise self._unavailable(f"it answered HTTP {status}")
        try:
            error = response.json()["error"]
            raise ApiError(status, error["code"], error["message"], error["problems"])
        except (ValueError, KeyError, TypeError):
            raise self._not_ours(response) from None

    def _passes_health_check(self) -> bool:
        """For a reply without our header, which a gateway may drop, and version 1.0 lacks."""
        if not self._is_evalsite:
            try:
                health = self._http.get("health/live").json()
            except httpx.RequestError as error:
                raise self._unavailable(str(error) or type(error).__name__) from None
            except ValueError:
                return False
            is_object = isinstance(health, dict)
            self._is_evalsite = is_object and {"status", "version", "checks"} <= health.keys()
        return self._is_evalsite

    def _json(self, response: httpx.Response) -> Any:
        try:
            return None if response.status_code == 204 else response.json()
        except ValueError:
            raise self._not_ours(response) from None

    def _not_ours(self, response: httpx.Response) -> ApiError:
        message = f"{self.url} answered HTTP {response.status_code}, but not as evalsite does."
        if location := response.headers.get("Location"):
            message += f" It redirects to {location.partition('?')[0]}, which is not followed."
        else:
            message += " Check the address."
        return ApiError(response.status_code, "unexpected_answer", message, [])

    def _unavailable(self, reason: str) -> ServerUnavailable:
        return ServerUnavailable(f"The server at {self.url} is not available: {reason}.")


def _checked_address(url: str) -> str:
    try:
        parts = httpx.URL(url.strip())
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host or parts.userinfo or parts.query:
        raise InvalidInput(
            "The server's address starts with http:// or https://, and has no password or query."
        )
    return str(parts).rstrip("/").removesuffix("/api/v1")


def _checked_key(api_key: str | None) -> str:
    key = (api_key or os.environ.get(KEY_VARIABLE, "")).strip()
    if not key:
        raise InvalidInput(f"The server needs an API key: set {KEY_VARIABLE}.")
    if not (key.isascii() and key.isprintable()):
        raise InvalidInput("The API key holds a line break or a character that is not ASCII.")
    return key
