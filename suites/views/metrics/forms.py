"""A metric's Configuration step: what its two views share, and the JSON view."""

from typing import Any

import msgspec
from django import forms

from evalsite.core.documents.shape import convert_document
from evalsite.core.metrics.spec import MetricSpec
from evalsite.errors import InvalidInput, Problem
from evalsite.web.forms import CodeEditor, Form, JSONField
from evalsite.web.pages import PageRequest
from metrics.lookup import ResolvedMetric
from suites.models import Suite

# What the Add step chose, and the JSON view can't change.
FIXED_KEYS = ("type", "evaluator", "provider", "python", "signature")


class MetricForm(Form):
    view: str
    use_required_attribute = False

    def __init__(
        self,
        request: PageRequest,
        suite: Suite,
        base: MetricSpec,
        definition: ResolvedMetric,
        **kwargs: Any,
    ) -> None:
        self.suite, self.base, self.definition = suite, base, definition
        super().__init__(request, **kwargs)

    def draft(self) -> MetricSpec:
        """The metric as a valid form has it."""
        raise NotImplementedError

    def blocking(self, problems: list[Problem]) -> list[Problem]:
        """Those that keep the form from being finished."""
        raise NotImplementedError

    def show(self, problem: Problem) -> None:
        raise NotImplementedError

    def _spec(self, document: Any) -> MetricSpec:
        if not isinstance(document, dict):
            raise forms.ValidationError("This must be a JSON object.")
        fixed = {key: getattr(self.base, key) for key in FIXED_KEYS}
        try:
            spec = convert_document(document | fixed, MetricSpec)
        except InvalidInput as error:
            raise forms.ValidationError([str(each) for each in error.problems]) from None
        spec.name = str(document.get("name", "")).strip()
        return spec


def editable_part(spec: MetricSpec) -> dict[str, Any]:
    written = {"name": "", "condition": None, "config": {}, "inputs": {}} | msgspec.to_builtins(
        spec
    )
    return {key: value for key, value in written.items() if key not in FIXED_KEYS}


class JsonForm(MetricForm):
    view = "json"
    document = JSONField(label="The metric", widget=CodeEditor("json", rows=18))

    def prepare(self) -> None:
        self.fields["document"].initial = editable_part(self.base)

    def clean_document(self) -> MetricSpec:
        return self._spec(self.cleaned_data["document"])

    def draft(self) -> MetricSpec:
        return self.cleaned_data["document"]

    def blocking(self, problems: list[Problem]) -> list[Problem]:
        return [
            each for each in problems if each.path[:1] in (("name",), ("condition",), ("version",))
        ]

    def show(self, problem: Problem) -> None:
        self.add_error("document", str(problem))
