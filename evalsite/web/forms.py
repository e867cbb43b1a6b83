"""Forms whose choices stay inside the project, and the widgets that pages share."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms
from django.forms.renderers import TemplatesSetting

from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest


class Renderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class _RequestForm(forms.BaseForm):
    def __init__(self, request: PageRequest, **kwargs: Any) -> None:
        """Bound to the request's body on a POST. `data=None` keeps it unbound."""
        if request.method == "POST" and "data" not in kwargs:
            kwargs.update(data=request.POST, files=request.FILES)
        super().__init__(label_suffix="", **kwargs)
        self.request = request
        self.prepare()
        narrow_choices(self.fields, request)

    def prepare(self) -> None:
        """Override this to add or adjust fields."""

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Show what a service function refuses beside the fields that it names."""
        try:
            yield
        except InvalidInput as error:
            for problem in error.problems:
                name = next((str(part) for part in problem.path if part in self.fields), None)
                exact = name is not None and problem.path[-1] == name
                self.add_error(name, problem.message if exact else str(problem))
        except Conflict as error:
            self.add_error(None, str(error))


class Form(_RequestForm, forms.Form):
    pass


class ModelForm(_RequestForm, forms.ModelForm):
    pass


def narrow_choices(fields: Mapping[str, forms.Field], request: PageRequest) -> None:
    for field in fields.values():
        if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
            field.queryset = request.scope.all(field.queryset)


class CodeEditor(forms.Textarea):
    """A highlighting editor for `json`, `jsonata`, `yaml` or `text`, which grows with its text."""

    def __init__(
        self, language: str = "json", rows: int = 6, attrs: dict[str, Any] | None = None
    ) -> None:
        super().__init__({"data-editor": language, "rows": rows, **(attrs or {})})


class JSONField(forms.JSONField):
    """JSON in an editor, with errors that give their line."""

    widget = CodeEditor

    def to_python(self, value: Any) -> Any:
        if not isinstance(value, str) or not value.strip():
            return None
        try:
            return json.loads(value)
        except json.JSONDecodeError as error:
            place = f"line {error.lineno}, column {error.colno}"
            raise forms.ValidationError(f"This isn't JSON: {error.msg} at {place}.") from None
        except (RecursionError, ValueError):
            raise forms.ValidationError("This JSON is too deep, or a number too long.") from None

    def bound_data(self, data: Any, initial: Any) -> Any:
        """The text as it was typed."""
        return initial if self.disabled else forms.fields.InvalidJSONInput(data or "")

    def prepare_value(self, value: Any) -> str:
        if isinstance(value, forms.fields.InvalidJSONInput):
            return value
        return "" if value is None else json.dumps(value, indent=2, ensure_ascii=False)


class ChoiceCards(forms.RadioSelect):
    """Radio buttons as cards. `notes` and `icons` are keyed by the choices' values."""

    template_name = "components/choice_cards.html"

    def __init__(
        self,
        notes: Mapping[Any, str] | None = None,
        icons: Mapping[Any, str] | None = None,
        attrs: dict[str, Any] | None = None,
        stacked: bool = False,
    ) -> None:
        super().__init__(attrs)
        self.stacked = stacked
        self.notes = notes or {}
        self.icons = icons or {}

    def get_context(self, name: str, value: Any, attrs: Any) -> dict[str, Any]:
        return {**super().get_context(name, value, attrs), "stacked": self.stacked}

    def create_option(self, name: str, value: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        option = super().create_option(name, value, *args, **kwargs)
        return {**option, "note": self.notes.get(value), "icon": self.icons.get(value)}
