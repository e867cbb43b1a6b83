"""Compiles JSON values that hold placeholders into functions of a case's values."""

from collections.abc import Callable, Container
from typing import Any
from urllib.parse import quote

from evalsite.core.templating.placeholders import LEFT_OUT, Placeholder, RenderError, split_text
from evalsite.core.templating.values import Attachment
from evalsite.errors import InvalidInput, Path, Problem

Values = dict[str, Any]
Render = Callable[[Values], Any]


class TemplateCompiler:
    """Gathers the placeholders and the mistakes of everything that it compiles."""

    def __init__(self, known: Container[str]) -> None:
        self.known = known
        self.placeholders: list[tuple[Path, Placeholder]] = []
        self.problems: list[Problem] = []

    def note(self, error: InvalidInput, path: Path) -> None:
        self.problems += [Problem(each.message, path, each.code) for each in error.problems]

    def _split(self, text: str, path: Path) -> list[str | Placeholder]:
        try:
            parts = split_text(text, self.known)
        except InvalidInput as error:
            self.note(error, path)
            return []
        self.placeholders += [(path, part) for part in parts if isinstance(part, Placeholder)]
        return parts

    def text(self, text: str, path: Path) -> Render:
        return _joined(self._split(text, path))

    def value(self, template: Any, path: Path) -> Render:
        if isinstance(template, str):
            parts = self._split(template, path)
            if len(parts) == 1 and isinstance(parts[0], Placeholder):
                return parts[0].value
            return _joined(parts)
        if isinstance(template, dict):
            pairs = [
                (self.text(key, (*path, key)), self.value(item, (*path, key)))
                for key, item in template.items()
            ]
            return lambda values: {
                key(values): item for key, make in pairs if (item := make(values)) is not LEFT_OUT
            }
        if isinstance(template, list):
            makers = [self.value(item, (*path, index)) for index, item in enumerate(template)]
            return lambda values: [
                item for make in makers if (item := make(values)) is not LEFT_OUT
            ]
        return lambda values: template

    def url_path(self, text: str, path: Path) -> Render:
        parts = self._split(text, path)
        return lambda values: "".join(
            part if isinstance(part, str) else _segment(part, values) for part in parts
        )

    def content(self, text: str, path: Path) -> Render:
        """A message's content: text, or a list of texts and files if it names a file."""
        parts = self._split(text, path)
        if len(parts) == 1 and isinstance(parts[0], Placeholder):
            only = parts[0]
            return lambda values: (only.text if only.found(values) is None else only.value)(values)
        names = [part.name for part in parts if isinstance(part, Placeholder)]
        as_one_text = _joined(parts)

        def render(values: Values) -> Any:
            if any(type(values.get(name)) is Attachment for name in names):
                return _texts_and_files(parts, values)
            return as_one_text(values)

        return render


def _joined(parts: list[str | Placeholder]) -> Render:
    literals = [part for part in parts if isinstance(part, str)]
    if len(literals) == len(parts):
        constant = "".join(literals)
        return lambda values: constant
    return lambda values: "".join(
        [part if isinstance(part, str) else part.text(values) for part in parts]
    )


def _segment(placeholder: Placeholder, values: Values) -> str:
    text = placeholder.text(values)
    if text in (".", ".."):
        raise RenderError(f"'{placeholder.name}' is '{text}', which would change the path.")
    return quote(text, safe="", errors="replace")


def _texts_and_files(parts: list[str | Placeholder], values: Values) -> list[str | Attachment]:
    content: list[str | Attachment] = []
    for part in parts:
        if isinstance(part, Placeholder) and isinstance(values.get(part.name), Attachment):
            content.append(values[part.name])
            continue
        text = part if isinstance(part, str) else part.text(values)
        if content and isinstance(content[-1], str):
            content[-1] += text
        else:
            content.append(text)
    return [item for item in content if not isinstance(item, str) or item.strip()]
