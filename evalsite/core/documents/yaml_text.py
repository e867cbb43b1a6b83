"""YAML 1.2 as JSON values, with the line of each.

libyaml parses; the values are built here from its events, which keeps their lines, reads scalars
by the rules of 1.2 (`no` and `12:30` are text) and bounds nesting and aliases.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from evalsite.core.templating.values import Spelled
from evalsite.errors import InvalidInput, Path, Problem
from evalsite.jsontext import as_text

MAX_NESTING = 64
MAX_ALIASED_SIZE = 10_000_000
NO_BREAK_SPACE = "Replace the no-break spaces, which come with text from a web page, with spaces."
_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
# Digits after a leading zero stay text, as they do in a CSV file: `007` is not 7.
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})|0o[0-7]{1,999}|0x[0-9a-fA-F]{1,999}")
_DECIMAL = re.compile(r"[-+]?(?:\.[0-9]+|(?:0|[1-9][0-9]*)(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_CORE_TAGS = ("str", "int", "float", "bool", "null", "map", "seq")
_CORE_PREFIX = "tag:yaml.org,2002:"


def plain_scalar(text: str) -> Any:
    """What the text means where it stands without quotes."""
    if text in _WORDS:
        return _WORDS[text]
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    if _DECIMAL.fullmatch(text) and math.isfinite(number := float(text)):
        return number
    return text


def split_spellings(document: Any) -> tuple[Any, dict[Path, str]]:
    """The document with plain values, and the text of each that was `Spelled`."""
    spellings: dict[Path, str] = {}

    def plain(value: Any, path: Path) -> Any:
        if isinstance(value, Spelled):
            spellings[path] = value.text
            return value.value
        if len(path) > MAX_NESTING:  # through aliases, or in JSON; checking the shape refuses it
            return value
        if isinstance(value, dict):
            return {key: plain(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [plain(item, (*path, at)) for at, item in enumerate(value)]
        return value

    return plain(document, ()), spellings


def _line(event: Any) -> int:
    return event.start_mark.line + 1


class YamlReader:
    def __init__(self, text: str) -> None:
        self.lines: dict[Path, int] = {}
        self.spellings: dict[Path, str] = {}  # of numbers and booleans such as `3.10` and `True`
        self._has_spellings = False
        self.problems: list[Problem] = []
        self._text = text
        self._events: Iterator[Any] = iter(())
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = self._aliased_size = 0

    def read(self) -> Any:
        try:
            self._events = yaml.parse(self._text, yaml.CBaseLoader)
            documents = [
                (self._node(next(self._events), ()), event)
                for event in self._events
                if isinstance(event, yaml.DocumentStartEvent)
            ]
        except yaml.YAMLError as error:
            raise InvalidInput(self._syntax_problem(error)) from error
        filled = [(value, event) for value, event in documents if value is not None]
        if len(filled) > 1:
            message = "A second document starts here; a file holds one suite."
            raise InvalidInput(Problem(message, line=_line(filled[1][1])))
        document = filled[0][0] if filled else None
        if self._has_spellings:  # which have travelled with their values through aliases
            document, self.spellings = split_spellings(document)
        return document

    def _syntax_problem(self, error: Any) -> Problem:
        if isinstance(error, yaml.reader.ReaderError):
            line = self._text.encode()[: error.position].count(b"\n") + 1
            return Problem(f"This is not valid YAML: {error.reason}.", line=line)
        rows = self._text.split("\n")
        marks = [mark.line + 1 for mark in (error.problem_mark, error.context_mark) if mark]
        line = min(marks[0], len(self._text.rstrip().split("\n")))
        cause = error.problem + (f" {error.context}" if error.context else "")
        if marks[-1] != line:
            cause += f" that starts on line {marks[-1]}"
        hint = ""
        if "\t" in re.split(r"\S", rows[line - 1], maxsplit=1)[0]:
            hint = " Indent with spaces, not tabs."
        elif "${{" in rows[line - 1] or "mapping values" in cause:
            hint = " Check the indentation, and put text that holds `: ` or ${{…}} in quotes."
        if "escape" in cause:
            hint = " Text with a backslash goes in single quotes."
        if rows[line - 1].startswith("```"):
            hint = " Remove the ``` lines of Markdown."
        # The parser notices a line later that a no-break space did not end a key.
        for number, row in enumerate(rows[:line], start=1):
            if re.match(r" *\xa0|[ -]*\w+:\xa0", row):
                return Problem(f"This is not valid YAML. {NO_BREAK_SPACE}", line=number)
        return Problem(f"This is not valid YAML: {cause}.{hint}", line=line)

    def _node(self, event: Any, path: Path) -> Any:
        self.lines.setdefault(path, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if len(path) > MAX_NESTING:
            message = f"Values are nested more than {MAX_NESTING} levels deep."
            raise InvalidInput(Problem(message, line=_line(event)))
        if event.tag and event.tag.removeprefix(_CORE_PREFIX) not in _CORE_TAGS:
            message = (
                f"The tag {event.tag} is not supported. Put text that starts with ! in quotes."
            )
            self.problems.append(Problem(message, path))
        size_before = self._size
        self._size += 10
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            items = enumerate(self._until(yaml.SequenceEndEvent))
            value = [self._node(item, (*path, index)) for index, item in items]
        else:
            value = self._mapping(path)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _scalar(self, event: Any) -> Any:
        self._size += len(event.value)
        if event.style or event.tag == f"{_CORE_PREFIX}str":
            return event.value
        value = plain_scalar(event.value)
        if isinstance(value, int | float) and as_text(value) != event.value:
            self._has_spellings = True
            return Spelled(value, event.value)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            message = (
                f"No anchor &{event.anchor} comes before. Put text that starts with * in quotes."
            )
            raise InvalidInput(Problem(message, line=_line(event)))
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased_size += size
        if self._aliased_size > MAX_ALIASED_SIZE:
            raise InvalidInput(Problem("Aliases repeat more than 10 MB.", line=_line(event)))
        return value

    def _mapping(self, path: Path) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for event in self._until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                message = 'A key must be text. A placeholder is written "${{name}}", in quotes.'
                raise InvalidInput(Problem(message, path, line=_line(event)))
            place = (*path, event.value)
            if event.value in mapping:
                message = f"This key is already set on line {self.lines[place]}."
                self.problems.append(Problem(message, place, line=_line(event)))
            self.lines.setdefault(place, _line(event))
            value = self._node(next(self._events), place)
            sources = value if isinstance(value, list) else [value]
            if event.value == "<<" and not event.style and all(type(s) is dict for s in sources):
                for source in sources:
                    inherited = source | inherited
            else:
                mapping[event.value] = value
        return inherited | mapping


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None
        if re.search("[\x85\u2028\u2029]", data):  # line breaks in YAML 1.1 alone
            style = '"'
        elif "\n" in data:
            style = "|"
        elif "${{" in data or not isinstance(plain_scalar(data), str):
            style = "'"
        return self.represent_scalar(f"{_CORE_PREFIX}str", data, style)

    def represent_number(self, data: float | Spelled) -> yaml.ScalarNode:
        """Bare, and with no tag, whatever YAML 1.1 would make of it."""
        text = data.text if isinstance(data, Spelled) else as_text(data)
        return self.represent_scalar(self.resolve(yaml.ScalarNode, text, (True, False)), text)


_Dumper.add_representer(str, _Dumper.represent_str)
_Dumper.add_representer(float, _Dumper.represent_number)
_Dumper.add_representer(Spelled, _Dumper.represent_number)


def write_yaml(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**20)
