"""The OTLP/HTTP receiver. An exporter sends again only after a 429 or a 503, so never a 500."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

from django.db import InterfaceError, OperationalError
from django.http import HttpResponse
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import OpenApiResponse, extend_schema
from rest_framework.decorators import action
from rest_framework.exceptions import APIException, UnsupportedMediaType
from rest_framework.request import Request

from evalsite.core.traces.otlp import Signal, read_json, read_protobuf
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import to_json
from evalsite.web.api.views import ScopedViewSet
from runs.live.files import MAX_BODY_BYTES, unpacked, within
from runs.live.receiving import receive_records

logger = logging.getLogger(__name__)

PROTOBUF, JSON = "application/x-protobuf", "application/json"
# In each process, so that pages still get a thread while traffic pours in.
AT_ONCE = 4
WAIT_S = 2
_places = threading.BoundedSemaphore(AT_ONCE)
_export = extend_schema(
    request={PROTOBUF: OpenApiTypes.BINARY, JSON: OpenApiTypes.OBJECT},
    responses={200: OpenApiResponse(OpenApiTypes.OBJECT, "Stored. In the request's own type.")},
)


class Overloaded(EvalsiteError):
    code = "overloaded"
    status = 429


class Unavailable(EvalsiteError):
    code = "unavailable"
    status = 503


class Receiver(ScopedViewSet):
    """A route that takes live traffic."""

    @contextmanager
    def place(self) -> Iterator[None]:
        if not _places.acquire(timeout=WAIT_S):
            raise Overloaded("The server is busy. Send this again shortly.")
        try:
            yield
        finally:
            _places.release()

    def handle_exception(self, error: Exception) -> Any:
        if isinstance(error, OperationalError | InterfaceError):
            logger.warning("Live traffic can't be stored: %s", error)
            error = Unavailable("The database does not answer. Send this again shortly.")
        response = super().handle_exception(error)
        if response.status_code in (429, 503):
            response["Retry-After"] = "2"
        return response


class Otlp(Receiver):
    sending_actions = ("traces", "logs", "metrics")

    @_export
    @action(detail=False, methods=["post"])
    def traces(self, request: Request) -> HttpResponse:
        """Spans, as an OpenTelemetry exporter sends them."""
        return self._receive("traces")

    @_export
    @action(detail=False, methods=["post"])
    def logs(self, request: Request) -> HttpResponse:
        """Log records. Those that carry a model's messages are kept."""
        return self._receive("logs")

    @_export
    @action(detail=False, methods=["post"])
    def metrics(self, request: Request) -> HttpResponse:
        """Taken and dropped, so that one endpoint can be set for all signals."""
        self._body()
        return self._reply(200, {}, b"")

    def _receive(self, signal: Signal) -> HttpResponse:
        with self.place():
            body = self._body()
            records = read_json(body, signal) if self._is_json else read_protobuf(body, signal)
            refused = receive_records(self.scope.project, records)
        if not refused:
            return self._reply(200, {}, b"")
        message = "A span needs a trace id and a span id."
        partial = {"partialSuccess": {"rejectedSpans": str(refused), "errorMessage": message}}
        return self._reply(200, partial, _field(1, b"\x08" + _varint(refused) + _field(2, message)))

    @property
    def _is_json(self) -> bool:
        return self.request._request.content_type == JSON

    def _body(self) -> bytes:
        request = self.request._request
        if request.content_type not in (PROTOBUF, "application/protobuf", JSON):
            raise UnsupportedMediaType(request.content_type or "")
        # Node sends in chunks, with no length, of which Django would read nothing.
        stream = request.META["wsgi.input"] if "Transfer-Encoding" in request.headers else request
        body = within(stream.read(MAX_BODY_BYTES + 1), MAX_BODY_BYTES)
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("gzip", "identity"):
            raise InvalidInput("The body may be compressed only with gzip.")
        return unpacked(BytesIO(body), MAX_BODY_BYTES) if encoding == "gzip" else body

    def _reply(self, status: int, as_json: Any, as_protobuf: bytes) -> HttpResponse:
        if self._is_json:
            return HttpResponse(to_json(as_json), JSON, status)
        return HttpResponse(as_protobuf, PROTOBUF, status)

    def _named_project(self) -> str:
        return self.request.query_params.get("project", "")

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)

    def handle_exception(self, error: Exception) -> Any:
        """Its body is a `google.rpc.Status`."""
        if not isinstance(error, EvalsiteError | APIException | OperationalError | InterfaceError):
            logger.error("An export can't be received.", exc_info=error)
            error = Unavailable("It can't be stored now. Send it again shortly.")
        usual = super().handle_exception(error)
        message = usual.data["error"]["message"]
        reply = self._reply(
            usual.status_code, {**usual.data, "message": message}, _field(2, message)
        )
        for name in ("Retry-After", "WWW-Authenticate"):
            if name in usual:
                reply[name] = usual[name]
        return reply


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: str | bytes) -> bytes:
    raw = value.encode(errors="replace") if isinstance(value, str) else value
    return bytes([number << 3 | 2]) + _varint(len(raw)) + raw
