"""A suite file's content, and where in the file each value stands."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path as FilePath
from typing import Any

from evalsite.core.templating.values import Spelled
from evalsite.errors import InvalidInput, Path, Problem, TooLarge
from suites.documents.yaml_text import YamlReader, split_spellings

MAX_FILE_BYTES = 20 * 2**20


@dataclass
class Source:
    document: Any
    file: str | None = None
    lines: dict[Path, int] = field(default_factory=dict)
    spellings: dict[Path, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)  # which did not stop the reading

    def refusal(self, problems: Iterable[Problem]) -> InvalidInput:
        located = dict.fromkeys(map(self.locate, problems))
        return InvalidInput(*sorted(located, key=lambda p: (p.file != self.file, p.line or 0)))

    def locate(self, problem: Problem) -> Problem:
        """With this file's name and the nearest line, unless it is about another file."""
        if problem.file or self.file is None:
            return problem
        paths = (problem.path[:length] for length in range(len(problem.path), -1, -1))
        line = problem.line or next((self.lines[path] for path in paths if path in self.lines), 1)
        return replace(problem, file=self.file, line=line)


def read_source(path: FilePath) -> Source:
    try:
        with path.open("rb") as file:
            return parse_source(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        message = f"The file can't be read: {error.strerror}."
        raise InvalidInput(Problem(message, file=str(path))) from error


def parse_source(content: bytes, name: str) -> Source:
    if len(content) > MAX_FILE_BYTES:
        message = "A suite file may have at most 20 MB. Keep the cases in a `dataset:` file."
        raise TooLarge(Problem(message, file=name))
    try:
        text = decode(content)
        return (
            _parse_json(text, name) if name.lower().endswith(".json") else _parse_yaml(text, name)
        )
    except InvalidInput as error:
        raise Source(None, name).refusal(error.problems) from error


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = "This is not UTF-8 text. Save the file as UTF-8."
        raise InvalidInput(Problem(message, line=line)) from error


def _parse_yaml(text: str, name: str) -> Source:
    reader = YamlReader(text)
    return Source(reader.read(), name, reader.lines, reader.spellings, reader.problems)


def _parse_json(text: str, name: str) -> Source:
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        message = (
            f"This is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
        )
        raise InvalidInput(Problem(message + _json_hint(error), line=error.lineno)) from error
    except (RecursionError, ValueError) as error:
        raise InvalidInput("The JSON is nested too deeply, or has too long a number.") from error
    if isinstance(document, dict):
        document.pop("$schema", None)  # it is for the editor
    # JSON is YAML but for tabs and surrogates, so that reader finds its lines and repeated keys.
    reader = YamlReader(re.sub(r"\\u[dD]([89a-fA-F])", r"\\u4\1", text).replace("\t", " "))
    with suppress(InvalidInput):
        reader.read()
    return Source(document, name, reader.lines, json_spellings(text), reader.problems)


def json_spellings(text: str | bytes) -> dict[Path, str]:
    """Of a sound JSON text's numbers that are written like `19.90` or `1e3`."""
    is_found = False

    def number(written: str) -> Any:
        nonlocal is_found
        if repr(value := float(written)) == written:
            return value
        is_found = True
        return Spelled(value, written)

    document = json.loads(text, parse_float=number)
    return split_spellings(document)[1] if is_found else {}


def _json_hint(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return " The file is empty."
    if after.startswith(("//", "/*", "#")):
        return " JSON has no comments; YAML does."
    if after.startswith("```"):
        return " Remove the ``` lines of Markdown."
    return " Remove the comma before it." if before.endswith(",") and after[:1] in "]}" else ""
