"""A form control for each kind of JSON Schema. An empty control gives UNSET."""

import json
from typing import Any

from django import forms
from msgspec import UNSET

from evalsite.core.metrics.schemas import Schema, kind_of
from evalsite.jsontext import as_text
from evalsite.web.forms import CodeEditor, JSONField
from metrics.listing import with_code
from metrics.views.widgets import Rows, items_to_lines, lines_to_items, text_to_value, value_to_text


class Control:
    hint = ""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema

    def field(self, label: str, value: Any) -> forms.Field:
        options = {
            "label": label,
            "required": False,
            "initial": None if value is UNSET else self.shown(value),
            "help_text": with_code(f"{self.schema.get('description', '')} {self.hint}".strip()),
        }
        return self.make(options)

    def make(self, options: dict[str, Any]) -> forms.Field:
        raise NotImplementedError

    def shown(self, value: Any) -> Any:
        return value

    def read(self, cleaned: Any) -> Any:
        """Raises ValidationError."""
        return UNSET if cleaned is None else cleaned


class AnyValue(Control):
    hint = "Text, or a JSON value."

    def make(self, options: dict[str, Any]) -> forms.Field:
        return forms.CharField(strip=False, widget=forms.Textarea({"rows": 2}), **options)

    def shown(self, value: Any) -> Any:
        return value_to_text(value)

    def read(self, cleaned: Any) -> Any:
        return text_to_value(cleaned.replace("\r\n", "\n")) if cleaned else UNSET


class Text(Control):
    def field(self, label: str, value: Any) -> forms.Field:
        field = super().field(label, value)
        # A one-line input would drop the line breaks of a value that came from a file.
        if self.schema.get("format") == "textarea" or "\n" in (field.initial or ""):
            field.widget = forms.Textarea({"rows": 5})
        return field

    def make(self, options: dict[str, Any]) -> forms.Field:
        return forms.CharField(strip=False, **options)

    def shown(self, value: Any) -> Any:
        return "" if value is None else as_text(value)

    def read(self, cleaned: Any) -> Any:
        return cleaned.replace("\r\n", "\n") or UNSET


class Number(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        kind = forms.IntegerField if self.schema.get("type") == "integer" else forms.FloatField
        low, high = self.schema.get("minimum"), self.schema.get("maximum")
        return kind(min_value=low, max_value=high, **options)

    def read(self, cleaned: Any) -> Any:
        if cleaned is None:
            return UNSET
        return int(cleaned) if cleaned == int(cleaned) else cleaned


class Switch(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        return forms.BooleanField(widget=forms.CheckboxInput({"role": "switch"}), **options)

    def shown(self, value: Any) -> Any:
        return value is True


class Dropdown(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        labels = self.schema.get("x-labels", {})
        choices = [
            (json.dumps(each), labels.get(as_text(each), as_text(each)))
            for each in self.schema["enum"]
        ]
        if self.schema.get("default") is None:
            choices.insert(0, ("", self.schema.get("x-blank", "Choose…")))
        return forms.ChoiceField(choices=choices, **options)

    def shown(self, value: Any) -> Any:
        return json.dumps(value)

    def read(self, cleaned: Any) -> Any:
        return json.loads(cleaned) if cleaned else UNSET


class Checkboxes(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        choices = [(each, each) for each in self.schema["items"]["enum"]]
        widget = forms.CheckboxSelectMultiple
        return forms.MultipleChoiceField(choices=choices, widget=widget, **options)

    def read(self, cleaned: Any) -> Any:
        return cleaned or UNSET


class Lines(Control):
    hint = "One item on each line, or [] for none."

    def make(self, options: dict[str, Any]) -> forms.Field:
        return forms.CharField(strip=False, widget=forms.Textarea({"rows": 3}), **options)

    def shown(self, value: Any) -> Any:
        if value is None:
            return ""
        return items_to_lines(value if isinstance(value, list) else [value]) or "[]"

    def read(self, cleaned: Any) -> Any:
        return [] if cleaned.strip() == "[]" else lines_to_items(cleaned) or UNSET


class MapOfLists(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        cells = {"Key": forms.TextInput(), "Items, one on each line": forms.Textarea({"rows": 2})}
        return forms.Field(widget=Rows(cells, "Add a key"), **options)

    def shown(self, value: Any) -> Any:
        pairs = value.items() if isinstance(value, dict) else ()
        return [(k, items_to_lines(v if isinstance(v, list) else [v])) for k, v in pairs]

    def read(self, cleaned: Any) -> Any:
        rows = [(key, lines) for key, lines in cleaned or () if key or lines.strip()]
        if len({key for key, _ in rows if key}) < len(rows):
            raise forms.ValidationError("Each list needs a key of its own.")
        return {key: lines_to_items(lines) for key, lines in rows} or UNSET


class Json(Control):
    def make(self, options: dict[str, Any]) -> forms.Field:
        return JSONField(widget=CodeEditor("json", rows=3), **options)


def control_for(schema: Schema) -> Control:
    kind, values = kind_of(schema), schema.get("additionalProperties")
    if "enum" in schema:
        return Dropdown(schema)
    if kind == "texts":
        return Checkboxes(schema) if schema["items"].get("enum") else Lines(schema)
    if kind == "object" and isinstance(values, dict) and kind_of(values) == "texts":
        return MapOfLists(schema)
    by_kind = {"text": Text, "number": Number, "boolean": Switch, "list": Json, "object": Json}
    return by_kind.get(kind, AnyValue)(schema)
