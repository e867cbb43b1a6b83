"""One HTML file that needs no server, no script and no network."""

from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from pathlib import Path

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.html import format_html, format_html_join
from django.utils.safestring import mark_safe

from evalsite.core.wording import figure
from evalsite.web.markup import STATUSES
from runs.models import Run
from runs.results.breakdowns import breakdown, topic_fields
from runs.results.confusion import confusions
from runs.results.failures import failures
from runs.results.rules import Rules
from runs.results.steps import StepRecord, step_records
from runs.results.summaries import summary_of
from runs.results.trials import standing
from runs.results.views.conversation import shortened

_STYLES = [f"web/css/{name}.css" for name in ("base", "controls", "content", "tables", "layout")]
_TRIALS = "<!-- trials -->"
_LONGEST_TEXT = 2000
_MOST_FIELDS = 5
_TRIAL = (
    '<details class="trial {0}"><summary><span class="badge {1}">{2}</span><span>{3}</span>'
    '<span class="truncate">{4}</span><span class="truncate muted">{5}</span></summary>'
    '<dl class="properties">{6}</dl></details>\n'
)


def stream(run: Run) -> Iterator[str]:
    sheets = (Path(str(finders.find(name))) for name in (*_STYLES, "results/results.css"))
    summary, fields = summary_of(run), topic_fields(run, 0)[:_MOST_FIELDS]
    context = {
        "run": run,
        "summary": summary,
        "targets": [
            (each, failures(run, at), [breakdown(run, at, f) for f in fields], confusions(run, at))
            for at, each in enumerate(summary.targets)
        ],
        "css": mark_safe("".join(sheet.read_text(encoding="utf-8") for sheet in sheets)),
        "trials_go_here": mark_safe(_TRIALS),
    }
    head, _, tail = render_to_string("results/report.html", context).partition(_TRIALS)
    yield head
    rules = Rules(run.frozen)
    for _, records in groupby(step_records(run), attrgetter("trial.id")):
        yield _trial(run, rules, list(records))
    yield tail


def _trial(run: Run, rules: Rules, records: list[StepRecord]) -> str:
    trial = records[0].trial
    score, result = standing(trial, rules)
    names = [trial.case_name]
    names += [records[0].target] * (len(run.frozen.targets) > 1)
    names += [f"repeat {trial.repeat + 1}"] * (run.repeats > 1)
    lines = ((name, shortened(value, _LONGEST_TEXT)) for name, value in _lines(records))
    return format_html(
        _TRIAL,
        result,
        STATUSES.get(result, ("neutral",))[0],
        result.capitalize(),
        figure(score),
        " · ".join(names),
        (trial.error or trial.preview)[:200],
        format_html_join("", '<dt>{}</dt><dd class="prewrap">{}</dd>', lines),
    )


def _lines(records: list[StepRecord]) -> Iterator[tuple[str, object]]:
    shown: dict[str, object] = {}
    for record in records:
        yield from ((k, v) for k, v in record.data.items() if k not in shown or shown[k] != v)
        shown |= record.data
        yield from ((name, value) for name, value in record.step.columns.items() if value != [])
        if record.step.error:
            yield "Error", record.step.error
        for name, score in record.scores.items():
            values = ", ".join(f"{key} {figure(value)}" for key, value in score.outputs.items())
            said = (values, score.error, shortened(score.details.get("reason") or ""))
            yield name, "\n".join(filter(None, said))
