"""The Try Out panel."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from django import forms
from django.http import HttpResponse
from django.shortcuts import render

from datasets.services import find_case
from evalsite.accounts.scope import Scope
from evalsite.core.cases.cells import from_text, spelling_in
from evalsite.core.cases.values import CaseValue, Spellings, Values, spell
from evalsite.core.documents.shape import convert_document
from evalsite.core.grading import Graded
from evalsite.core.spec import RequestSpec
from evalsite.core.templating.columns import column_bindings
from evalsite.core.transcript import PlayedStep
from evalsite.core.wording import ENDINGS
from evalsite.errors import InvalidInput
from evalsite.jsontext import as_text, to_json
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, edit_page
from suites.forms.rows import read_value
from suites.models import Suite
from suites.services.trying import (
    TryOut,
    fields_to_try,
    prepare_try_out,
    target_to_try,
    variant_to_try,
)
from suites.views.method import Editing

LISTED_CASES = 200
OWN_VALUES = "own"


class TryForm(Form):
    """A stored case, or values typed for the fields that the requests and the metrics read."""

    draft = forms.CharField(required=False, widget=forms.HiddenInput)
    case = forms.ChoiceField(label="Test case")
    target = forms.ChoiceField(required=False)
    variant = forms.ChoiceField(required=False)
    metrics = forms.BooleanField(required=False, initial=True, label="Apply the metrics")

    def __init__(
        self, request: PageRequest, suite: Suite, requests: list[RequestSpec], **kwargs: Any
    ) -> None:
        chains = [each.chain(requests) for each in suite.spec.variants.values()] or [requests]
        needed = {each.name: each for chain in chains for each in fields_to_try(suite, chain)}
        self.suite, self.needed = suite, list(needed.values())
        super().__init__(request, **kwargs)

    def prepare(self) -> None:
        self.fields["case"].choices = [*self._cases().items(), (OWN_VALUES, "My own values…")]  # type: ignore[attr-defined]
        targets = self.suite.targets
        self.fields["target"].choices = [(str(each.pk), each.name) for each in targets]  # type: ignore[attr-defined]
        if len(targets) < 2:
            del self.fields["target"]
        self.fields["variant"].choices = [(each, each) for each in self.suite.spec.variants]  # type: ignore[attr-defined]
        if not self.suite.spec.variants:
            del self.fields["variant"]
        if not self.suite.spec.metrics:
            del self.fields["metrics"]
        for index, field in enumerate(self.needed):
            self.fields[f"value_{index}"] = forms.CharField(
                label=field.name, required=False, strip=False, widget=forms.Textarea({"rows": 1})
            )

    def _cases(self) -> dict[str, str]:
        """The first of them, and the one whose row the panel was opened from."""
        if self.suite.dataset is None:
            return {}
        cases = self.suite.dataset.cases_at()
        listed = list(cases.values_list("number", "name")[:LISTED_CASES])
        asked = self.data.get("case") or self.initial.get("case") or ""
        if asked.isdecimal() and len(asked) < 18:
            listed += cases.filter(number=int(asked)).values_list("number", "name")
        return {str(number): name for number, name in listed}

    @property
    def value_fields(self) -> list[forms.BoundField]:
        return [self[f"value_{index}"] for index in range(len(self.needed))]

    def chosen_case(self) -> CaseValue:
        if self.suite.dataset and self.cleaned_data["case"] != OWN_VALUES:
            return find_case(self.suite.dataset, int(self.cleaned_data["case"])).value
        typed = (self.cleaned_data[each.name].replace("\r\n", "\n") for each in self.value_fields)
        data: Values = {}
        spellings: Spellings = {}
        for field, text in zip(self.needed, typed, strict=True):
            if text:
                value = data[field.name] = from_text(text, field.type)
                if spelling := spelling_in(text, value):
                    spell(spellings, field.name, value, spelling)
        return CaseValue(0, "my own values", data, None, spellings)


@dataclass(frozen=True)
class ShownStep:
    step: PlayedStep
    title: str
    asked: str
    columns: list[tuple[str, str]]
    scores: list[dict[str, Any]]
    kept_reply: str

    @property
    def ending(self) -> str | None:
        return ENDINGS.get(self.step.ended or "")


@edit_page
def try_panel(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    """A GET opens the panel, and so does a POST of the Method tab's form, with its draft."""
    suite = scope.get(Suite, pk)
    context: dict[str, Any] = {"suite": suite, "title": "Try out"}
    sends = "case" in request.POST
    try:
        draft = _draft(request, suite, sends)
    except InvalidInput as error:
        return render(request, "suites/try.html", context | {"mistakes": error.problems})
    requests = draft or suite.spec.requests
    initial = {"case": request.GET.get("case"), "draft": draft and to_json(draft)}
    form = TryForm(request, suite, requests, initial=initial, data=request.POST if sends else None)
    if form.is_valid():
        with form.catching():
            target = target_to_try(suite, form.cleaned_data.get("target") or None)
            variant = variant_to_try(suite, form.cleaned_data.get("variant") or None)
            send = prepare_try_out(
                suite,
                form.chosen_case(),
                target=target,
                requests=requests,
                variant=variant,
                with_metrics=form.cleaned_data.get("metrics", False),
                caller_token=scope.caller.oidc_token,
            )
            result = send()
            sent = variant.chain(requests) if variant else requests
            context |= {"result": result, "steps": shown_steps(result, sent)}
    return render(request, "suites/try.html", context | {"form": form, "is_draft": bool(draft)})


def _draft(request: PageRequest, suite: Suite, sends: bool) -> list[RequestSpec] | None:
    if request.method != "POST":
        return None
    if sends:
        text = request.POST.get("draft")
        return convert_document(read_value(text), list[RequestSpec]) if text else None
    editing = Editing(request, suite)
    editing.take_draft()
    return None if editing.requests == suite.spec.requests else editing.requests


def shown_steps(result: TryOut, requests: list[RequestSpec]) -> Iterator[ShownStep]:
    for index, step in enumerate(result.steps):
        request = requests[step.request]
        title = request.name or (f"Request {step.request + 1}" if len(requests) > 1 else "Request")
        if sum(each.request == step.request for each in result.steps) > 1:
            title += f", turn {step.turn + 1}"
        if step.error:
            yield ShownStep(step, title, _asked(step), [], [], "")
            continue
        built_in = ["answer", "tool_calls"] if step.answer.tool_calls else ["answer"]
        names = [
            name
            for name in dict.fromkeys([*built_in, "reasoning", "state", *request.columns])
            if name in step.columns
        ]
        yield ShownStep(
            step,
            title,
            _asked(step),
            [(name, as_text(step.columns[name])) for name in names],
            [_score(graded) for graded in result.scores if graded.step == index],
            to_json(column_bindings(step)),
        )


def _asked(step: PlayedStep) -> str:
    """The request in a line: its last message, its tool or its address."""
    sent = step.sent or {}
    if "tool" in sent:
        return f"{sent['tool']} {as_text(sent.get('arguments'))}"
    if step.messages and not (step.messages[-1].is_request and "url" in sent):
        return step.messages[-1].text
    return f"{sent['method']} {sent['url']}" if sent else ""


def _score(graded: Graded) -> dict[str, Any]:
    outcome = graded.outcome
    return {
        "metric": graded.metric,
        "outputs": list(outcome.values.items()),
        "error": outcome.error,
        "reason": outcome.details.get("reason"),
    }
