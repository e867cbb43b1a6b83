"""Try Out for several prompts on several cases. What is kept becomes the prompt, or variants."""

from contextlib import suppress
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from datasets.services import find_case, load_cases, select_cases
from datasets.views.common import rearrange
from evalsite.accounts.scope import Scope
from evalsite.core.checks.syntax import check_syntax
from evalsite.core.checks.variants import check_variants
from evalsite.core.documents.shape import convert_document
from evalsite.core.spec import MAX_TARGETS, Variant
from evalsite.core.wording import count
from evalsite.errors import EvalsiteError, InvalidInput
from evalsite.jsontext import as_text, to_json
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest, action, edit_page
from evalsite.web.stale import Stale, Value
from suites.forms.prompts import Prompt, posted_prompts, stored_prompts, with_copy
from suites.forms.rows import read_value
from suites.models import Suite
from suites.services import update_suite
from suites.services.cases import needed_fields
from suites.services.trying import prepare_try_out, target_to_try
from suites.views.detail import suite_context
from suites.views.trying import shown_steps

MOST_CASES = 20


class CasesForm(Form):
    cases = forms.IntegerField(label="Cases to try", initial=5, min_value=1, max_value=MOST_CASES)
    search = forms.CharField(label="Whose name has", required=False)
    target = forms.ChoiceField(required=False)

    def __init__(self, request: PageRequest, suite: Suite) -> None:
        self.suite = suite
        super().__init__(request)

    def prepare(self) -> None:
        targets = self.suite.targets
        self.fields["target"].choices = [(str(each.pk), each.name) for each in targets]  # type: ignore[attr-defined]
        if len(targets) < 2:
            del self.fields["target"]


@edit_page
def playground(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    spec, form = suite.spec, CasesForm(request, suite)
    request.seen.watch(
        {
            "variants": Value(spec.variants, "The variants", "were changed"),
            "requests": Value(spec.requests, "The suite's request", "was changed"),
        }
    )
    prompts = posted_prompts(request.POST)[:MAX_TARGETS] or stored_prompts(spec)
    _, verb, position = [*request.POST.get("step", "").split(":"), "", ""][:3]
    context: dict[str, Any] = {}
    if verb == "add":
        prompts = with_copy(prompts)
    elif verb == "delete" and len(prompts) > 1:
        rearrange(prompts, verb, position)
    elif verb in ("try", "save", "use"):
        chosen = [each for at, each in enumerate(prompts) if verb != "use" or str(at) == position]
        variants = _variants(suite, chosen)
        if variants and verb == "try" and form.is_valid():
            context |= _table(suite, variants, form.cleaned_data)
        elif variants and verb != "try":
            with suppress(Stale), request.seen.saving(suite):
                request.seen.require()
                messages.success(request, _save(suite, variants, verb == "use", scope.actor))
                return redirect(scope.url("suite-playground", suite.pk))
    context |= {"form": form, "prompts": prompts, "can_add": len(prompts) < MAX_TARGETS}
    return render(request, "suites/playground.html", suite_context(scope, suite) | context)


def _variants(suite: Suite, prompts: list[Prompt]) -> dict[str, Variant] | None:
    """None if a prompt has a mistake, which it now shows."""
    spec, variants = suite.spec, dict[str, Variant]()
    names, targets = [each.name for each in suite.fields], [each.spec for each in suite.targets]
    for prompt in prompts:
        try:
            if prompt.name in variants:
                raise InvalidInput("Another prompt has this name.")
            variant = variants[prompt.name] = prompt.variant(spec)
            problems = [*check_variants({prompt.name: variant}, targets)]
            problems += check_syntax(variant.chain(spec.requests), names)
        except InvalidInput as error:
            problems = error.problems
        prompt.error = " ".join(each.message for each in problems)
    return None if any(each.error for each in prompts) else variants


def _save(suite: Suite, variants: dict[str, Variant], is_the_prompt: bool, actor: str) -> str:
    name, first = next(iter(variants.items()))
    if is_the_prompt and not first.params:
        update_suite(suite, actor=actor, requests=first.chain(suite.spec.requests), variants={})
        return f"{name} is now the suite's prompt."
    update_suite(suite, actor=actor, variants=variants)
    if is_the_prompt:
        return f"{name} has params of its own, so it is kept as the suite's one variant."
    return f"Saved {count(len(variants), 'variant')}. A run now plays each of them."


def _table(suite: Suite, variants: dict[str, Variant], asked: dict[str, Any]) -> dict[str, Any]:
    """Each cell then asks for its own reply, so that they show as they arrive."""
    rows = []
    if dataset := suite.dataset:
        ids = select_cases(dataset, filter=suite.spec.filter).ids
        if asked["search"]:
            named = dataset.cases_at().filter(name__icontains=asked["search"])
            ids = list(filter(set(named.values_list("id", flat=True)).__contains__, ids))
        chain = next(iter(variants.values())).chain(suite.spec.requests)
        fields = [each.name for each in needed_fields(suite, chain)]
        for case in load_cases(ids[: asked["cases"]]):
            data = case.turn_data()[0]
            cell = {"case": case.name, "target": asked.get("target", "")}
            rows.append(
                {
                    "name": case.name,
                    "asked": "\n".join(
                        as_text(data[name])[:300] for name in fields if name in data
                    ),
                    "cells": [to_json(cell | {"variant": to_json(v)}) for v in variants.values()],
                }
            )
    return {"tried": list(variants), "rows": rows}


@action
def playground_cell(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite, asked = scope.get(Suite, pk), request.POST
    context: dict[str, Any] = {"suite": suite}
    try:
        if suite.dataset is None:
            raise InvalidInput("The suite has no cases.")
        variant = convert_document(read_value(asked.get("variant", "")), Variant)
        send = prepare_try_out(
            suite,
            find_case(suite.dataset, asked.get("case", "")).value,
            target=target_to_try(suite, asked.get("target") or None),
            variant=variant,
            caller_token=scope.caller.oidc_token,
        )
        result = send()
        steps = list(shown_steps(result, variant.chain(suite.spec.requests)))
        context |= {"result": result, "steps": steps}
    except EvalsiteError as error:
        context["error"] = str(error)
    return render(request, "suites/playground_cell.html", context)
