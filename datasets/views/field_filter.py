"""The grid's Filter menu: validity, and one condition on a field."""

import json
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django import forms

from evalsite.core.cases.filters import (
    OPERATOR_LABELS,
    OPERATORS,
    WITH_LIST,
    WITHOUT_VALUE,
    Condition,
    filterable,
)
from evalsite.core.cases.values import NAME_COLUMN, Field
from evalsite.errors import InvalidInput

if TYPE_CHECKING:
    from datasets.views.grid import CaseRows


class FieldFilterForm(forms.Form):
    validity = forms.ChoiceField(
        choices=[("", "All cases"), ("valid", "Valid"), ("invalid", "Invalid")],
        required=False,
        label="Show",
    )
    field = forms.ChoiceField(required=False, label="Where")
    op = forms.ChoiceField(choices=OPERATOR_LABELS.items(), required=False, label="Test")
    value = forms.CharField(required=False, strip=False)

    def __init__(self, data: Mapping[str, Any], fields: list[Field]) -> None:
        super().__init__(data)
        self.types = filterable(fields)
        chooser: Any = self.fields["field"]
        names = [(name, "Name" if name == NAME_COLUMN else name) for name in self.types]
        chooser.choices = [("", "Any field"), *names]
        suitable = {name: OPERATORS[kind] for name, kind in self.types.items()}
        chooser.widget.attrs["data-operators"] = json.dumps(suitable)

    @cached_property
    def changed_data(self) -> list[str]:
        """What the grid counts as filters in use."""
        in_use = {"validity": self["validity"].data, "field": self.condition()}
        return [name for name, value in in_use.items() if value]

    def condition(self) -> Condition | None:
        name, value = self["field"].data, self["value"].data or ""
        if name not in self.types:
            return None
        suitable = OPERATORS[self.types[name]]
        op: Any = self["op"].data if self["op"].data in suitable else suitable[0]
        if op in WITHOUT_VALUE:
            return Condition(field=name, op=op)
        if op in WITH_LIST and value:
            return Condition(field=name, op=op, value=[each.strip() for each in value.split(",")])
        return Condition(field=name, op=op, value=value) if value else None


class FieldFilter:
    """Has what the grid needs of a django-filter FilterSet, for rows that are no queryset."""

    def __init__(self, data: Mapping[str, Any], rows: "CaseRows", request: Any) -> None:
        self._rows = rows
        self.form = FieldFilterForm(data, rows.data.fields)
        # Why the filter can find nothing, for the grid to say in place of its rows.
        self.problem = ""

    @property
    def qs(self) -> "CaseRows":
        cases = self._rows.data
        if (validity := self.form["validity"].data) in ("valid", "invalid"):
            cases = cases.with_validity(validity == "valid")
        if condition := self.form.condition():
            try:
                cases = cases.found_by(condition)
            except InvalidInput as error:
                cases, self.problem = cases.only([]), error.problems[0].message
        return type(self._rows)(cases)
