"""The compare page. Its run is the candidate."""

from collections.abc import Iterator
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.text import Truncator

from datasets.services import load_cases
from evalsite.accounts.scope import Scope
from evalsite.core.summary import MOVES, FullComparison, MovedCase
from evalsite.core.wording import MOVE_TITLES, figure
from evalsite.errors import InvalidInput
from evalsite.web.pages import PageRequest, page
from runs.models import Run, Step, Trial
from runs.results.baselines import partner, pinned_run, usual_sides
from runs.results.compared import RunSide
from runs.results.comparisons import compare_sides
from runs.results.listing import target_index
from runs.results.references import resolve_run, split_reference
from runs.results.trends import completed_runs, stored_targets
from runs.results.turns import answer_of, most_moved, turns_of
from runs.results.views.case import repeats_of
from runs.results.views.case_grid import case_input
from runs.results.views.run import run_context
from runs.results.views.textdiff import answers_side_by_side, side_by_side

RUNS_OFFERED = 30
CASES_A_PAGE = 10


@page
def run_compare(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    context = run_context(request, scope, pk)
    run = context["run"]
    pinned = pinned_run(run.suite)
    base, candidate = _sides(request, scope, run)
    context |= {
        "base": base,
        "candidate": candidate,
        "choices": list(_choices(candidate, base, pinned)),
        "margin_text": request.GET.get("margin", "" if run.margin is None else f"{run.margin:g}"),
    }
    if base:
        try:
            comparison = compare_sides(base, candidate, _margin(context["margin_text"]))
        except InvalidInput as error:
            comparison, context["margin_error"] = compare_sides(base, candidate), str(error)
        context |= _results(request, base, candidate, comparison)
    return render(request, "results/compare.html", context)


@page
def run_against_baseline(request: PageRequest, scope: Scope, pk: Any) -> HttpResponse:
    """The run page's line about the pinned baseline, which the page does not wait for."""
    run = scope.get(Run, pk)
    if (pinned := pinned_run(run.suite)) is None:
        return HttpResponse()
    candidate = RunSide(run, target_index(run, request.GET.get("target")))
    context = {"run": run, "comparison": compare_sides(partner(pinned, candidate), candidate)}
    return render(request, "results/_against_baseline.html", context)


def _margin(text: str) -> float | None:
    try:
        return float(text.replace(",", ".")) if text.strip() else None
    except ValueError:
        raise InvalidInput("A margin is a number: 0.02 is 2 points.") from None


def _sides(request: PageRequest, scope: Scope, run: Run) -> tuple[RunSide | None, RunSide]:
    asked = request.GET.get("target")
    index = target_index(run, asked)
    if not (reference := request.GET.get("base")):
        return usual_sides(run, index if asked else None)
    name, target = split_reference(reference)
    other, candidate = resolve_run(scope.project, name, suite=run.suite), RunSide(run, index)
    base = RunSide(other, target_index(other, target)) if target else partner(other, candidate)
    if other == run and base.index == candidate.index:  # the candidate was changed to the base
        return usual_sides(run, index)
    return base, candidate


def _choices(
    candidate: RunSide, base: RunSide | None, pinned: Run | None
) -> Iterator[dict[str, Any]]:
    run = candidate.run
    recent = completed_runs(run.suite).only("id", "name", "created_at", "summary")[:RUNS_OFFERED]
    offered = {each for each in (*recent, pinned, base and base.run) if each and each.summary}
    for each in sorted(offered, key=lambda each: each.created_at, reverse=True):
        when = timezone.localtime(each.created_at)
        notes = " · this run" * (each == run) + " · baseline" * (each == pinned)
        title = each.short_id if each.name == run.suite.name else Truncator(each.name).chars(30)
        for target in stored_targets(each):
            name, score = target.name, figure(target.score)
            if each == run and name == candidate.target:
                continue
            yield {
                "value": f"{each.pk}:{name}",
                "label": f"{when.day} {when:%b %H:%M} · {title} · {name} · {score}{notes}",
                "selected": base and base.run == each and base.target == name,
            }


def _results(
    request: PageRequest, base: RunSide, candidate: RunSide, comparison: FullComparison
) -> dict[str, Any]:
    asked = [move for move in MOVES if move == request.GET.get("cases")]
    kind = (asked or [move for move in MOVES if comparison.moved(move)] or MOVES)[0]
    counts, dropped = comparison.cases, kind in ("broken", "lower")
    moved = Paginator(comparison.moved(kind), CASES_A_PAGE).get_page(request.GET.get("page"))
    bounded = [each for each in comparison.outputs.values() if each.bounded]
    return {
        "comparison": comparison,
        "margin": comparison.margin,
        "reach": 1.1 * max((abs(end) for each in bounded for end in each.interval), default=1),
        "changes": [
            (change, *side_by_side(change.before, change.after)) for change in comparison.edits
        ],
        "kind": kind,
        "moves": [
            (move, title, counts.moved(move))
            for move, title in MOVE_TITLES.items()
            if counts.moved(move) or move in ("broken", "fixed")
        ],
        "moved_title": MOVE_TITLES[kind],
        "moved_total": counts.moved(kind),
        "moved_page": moved,
        "moved": [_moved_case(case, base, candidate, dropped) for case in moved],
    }


def _moved_case(case: MovedCase, base: RunSide, candidate: RunSide, broke: bool) -> dict[str, Any]:
    """The two repeats, and in them the turn, that differ most in the way that the case moved."""
    trials = (
        _repeat(base, case.base.position, best=broke),
        _repeat(candidate, case.candidate.position, best=not broke),
    )
    old, new = (
        turns_of([trial.id], side.rules)[trial.id]
        for trial, side in zip(trials, (base, candidate), strict=True)
    )
    turns = most_moved(old, new, dropped=broke)
    steps = [Step.objects.only("columns", "error").get(pk=turn.id) for turn in turns]
    marked = answers_side_by_side(*(answer_of(step) or step.error for step in steps))
    sides = [
        {
            "position": getattr(case, role).position,
            "score": getattr(case, role).score,
            "repeat": trial.repeat,
            "text": text,
            "side": side,
            "role": role,
            "result": "passed" if getattr(case, role).passed else "failed",
        }
        for role, side, trial, text in zip(
            ("base", "candidate"), (base, candidate), trials, marked, strict=True
        )
    ]
    (data,) = load_cases([trials[1].case_id])
    asked = case_input(candidate.run, data, turns[1].turn)
    return {"name": case.name, "input": asked, "sides": sides}


def _repeat(side: RunSide, position: int, *, best: bool) -> Trial:
    repeats = repeats_of(side.run, position, side.index)
    pick = max if best else min
    return pick(repeats, key=lambda each: (each["result"] != "failed", each["score"] or 0))["trial"]
