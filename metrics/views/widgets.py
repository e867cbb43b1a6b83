"""Form fields for lists, rows and free values."""

import json
from collections.abc import Sequence
from typing import Any

from django import forms
from msgspec import UNSET

from evalsite.jsontext import as_text


def text_to_value(text: str) -> Any:
    """JSON where it is JSON, and otherwise the text itself."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if text.lstrip().startswith(("{", "[")):
            raise forms.ValidationError("This starts like JSON, but isn't JSON.") from None
        return text


def value_to_text(value: Any) -> str:
    """The shortest text that `text_to_value` reads as this value."""
    try:
        if isinstance(value, str) and value and text_to_value(value) == value:
            return value
    except forms.ValidationError:
        pass
    return "" if value is UNSET else json.dumps(value, indent=2, ensure_ascii=False)


def lines_to_items(text: str) -> list[str]:
    return [_item(line) for line in text.replace("\r\n", "\n").split("\n") if line.strip()]


def items_to_lines(items: Sequence[Any]) -> str:
    """An item with a line break is written as a JSON string, to stay on its line."""
    texts = map(as_text, items)
    return "\n".join(
        json.dumps(each, ensure_ascii=False) if "\n" in each else each for each in texts
    )


def _item(line: str) -> str:
    decoded = text_to_value(line) if line.startswith('"') else line
    return decoded if "\n" in decoded else line


class Rows(forms.Widget):
    """Rows of several controls, which the user adds and removes. Its value is a list of tuples."""

    template_name = "metrics/widgets/rows.html"
    use_fieldset = True

    def __init__(self, cells: dict[str, forms.Widget], add_label: str) -> None:
        super().__init__()
        self.cells = cells
        self.add_label = add_label

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        blank = [""] * len(self.cells)
        return {
            "rows": [self._row(name, each) for each in value or [blank]],
            "blank": self._row(name, blank),
            "add_label": self.add_label,
        }

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[tuple[str, ...]]:
        columns = [data.getlist(f"{name}-{index}") for index in range(len(self.cells))]
        return list(zip(*columns, strict=False))

    def _row(self, name: str, values: Sequence[Any]) -> list[str]:
        cells = zip(self.cells.items(), values, strict=True)
        return [
            widget.render(f"{name}-{index}", value, {"aria-label": label, "placeholder": label})
            for index, ((label, widget), value) in enumerate(cells)
        ]
