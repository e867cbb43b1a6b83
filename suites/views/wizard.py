"""Creating a suite step by step, and the same steps to change its target."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.protocols import get_protocol, protocol_for
from evalsite.core.spec import RequestSpec, column_origins
from evalsite.targets.models import Target
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, edit_page
from evalsite.web.stale import Stale, Value
from suites.forms.wizard import PropertiesStep, TargetStep, method_step_for
from suites.models import Suite
from suites.services.catalogue import create_suite, set_target
from suites.starters import retargeted

OWN_INPUTS = ("csrfmiddlewaretoken", "once", "seen", "back", "next")


class Wizard:
    """A POST says which step it was sent from, and which to show: `Back` names an earlier one."""

    def __init__(self, request: PageRequest, title: str, labels: list[str], finish: str) -> None:
        self.request = request
        self.title, self.labels, self.finish = title, labels, finish
        self.passed: list[Form] = []
        asked = request.POST.get("back") or request.POST.get("next", "")
        self.wanted = int(asked) if asked in ("1", "2", "3", "4") else 1

    def step(self, make: Callable[..., Any]) -> Any:
        """The next step's form: bound if the user has gone past it, else as they last left it."""
        if len(self.passed) + 1 < self.wanted:
            return make()
        form = make(data=None)
        form.initial |= {
            name: self.request.POST[name] for name in form.fields if name in self.request.POST
        }
        return form

    def passes(self, form: Form) -> bool:
        if form.is_valid():
            self.passed.append(form)
        return form.is_valid()

    def show(self, form: Form | None, **context: Any) -> HttpResponse:
        earlier = [each for each in self.passed if each is not form]
        own = {*OWN_INPUTS, *(form.fields if form else ())}
        context |= {
            "title": self.title,
            "labels": self.labels,
            "number": len(earlier) + 1,
            "submit": self.finish if len(earlier) + 1 == len(self.labels) else "Next",
            "form": form,
            "carried": {k: v for k, v in self.request.POST.items() if k not in own},
        }
        return render(self.request, "suites/wizard.html", context)


@edit_page
def create(request: PageRequest, scope: Scope) -> HttpResponse:
    wizard = Wizard(request, "Create a test suite", ["Properties", "Target", "Method"], "Create")
    if not wizard.passes(properties := wizard.step(partial(PropertiesStep, request))):
        return wizard.show(properties)
    if not wizard.passes(target := wizard.step(partial(TargetStep, request, None))):
        return wizard.show(target, offers_new_target=True)
    method = wizard.step(partial(method_step_for(target.chosen), request, target.chosen))
    wizard.labels[2] = method.label
    if wizard.passes(method):
        with method.catching():
            suite = create_suite(
                scope.project,
                **properties.cleaned_data,
                target=method.target_to_use(),
                request=method.outcome()[1],
                actor=scope.actor,
            )
            return redirect(scope.url("suite-cases", suite.pk))
    return wizard.show(method)


@edit_page
def retarget(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    wizard = Wizard(request, "Change the target", ["Target", "Method", "Review"], "Change")
    request.seen.watch(
        {
            "The target": ", ".join(each.name for each in suite.targets),
            "The requests": Value(suite.spec.requests, text="were changed"),
        }
    )
    if not wizard.passes(target := wizard.step(partial(TargetStep, request, suite))):
        return wizard.show(target, offers_new_target=True)
    first = suite.spec.requests[0]
    old = protocol_for(suite.targets[0].spec, first.path).name if suite.targets else None
    initial = {"protocol": old, "tool": first.tool, "has_requests": True}
    if old and get_protocol(old).kind == "application":
        initial |= {"method": (first.method or "POST").upper(), "path": first.path}
    step = method_step_for(target.chosen)
    method = wizard.step(partial(step, request, target.chosen, initial=initial))
    wizard.labels[1] = method.label
    if not wizard.passes(method):
        return wizard.show(method)
    requests, reset = retargeted(suite.spec.requests, old, *method.outcome())
    if wizard.wanted > len(wizard.labels):
        with suppress(Stale), request.seen.saving(suite):
            request.seen.require()
            set_target(suite, chosen := method.target_to_use(), requests, actor=scope.actor)
            messages.success(request, f"The target is now {chosen}.")
            return redirect(scope.url("suite-detail", suite.pk))
    reset += _also(suite, target.chosen, requests)
    return wizard.show(None, target=target.chosen, reset=reset)


def _also(suite: Suite, target: Target, requests: list[RequestSpec]) -> list[str]:
    """What else the change affects."""
    dropped = [each for each in suite.targets if each != target]
    notes = [f"The target {each}, which only this suite has" for each in dropped if each.private]
    if len(suite.targets) > 1:
        notes.append("The list of several targets")
    gone = set(suite.columns) - set(column_origins(requests))
    return notes + [
        f"The inputs of the metric {metric.name}, which will need binding again"
        for metric in suite.spec.metrics
        if any(source.response in gone for source in metric.inputs.values())
    ]
