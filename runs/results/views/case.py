"""One case of a run: its conversation, scores and reasons, and each whole request and reply."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import urlencode

from django.http import HttpResponse
from django.shortcuts import render

from evalsite.accounts.scope import Scope
from evalsite.errors import NotFound
from evalsite.web.pages import PageRequest, page
from runs.models import Run, Score, Trial
from runs.results.listing import CaseListing, target_index
from runs.results.rules import Rules
from runs.results.steps import StepRecord, records_of
from runs.results.trials import standing
from runs.results.turns import worst_repeat
from runs.results.views.conversation import exchanges, shortened

_WAYS = (("Previous case", "chevron-up"), ("Next case", "chevron-down"))


def repeats_of(run: Run, position: int, target: int) -> list[dict[str, Any]]:
    """Each stored trial of a case, with its score and its result in a word."""
    rules, repeats = Rules(run.frozen), []
    first = run.trial_number(min(position, run.cases_selected), target, 0)
    trials = Trial.objects.filter(run=run, number__range=(first, first + run.repeats - 1))
    for trial in trials.order_by("number"):
        score, result = standing(trial, rules)
        repeats.append({"trial": trial, "score": score, "result": result})
    return repeats


@page
def run_case(request: PageRequest, scope: Scope, pk: Any, position: int) -> HttpResponse:
    run = scope.get(Run, pk)
    listing = listing_for(run, request.GET).but(order=request.GET.get("order", ""))
    target = listing.target
    if not (repeats := repeats_of(run, position, target)):
        raise NotFound("This case has no result in this run yet.")
    asked = [each for each in repeats if str(each["trial"].repeat) == request.GET.get("repeat")]
    # People open a case to see what went wrong.
    rules = Rules(run.frozen)
    worst = worst_repeat((each["trial"] for each in repeats), rules)
    shown = (asked or [each for each in repeats if each["trial"] == worst])[0]
    records = list(records_of(run, [shown["trial"]], payloads=True))
    query = case_query(listing)
    context = {
        **shown,
        "run": run,
        "repeats": repeats,
        "target_name": run.frozen.targets[target].name,
        "fields": {k: shortened(v, 1000) for r in records[:1] for k, v in r.case.data.items()},
        "exchanges": [
            each | {"scores": [_score(s, run, rules, record) for s in record.scores.values()]}
            for each, record in zip(exchanges(run, records), records, strict=True)
        ],
        "query": query,
        "neighbours": [
            {"label": label, "icon": icon, "url": f"{scope.url('run-case', run.pk, at)}?{query}"}
            for (label, icon), at in zip(_WAYS, _neighbours(listing, position), strict=True)
            if at is not None
        ],
    }
    return render(request, "results/case.html", context)


def listing_for(run: Run, asked: Mapping[str, Any]) -> CaseListing:
    """The cases that the run page's grid shows at an address."""
    return CaseListing(
        run,
        target_index(run, asked.get("target")),
        kind=asked.get("kind") or "all",
        search=asked.get("q", "").strip(),
        group=(asked["field"], asked.get("value", "")) if asked.get("field") else None,
        failure=asked.get("failure", ""),
    )


def case_parameters(listing: CaseListing) -> dict[str, str]:
    """What `listing_for` reads, and the order."""
    field, value = listing.group or ("", "")
    parameters = {
        "target": listing.run.frozen.targets[listing.target].name,
        "kind": "" if listing.kind == "all" else listing.kind,
        "q": listing.search,
        "field": field,
        "value": value,
        "failure": listing.failure,
        "order": listing.order,
    }
    return {name: text for name, text in parameters.items() if text}


def case_query(listing: CaseListing) -> str:
    return urlencode(case_parameters(listing))


def _neighbours(listing: CaseListing, position: int) -> list[int | None]:
    """The cases before and after, as the grid was showing them."""
    run, target = listing.run, listing.target
    if not (listing.is_narrowed or listing.order):
        return [
            at if run.trials.filter(number=run.trial_number(at, target, 0)).exists() else None
            for at in (position - 1, position + 1)
        ]
    positions = [None, *listing.positions(), None]
    if position not in positions:
        return [None, None]
    place = positions.index(position)
    return [positions[place - 1], positions[place + 1]]


def _score(score: Score, run: Run, rules: Rules, record: StepRecord) -> dict[str, Any]:
    values = []
    for name, value in score.outputs.items():
        result = rules.output_result(f"{score.metric}::{name}", value)
        values.append({"name": name, "value": value, "result": result})
    details = dict(score.details)
    return {
        "metric": score.metric,
        "values": values,
        "given": _from_the_case(run, score.metric, record.data),
        "error": shortened(score.error),
        "reason": shortened(details.pop("reason", None) or ""),
        "details": {name: shortened(value, 1000) for name, value in details.items()},
    }


def _from_the_case(run: Run, metric: str, data: dict[str, Any]) -> dict[str, str]:
    """What the metric held the answer against, such as the expected one."""
    inputs = next((each.inputs for each in run.frozen.metrics if each.name == metric), {})
    fields = {name: each.source.data for name, each in inputs.items()}
    return {
        name: shortened(data[field], 1000)
        for name, field in fields.items()
        if isinstance(field, str) and field in data
    }


@page
def run_step(request: PageRequest, scope: Scope, pk: Any, number: int, index: int) -> HttpResponse:
    """A whole request and reply, loaded only when someone asks for them."""
    run = scope.get(Run, pk)
    records = records_of(run, list(run.trials.filter(number=number)), payloads=True)
    if (step := next((each.step for each in records if each.step.index == index), None)) is None:
        raise NotFound("This run has no such step.")
    return render(request, "results/_payloads.html", {"step": step})
