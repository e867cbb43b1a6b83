"""A suite file's content with the prompts that it keeps beside it, and each value's line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path as FilePath
from typing import Any

from evalsite.core.documents.yaml_text import YamlReader, split_spellings
from evalsite.core.templating.values import Spelled
from evalsite.errors import InvalidInput, Path, Problem, TooLarge, suggest

MAX_FILE_BYTES = 20 * 2**20
_TARGET_KEYS = {"target", "targets", "judge", "embeddings", "model", "embeddings_model"}
_USERS_DATA = {"cases", "requests", "body", "params", "arguments", "parameters", "result", "inputs"}
_ADDRESS = re.compile(r"\s*file://(\S[^\n]*?)\s*", re.IGNORECASE)


@dataclass
class SuiteFile:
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


def read_source(path: FilePath) -> SuiteFile:
    try:
        with path.open("rb") as file:
            return parse_source(file.read(MAX_FILE_BYTES + 1), str(path))
    except OSError as error:
        message = f"The file can't be read: {error.strerror}."
        raise InvalidInput(Problem(message, file=str(path))) from error


def parse_source(content: bytes, name: str) -> SuiteFile:
    if len(content) > MAX_FILE_BYTES:
        message = "A suite file may have at most 20 MB. Keep the cases in a `dataset:` file."
        raise TooLarge(Problem(message, file=name))
    try:
        text = decode(content)
        return (
            _parse_json(text, name) if name.lower().endswith(".json") else _parse_yaml(text, name)
        )
    except InvalidInput as error:
        raise SuiteFile(None, name).refusal(error.problems) from error


def decode(content: bytes) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        message = "This is not UTF-8 text. Save the file as UTF-8."
        raise InvalidInput(Problem(message, line=line)) from error


def _parse_yaml(text: str, name: str) -> SuiteFile:
    reader = YamlReader(text)
    return SuiteFile(reader.read(), name, reader.lines, reader.spellings, reader.problems)


def _parse_json(text: str, name: str) -> SuiteFile:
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
    return SuiteFile(document, name, reader.lines, json_spellings(text), reader.problems)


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


def include_prompts(source: SuiteFile, read: Callable[[str], str]) -> dict[str, str]:
    """Puts each file's text in its place, or a mistake among the source's. Gives them by name."""
    texts: dict[str, str] = {}
    for holder, key, path in _prompts(source.document):
        if not isinstance(written := holder[key], dict):
            continue
        holder[key] = "unread"  # any text, so that the mistake is reported once
        try:
            if written.keys() != {"file"} or not isinstance(name := written["file"], str):
                raise InvalidInput("Expected text, or {file: NAME}.")
            texts[name] = holder[key] = texts.get(name) or read(name)
        except InvalidInput as error:
            source.problems += [Problem(each.message, path) for each in error.problems]
    return texts


def _prompts(document: Any) -> Iterator[tuple[dict[str, Any], str, Path]]:
    """The document's shape has not been checked yet."""
    if not isinstance(document, dict):
        return
    holders: list[tuple[Any, Path]] = [(document, ())]
    for section in ("requests", "metrics"):
        items = document.get(section)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if section == "requests":
                holders.append((item, (section, index)))
            elif isinstance(item, dict) and not item.get("provider"):
                holders.append((item.get("config"), (section, index, "config")))
    variants = document.get("variants")
    for name, variant in variants.items() if isinstance(variants, dict) else ():
        yield from (
            (holder, key, ("variants", name, *path)) for holder, key, path in _prompts(variant)
        )
    for holder, path in holders:
        for key in ("prompt", "system"):
            if isinstance(holder, dict) and key in holder:
                yield holder, key, (*path, key)


def include_addresses(source: SuiteFile, variables: Mapping[str, str]) -> dict[str, str]:
    """Puts the value of each `url_env` in its target's `url`. Gives them by name."""
    found = {}
    for target, path in _targets(source.document):
        if not isinstance(name := target.get("url_env"), str):
            continue
        if target.get("url"):
            message = "Give either `url` or `url_env`, not both."
        elif url := variables.get(name, "").strip():
            found[name] = target["url"] = url
            source.lines[*path, "url"] = source.lines.get((*path, "url_env"), 1)
            del target["url_env"]
            continue
        else:
            message = f"The environment variable {name[:200]} is not set where the file is read."
        source.problems.append(Problem(message, (*path, "url_env")))
    return found


def _targets(value: Any, path: Path = ()) -> Iterator[tuple[dict[str, Any], Path]]:
    """Each mapping that stands where a target can."""
    if isinstance(value, dict) and {*path[-1:], *path[:1]} & _TARGET_KEYS:
        yield value, path
    elif isinstance(value, dict | list) and len(path) < 6:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            if key not in _USERS_DATA:
                yield from _targets(item, (*path, key))


def reader_beside(folder: FilePath) -> Callable[[str], str]:
    """For the local command line alone."""

    def read(name: str) -> str:
        file = folder / name
        try:
            if not file.is_file():
                beside = (each.name for each in file.parent.glob("*"))
                raise InvalidInput(f"There is no file {file}.{suggest(file.name, beside)}")
            with file.open("rb") as stream:
                content = stream.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise InvalidInput(f"{file} can't be read: {error.strerror}.") from None
        if len(content) > MAX_FILE_BYTES:
            raise InvalidInput(f"{file} has more than 20 MB.")
        try:
            text = decode(content)
        except InvalidInput:
            raise InvalidInput(f"{file} is not UTF-8 text. Save it as UTF-8.") from None
        # Neither the line ends of Windows nor the last one, which editors add, are the prompt's.
        return text.replace("\r\n", "\n").removesuffix("\n")

    return read


def reader_of(texts: Mapping[str, str]) -> Callable[[str], str]:
    """For a server, which has only the texts that were sent along."""

    def read(name: str) -> str:
        if name not in texts:
            raise InvalidInput(
                "Only the command line reads a prompt from a file. Write the text here, or send "
                "the suite with `evalsite run --server`."
            )
        return texts[name]

    return read


def file_named_in(prompt: Any, path: Path) -> Iterator[Problem]:
    """`file://ask.txt` is another tool's way."""
    text = prompt if isinstance(prompt, str) and len(prompt) < 1000 else ""
    if address := _ADDRESS.fullmatch(text):
        way = f"`{path[-1]}: {{file: {address[1]}}}`"
        message = f"This would be sent as it stands. To read the file, write {way} in a suite file."
        yield Problem(message, path)
