"""Imports a file of conversations, or of OTLP exports."""

import gzip
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from evalsite.accounts.models import Project
from evalsite.core.targets.calls import CallError
from evalsite.core.targets.decoding import parse_json
from evalsite.core.traces.otlp import JSON_KEYS, Record, read_json, read_protobuf
from evalsite.core.wording import count
from evalsite.errors import InvalidInput, Problem, TooLarge
from runs.live import receiving
from runs.live.inbox import inbox_of

MAX_BODY_BYTES = 32 * 2**20
MAX_FILE_BYTES = 256 * 2**20


class Imported(NamedTuple):
    conversations: int  # that were sent whole
    records: int
    added: int

    def __str__(self) -> str:
        read = [count(self.conversations, "conversation")] * bool(self.conversations)
        read += [count(self.records, "OTLP record")] * bool(self.records)
        return f"Read {' and '.join(read)}. {count(self.added, 'conversation')} added."


def unpacked(packed: Any, limit: int) -> bytes:
    """Of a stream of gzip."""
    try:
        return within(gzip.GzipFile(fileobj=packed).read(limit + 1), limit)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput("It is not valid gzip, or is cut off.") from None


def within(content: bytes, limit: int) -> bytes:
    if len(content) > limit:
        raise TooLarge(f"It may have at most {limit // 2**20} MB, also when it is unpacked.")
    return content


def import_file(project: Project, file: Any, name: str) -> Imported:
    """Nothing is stored unless all of the file can be read."""
    try:
        whole, records = _read(file, name.lower())
    except InvalidInput as error:
        raise type(error)(*(replace(each, file=name) for each in error.problems)) from None
    if not (whole or records):
        raise InvalidInput(Problem("It holds no conversation.", file=name))
    before = inbox_of(project).count
    for chunk in receiving.chunks(whole, 2000):
        receiving.receive_conversations(project, chunk)
    if records:
        receiving.receive_records(project, records)
        while receiving.join_parts(project.pk):
            pass
    return Imported(len(whole), len(records), max(0, inbox_of(project).count - before))


def _read(file: Any, name: str) -> tuple[list[Any], list[Record]]:
    if name.endswith(".gz"):
        content, name = unpacked(file, MAX_FILE_BYTES), name.removesuffix(".gz")
    else:
        content = within(file.read(MAX_FILE_BYTES + 1), MAX_FILE_BYTES)
    if name.endswith((".pb", ".bin", ".binpb", ".protobuf")):
        try:
            records = read_protobuf(content, "traces")
        except InvalidInput:
            records = []
        return [], [r for r in records if r.span_id] or read_protobuf(content, "logs")
    whole, records = [], []
    for line, value in _values(content):
        try:
            signals = [
                s for s, keys in JSON_KEYS.items() if isinstance(value, dict) and keys[0] in value
            ]
            for signal in signals:
                records += read_json(value, signal)  # type: ignore[arg-type]
            if not signals:
                items = value if isinstance(value, list) else [value]
                receiving.read_conversations(items)
                whole += items
        except InvalidInput as error:
            raise InvalidInput(*(replace(each, line=line) for each in error.problems)) from None
    return whole, records


def _values(content: bytes) -> Iterator[tuple[int | None, Any]]:
    """One JSON document, or one on each line."""
    try:
        content = content.decode("utf-8-sig").encode()
    except UnicodeDecodeError:
        message = "This is not UTF-8 text. Save it as UTF-8, or end a protobuf's name in .pb."
        raise InvalidInput(message) from None
    lines = [(n, line) for n, line in enumerate(content.splitlines(), start=1) if line.strip()]
    try:
        is_one_a_line = len(lines) > 1 and isinstance(parse_json(lines[0][1]), dict)
    except (ValueError, CallError):
        is_one_a_line = False
    for number, text in lines if is_one_a_line or not lines else [(None, content)]:
        try:
            yield number, parse_json(text)
        except (ValueError, CallError) as error:
            message = f"This is not valid JSON: {getattr(error, 'msg', error)}."
            raise InvalidInput(
                Problem(message, line=number or getattr(error, "lineno", None))
            ) from None
