"""The header that a suite's six tabs share, and the Properties tab."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.core.checks.references import NOTICE
from evalsite.core.spec import Definition
from evalsite.errors import Problem
from evalsite.web.pages import PageRequest, page
from suites.forms.properties import PropertiesForm
from suites.models import Suite
from suites.services import update_suite
from suites.services.catalogue import update_links
from suites.services.freezing import findings


@dataclass(frozen=True)
class SuiteWarning:
    """A finding about the suite, and the tab on which to mend it."""

    code: str
    section: str
    place: str
    message: str
    tab: str
    remedy: str
    url: str

    @property
    def blocks(self) -> bool:
        return self.code != NOTICE


def suite_context(scope: Scope, suite: Suite) -> dict[str, Any]:
    """What `suites/detail.html` needs."""
    spec = suite.spec
    warnings = [_warning(scope, suite, spec, each) for each in findings(suite)]
    return {
        "suite": suite,
        "suite_spec": spec,
        "suite_targets": suite.targets,
        "suite_warnings": warnings,
        "suite_is_valid": not any(each.blocks for each in warnings),
    }


def request_label(spec: Definition, index: int) -> str:
    return spec.requests[index].name or f"Request {index + 1}"


def _warning(scope: Scope, suite: Suite, spec: Definition, problem: Problem) -> SuiteWarning:
    section, index, *_ = (*problem.path, None, None)
    tab, remedy = {
        "target": ("suite-detail", "Choose a target"),
        "dataset": ("suite-cases", "Add or attach test cases"),
        "filter": ("suite-cases", "Edit the run condition"),
        "metrics": ("suite-metrics", "Edit the metric"),
        "variants": ("suite-playground", "Edit the variant"),
        "tools": ("suite-agent", "Edit the tool"),
        "user": ("suite-agent", "Edit the simulated user"),
        "score": ("suite-metrics", "Edit the score settings"),
    }.get(str(section), ("suite-method", "Edit the request"))
    place, ending, message = "", "", problem.message
    if section == "requests" and isinstance(index, int) and index < len(spec.requests):
        place = request_label(spec, index) if len(spec.requests) > 1 else ""
        ending = f"?request={index}"
        if "unbound" in message or problem.path[2:3] == ("bindings",):
            remedy, ending = "Bind it to a field or a constant", f"{ending}#variables"
    elif section == "metrics" and isinstance(index, int):
        place = spec.metrics[index].name
    elif section == "variants" and isinstance(index, str):
        place = index
    elif section == "target":
        ending = "target/"
    elif section == "dataset":
        message = "No dataset linked."
    return SuiteWarning(
        problem.code, str(section), place, message, tab, remedy, scope.url(tab, suite.pk) + ending
    )


@page
def properties(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    form = PropertiesForm(request, suite)
    if form.is_valid():
        values = form.cleaned_data
        with form.catching(), form.saving():
            names = {key: values[key] for key in ("name", "description")}
            update_suite(suite, actor=scope.actor, run=form.run_settings(), **names)
            links = {key: values[key] for key in ("agents", "judge", "embeddings")}
            update_links(suite, actor=scope.actor, **links)
            messages.success(request, "Saved.")
            return redirect(scope.url("suite-detail", suite.pk))
        suite.refresh_from_db()
    return render(request, "suites/properties.html", {**suite_context(scope, suite), "form": form})
