"""Cases as JSON: JSON Lines, ZIP, and the inline form of a suite file. These keep everything."""

import base64
import io
import zipfile
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from datasets.files import FileStore, file_name
from datasets.importing.incoming import FILE_KEY
from datasets.manifest import MANIFEST_NAME, Entry, Manifest
from datasets.writing.spreadsheets import CHUNK_BYTES
from evalsite.core.cases.validation import TYPE_OF
from evalsite.core.cases.values import FIELDS_KEY, SPELLINGS_KEY, CaseValue, Field, Values

_encode = msgspec.json.Encoder().encode
_RESERVED_INLINE = ("name", "turns", FIELDS_KEY, SPELLINGS_KEY)


def with_embedded_files(case: CaseValue, fields: list[Field], files: FileStore) -> CaseValue:
    def embedded(values: Values) -> Values:
        found = {name: _embedded(files, each) for name, each in file_values(values, fields, files)}
        return values | found

    turns = [embedded(turn) for turn in case.turns] if case.turns else None
    return CaseValue(case.id, case.name, embedded(case.data), turns, case.spellings)


def _embedded(files: FileStore, reference: str) -> Values:
    with files.open(reference) as stream:
        return {FILE_KEY: file_name(reference), "base64": base64.b64encode(stream.read()).decode()}


def file_values(values: Values, fields: list[Field], files: FileStore) -> Iterator[tuple[str, str]]:
    """The name and reference of each value that stands for a stored file."""
    for name, value in values.items():
        if type(value) is str and value.startswith("files/") and files.has(value):
            kind = next((field.type for field in fields if field.name == name), "file")
            if kind in ("file", "any"):
                yield name, value


def inline_form(case: CaseValue) -> Values:
    document: Values = {"name": case.name}
    document |= {key: value for key, value in case.data.items() if key not in _RESERVED_INLINE}
    if clashing := {key: value for key, value in case.data.items() if key in _RESERVED_INLINE}:
        document[FIELDS_KEY] = clashing
    if case.turns:
        document["turns"] = case.turns
    if case.spellings:
        document[SPELLINGS_KEY] = case.spellings
    return document


def shows_schema(first_cases: Iterable[CaseValue], fields: list[Field]) -> bool:
    """Whether an import would find these very fields from the values of valid cases."""
    found: dict[str, Field] = {}
    for case in first_cases:
        for index, values in enumerate((case.data, *(case.turns or ()))):
            for name, value in values.items():
                earlier = found.get(name)
                kind = TYPE_OF.get(type(value), "any")
                if earlier and (earlier.type == "number" or value is None):
                    kind = earlier.type
                found[name] = Field(
                    name, kind, per_turn=bool(index or (earlier and earlier.per_turn))
                )
    is_plain = all(field.type != "any" for field in fields)
    return is_plain and list(found.values()) == fields


def jsonl_chunks(cases: Iterable[CaseValue], fields: list[Field] | None = None) -> Iterator[bytes]:
    """The `fields` go with the first case, so that every line is still a case."""
    buffer = bytearray()
    for case in cases:
        line: Values = {"name": case.name, "data": case.data}
        if case.turns:
            line["turns"] = case.turns
        if case.spellings:
            line["spellings"] = case.spellings
        if fields:
            line["fields"], fields = fields, None
        buffer += _encode(line) + b"\n"
        if len(buffer) >= CHUNK_BYTES:
            yield _on_one_line(buffer)
            buffer.clear()
    yield _on_one_line(buffer)


def _on_one_line(lines: bytearray) -> bytes:
    """Many programs also split lines at these three characters, which JSON leaves as they are."""
    for character in "\x85\u2028\u2029":
        lines = lines.replace(character.encode(), b"\\u%04x" % ord(character))
    return bytes(lines)


class _Pipe(io.RawIOBase):
    """Holds what `zipfile` writes until it is taken."""

    def __init__(self) -> None:
        self._held = bytearray()

    def write(self, data: Any) -> int:
        self._held += data
        return len(data)

    def take(self) -> bytes:
        held, self._held = self._held, bytearray()
        return bytes(held)


def zip_chunks(
    cases: Iterable[CaseValue], fields: list[Field], files: FileStore
) -> Iterator[bytes]:
    references: set[str] = set()

    def noting_files() -> Iterator[CaseValue]:
        for case in cases:
            for values in (case.data, *(case.turns or ())):
                references.update(each for _, each in file_values(values, fields, files))
            yield case

    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive:
        manifest = Manifest(test_case_schema=[Entry.of(field) for field in fields])
        archive.writestr(MANIFEST_NAME, msgspec.json.format(_encode(manifest)))
        with archive.open("cases.jsonl", "w", force_zip64=True) as entry:
            for chunk in jsonl_chunks(noting_files()):
                entry.write(chunk)
                yield pipe.take()
        for reference in sorted(references):
            with files.open(reference) as stream:
                archive.writestr(reference, stream.read())
            yield pipe.take()
    yield pipe.take()
