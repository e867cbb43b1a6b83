"""The compare page. Its run is the candidate."""

import json
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.utils.html import escape, format_html
from django.utils.safestring import SafeString, mark_safe
from django.utils.text import Truncator

from datasets.services import load_cases
from evalsite.accounts.scope import Scope
from evalsite.core.summary import MOVES, FullComparison, MovedCase
from evalsite.core.wording import MOVE_TITLES, figure
from evalsite.errors import InvalidInput
from evalsite.web.pages import PageRequest, page
from runs.models import Run, Step, Trial
from runs.results.baselines import partner, pinned_run, usual_sides
from runs.results.cases import is_stored
from runs.results.compared import RunSide
from runs.results.comparisons import compare_sides
from runs.results.failures import failures
from runs.results.listing import target_index
from runs.results.references import resolve_run, split_reference
from runs.results.trends import completed_runs, stored_targets
from runs.results.turns import answer_of, most_moved, turns_of
from runs.results.views.case import repeats_of
from runs.results.views.case_grid import case_input
from runs.results.views.context import run_context
from runs.results.views.conversation import call_text
from runs.results.views.waiting import if_ready, with_progress

RUNS_OFFERED = 30
CASES_A_PAGE = 10
# Matching takes the square of the length.
MOST_WORDS = 600
LONGEST = 6000
# Texts that share fewer of their words than this are simply different: marks would be noise.
_ALIKE = 1 / 3
_WORD = re.compile(r"\w+(?:['’]\w+)*|\s+|.", re.DOTALL)


@page
@with_progress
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
        if is_stored(run) and is_stored(base.run):
            found = if_ready(
                request, lambda: failures(run, candidate.index, (base.run, base.index))
            )
            context |= {"failures": found, "failures_are_coming": found is None}
            context["target"] = context["summary"].targets[candidate.index]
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
    name, target = split_reference(reference, scope.project)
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
    calls = [_calls_of(trial) for trial in trials]
    parting = _shared_start(*calls)
    for side, own in zip(sides, calls, strict=True) if calls[0] != calls[1] else ():
        start = max(0, parting - 2)
        side["calls"] = [
            (at + 1, own[at], at == parting) for at in range(start, min(len(own), parting + 4))
        ]
        side["no_further_call"] = len(own) == parting
    (data,) = load_cases([trials[1].case_id])
    asked = case_input(candidate.run, data, turns[1].turn)
    return {"name": case.name, "input": asked, "sides": sides}


def _calls_of(trial: Trial) -> list[str]:
    made = (each.get("tool_calls") for each in trial.steps.values_list("columns", flat=True))
    calls = (call for each in made if isinstance(each, list) for call in each)
    return list(map(call_text, calls))


def _repeat(side: RunSide, position: int, *, best: bool) -> Trial:
    repeats = repeats_of(side.run, position, side.index)
    pick = max if best else min
    return pick(repeats, key=lambda each: (each["result"] != "failed", each["score"] or 0))["trial"]


def answers_side_by_side(before: Any, after: Any) -> tuple[SafeString, SafeString]:
    texts = _text(before), _text(after)
    old, new = (set(re.findall(r"\w+", text)) for text in texts)
    if len(old & new) < _ALIKE * min(len(old), len(new)):
        return escape(texts[0]), escape(texts[1])
    return side_by_side(before, after)


def side_by_side(before: Any, after: Any) -> tuple[SafeString, SafeString]:
    old, new = (_WORD.findall(_text(value)) for value in (before, after))
    # A long prompt usually differs in one place, which need not be near its start.
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    left, right = _marked(*middles)
    start, end = escape("".join(old[:head])), escape("".join(old[len(old) - tail :]))
    return mark_safe(start + left + end), mark_safe(start + right + end)


def _text(value: Any) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def _shared_start(old: list[str], new: list[str]) -> int:
    differing = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _marked(old: list[str], new: list[str]) -> tuple[str, str]:
    matcher = SequenceMatcher(str.isspace, old[:MOST_WORDS], new[:MOST_WORDS], autojunk=False)
    left, right, at_old, at_new = [], [], 0, 0
    for start_old, start_new, size in matcher.get_matching_blocks():
        same = "".join(old[start_old : start_old + size])
        if same.strip():  # a space that both happen to have would only break up a change
            left += [_tagged("del", old[at_old:start_old]), escape(same)]
            right += [_tagged("ins", new[at_new:start_new]), escape(same)]
            at_old, at_new = start_old + size, start_new + size
    left.append(_tagged("del", old[at_old:]))
    right.append(_tagged("ins", new[at_new:]))
    return "".join(left), "".join(right)


def _tagged(tag: str, words: list[str]) -> str:
    return format_html("<{0}>{1}</{0}>", tag, "".join(words)) if words else ""
