"""Prompts that a suite file keeps beside it: `prompt: {file: ask.txt}`."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path as FilePath
from typing import Any

from evalsite.errors import InvalidInput, Path, Problem, suggest
from suites.documents.source import MAX_FILE_BYTES, Source, decode

_ADDRESS = re.compile(r"\s*file://(\S[^\n]*?)\s*", re.IGNORECASE)


def include_prompts(source: Source, read: Callable[[str], str]) -> dict[str, str]:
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
    for holder, path in holders:
        for key in ("prompt", "system"):
            if isinstance(holder, dict) and key in holder:
                yield holder, key, (*path, key)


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
