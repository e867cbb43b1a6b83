"""Decodes the body of an OTLP/HTTP request, in protobuf or JSON, into spans and log records."""

import base64
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from evalsite.errors import InvalidInput

Signal = Literal["traces", "logs"]
Attributes = dict[str, Any]
ERROR_STATUS = (2, "STATUS_CODE_ERROR")
# The keys of each level of a JSON body.
JSON_KEYS = {
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
}


class Record(Struct, gc=False):
    """A span, or a log record of the span with this id. Times are in nanoseconds."""

    trace_id: str
    span_id: str
    name: str
    start: int
    attributes: Attributes
    resource: Attributes
    is_log: bool = False
    body: Any = None
    parent_id: str = ""
    end: int = 0
    error: str | None = None
    events: list[tuple[str, Attributes]] = []


def read_protobuf(body: bytes, signal: Signal) -> list[Record]:
    from google.protobuf.message import DecodeError

    try:
        return list(_spans(body) if signal == "traces" else _logs(body))
    except DecodeError:
        raise InvalidInput(f"This is not an OTLP export of {signal} in protobuf.") from None


def _spans(body: bytes) -> Iterator[Record]:
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData  # the same bytes as a request

    for group in TracesData.FromString(body).resource_spans:
        resource = _attributes(group.resource.attributes)
        for span in (each for scope in group.scope_spans for each in scope.spans):
            yield Record(
                *(span.trace_id.hex(), span.span_id.hex(), span.name, span.start_time_unix_nano),
                attributes=_attributes(span.attributes),
                resource=resource,
                parent_id=span.parent_span_id.hex(),
                end=span.end_time_unix_nano,
                error=span.status.message if span.status.code in ERROR_STATUS else None,
                events=[(each.name, _attributes(each.attributes)) for each in span.events],
            )


def _logs(body: bytes) -> Iterator[Record]:
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    for group in LogsData.FromString(body).resource_logs:
        resource = _attributes(group.resource.attributes)
        for log in (each for scope in group.scope_logs for each in scope.log_records):
            at = log.time_unix_nano or log.observed_time_unix_nano
            ids = (log.trace_id.hex(), log.span_id.hex())
            attributes, said = _attributes(log.attributes), _value(log.body)
            yield Record(*ids, log.event_name, at, attributes, resource, True, said)


def _attributes(pairs: Any) -> Attributes:
    return {pair.key: (value := pair.value).string_value or _value(value) for pair in pairs}


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_value, value.array_value.values))
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind in (None, "bytes_value") else getattr(value, kind)


def read_json(body: bytes | dict[str, Any], signal: Signal) -> list[Record]:
    try:
        document = msgspec.json.decode(body or b"{}") if isinstance(body, bytes) else body
        return list(_json_records(document, signal))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        reason = f" {error}" if isinstance(error, msgspec.DecodeError) else ""
        raise InvalidInput(f"This is not an OTLP export of {signal} in JSON.{reason}") from None


def _json_records(document: Any, signal: Signal) -> Iterator[Record]:
    groups, scopes, items = JSON_KEYS[signal]
    for group in document.get(groups) or ():
        resource = _json_attributes(group.get("resource") or {})
        for item in (each for scope in group.get(scopes) or () for each in scope.get(items) or ()):
            times = ("startTimeUnixNano", "timeUnixNano", "observedTimeUnixNano")
            status, events = item.get("status") or {}, item.get("events") or ()
            yield Record(
                *(_id(item.get("traceId")), _id(item.get("spanId"))),
                name=str(item.get("name") or item.get("eventName") or ""),
                start=next(filter(None, (int(item.get(key) or 0) for key in times)), 0),
                attributes=_json_attributes(item),
                resource=resource,
                is_log=signal == "logs",
                body=_json_value(item.get("body") or {}),
                parent_id=_id(item.get("parentSpanId")),
                end=int(item.get("endTimeUnixNano") or 0),
                error=str(status.get("message", ""))
                if status.get("code") in ERROR_STATUS
                else None,
                events=[(str(each.get("name")), _json_attributes(each)) for each in events],
            )


def _id(written: str | None) -> str:
    """Hex. A file that protobuf's own printer wrote has base64."""
    if written and written.endswith("="):
        return base64.b64decode(written).hex()
    return bytes.fromhex(written or "").hex()


def _json_attributes(holder: dict[str, Any], key: str = "attributes") -> Attributes:
    pairs = holder.get(key) or ()
    return {str(pair.get("key")): _json_value(pair.get("value") or {}) for pair in pairs}


def _json_value(value: dict[str, Any]) -> Any:
    for kind, inner in value.items():
        if kind in ("stringValue", "boolValue", "doubleValue"):
            return inner
        if kind == "intValue":
            return int(inner)
        if kind == "arrayValue":
            return list(map(_json_value, inner.get("values") or ()))
        if kind == "kvlistValue":
            return _json_attributes(inner, "values")
    return None
