"""Forms whose choices stay inside the project, and the widgets that pages share."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django import forms
from django.db.models import Model
from django.forms.renderers import TemplatesSetting
from django.utils.functional import lazy

from evalsite.errors import Conflict, InvalidInput
from evalsite.web.pages import PageRequest
from evalsite.web.stale import Seen, Stale, Value


class Renderer(TemplatesSetting):
    form_template_name = "components/form.html"
    field_template_name = "components/field.html"


class _MergedField(forms.BoundField):
    form: Any

    @property
    def data(self) -> Any:
        if self.name in self.form.changed_by_others:
            return _shown(self)
        return super().data


class MergingForm(forms.BaseForm):
    """A field that the user left alone takes the value that is stored now. One that both they
    and someone else have changed makes the form invalid, once."""

    bound_field_class = _MergedField
    # Fields that make sense only with each other, so that half of one edit never joins another.
    together: Sequence[Sequence[str]] = ()
    changed_by_others: Sequence[str] = ()
    is_stale = False
    _seen: Seen | None = None

    def watch(self, seen: Seen) -> None:
        """Call this once the fields and their initial values are settled."""
        self._seen = seen.watch({each.name: _stored(each) for each in self._editable()})

    def full_clean(self) -> None:
        if self._seen and self.is_bound:
            typed = {each.name: _as_sent(each.data) for each in self._editable()}
            try:
                self.changed_by_others = self._seen.theirs(typed, self.together)
            except Stale as refusal:
                self.changed_by_others, self.is_stale = refusal.theirs, True
            self._seen.acknowledge(self.changed_by_others)
        super().full_clean()

    def is_valid(self) -> bool:
        return super().is_valid() and not self.is_stale

    def _editable(self) -> list[forms.BoundField]:
        # Not `self[name]`, which would keep a field that a view has yet to adjust.
        fields = ((name, field) for name, field in self.fields.items() if not field.disabled)
        return [field.get_bound_field(self, name) for name, field in fields]


def _shown(bound: forms.BoundField) -> Any:
    """The stored value as its widget holds it."""
    value, widget = bound.field.prepare_value(bound.initial), bound.field.widget
    return widget.decompress(value) if isinstance(widget, forms.MultiWidget) else value


def _as_sent(value: Any) -> Any:
    """One spelling for an initial value and for what a browser sends back for it."""
    if isinstance(value, list | tuple):
        items = [item for item in map(_as_sent, value) if item is not None]
        is_choice = isinstance(value, list) and all(isinstance(each, str) for each in items)
        return (sorted(items) if is_choice else items) or None
    if value is None or value is False:
        return None
    return str(value).replace("\r\n", "\n") or None


def _stored(bound: forms.BoundField) -> Value:
    field, text = bound.field, None
    content = _as_sent(_shown(bound))
    if isinstance(field.widget, forms.PasswordInput):
        text = "was changed"
    elif isinstance(field, forms.BooleanField):
        text = "is now on" if content else "is now off"
    elif content and isinstance(field, forms.ChoiceField):
        text = lazy(_chosen, str)(field, content if isinstance(content, list) else [content])
    return Value(content, str(bound.label), text)


def _chosen(field: Any, values: list[str]) -> str:
    if isinstance(field, forms.ModelChoiceField) and field.queryset is not None:
        labels = [str(each) for each in field.queryset.filter(pk__in=values)]
    else:
        labels = [str(label) for value, label in field.choices if str(value) in values]
    return f"is now “{', '.join(labels or values)}”"


class _RequestForm(MergingForm):
    def __init__(self, request: PageRequest, *, edits: Model | None = None, **kwargs: Any) -> None:
        """Bound to the request's body on a POST. `data=None` keeps it unbound.

        `edits` is the stored row that the initial values come from, which `saving()` locks.
        """
        if request.method == "POST" and "data" not in kwargs:
            kwargs.update(data=request.POST, files=request.FILES)
        super().__init__(label_suffix="", **kwargs)
        self.request = request
        self.edits = None if edits is None or edits._state.adding else edits
        self.prepare()
        narrow_choices(self.fields, request)
        for field in self.fields.values():
            if isinstance(field.widget, forms.FileInput | forms.PasswordInput):
                field.widget.attrs["data-carry"] = True  # no reply can fill these in again
        if self.edits:
            self.watch(request.seen)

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
        except Stale:
            self.is_stale = True
        except Conflict as error:
            self.add_error(None, str(error))

    def saving(self) -> AbstractContextManager[None]:
        """Use it inside `catching()`, around the service that changes the row."""
        return self.request.seen.saving(self.edits)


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
