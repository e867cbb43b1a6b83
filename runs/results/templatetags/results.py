"""Charts and wording for the templates of results: `{% load results %}`."""

from datetime import timedelta
from typing import Any

from django import template
from django.utils.html import format_html

from evalsite.core import wording
from evalsite.core.metrics.spec import SEPARATOR
from evalsite.core.statistics.scores import reaches
from evalsite.core.summary import Ranked, Summary, TargetSummary
from evalsite.web.templatetags.figures import milliseconds
from runs.models import Run, Step
from runs.results.failures import Failures
from runs.results.grafana import traces_url
from runs.results.views import bars
from runs.results.views.lines import SERIES_COLOURS, pass_curve
from runs.results.views.scatter import score_against_cost

register = template.Library()

for chart in (
    bars.interval_bar,
    bars.score_scale,
    bars.difference_bar,
    bars.difference_scale,
    bars.histogram,
    bars.sparkline,
    pass_curve,
    score_against_cost,
):
    register.simple_tag(chart)
for words in (
    wording.figure,
    wording.span,
    wording.points,
    wording.count,
    wording.output_change,
    wording.slice_name,
    wording.slice_change,
    wording.verdict_reason,
    wording.what_passes,
    wording.own_threshold,
    wording.misses_threshold,
    wording.comparison_notes,
    wording.correction_note,
    wording.savings_sentence,
    wording.ranking_sentence,
    wording.endings_line,
    wording.tool_errors_line,
    wording.cheapest_of_several,
):
    register.filter(words.__name__, words)

_TONES = {
    **dict.fromkeys(("pass", "passed", "better"), "good"),
    **dict.fromkeys(("fail", "failed", "worse", "error"), "bad"),
    "incomplete": "warn",
    "undecided": "neutral",
}


@register.filter
def tone(word: str | None) -> str:
    return _TONES.get(word or "", "accent")


@register.filter
def stop_tone(summary: Summary) -> str:
    return "info" if summary.early_stop or summary.saved else "warn"


@register.filter
def best_first(summary: Summary) -> list[tuple[TargetSummary, Ranked | None]]:
    by_name = {each.name: each for each in summary.targets}
    ranked: Any = [(by_name[each.name], each) for each in summary.ranking or ()]
    return ranked or [(each, None) for each in summary.targets]


@register.filter
def lacks_causes(found: Failures) -> bool:
    return sum(each.cases for each in found.causes if each.cause) < found.failing


@register.filter
def below(score: float | None, threshold: float | None) -> bool:
    return score is not None and threshold is not None and not reaches(score, threshold)


@register.filter
def relative(change: float | None) -> str:
    """A ratio's change, such as a cost's."""
    if change is None:
        return wording.NO_VALUE
    return f"{change:+.0%}" if abs(change) >= 0.005 else "Same"


@register.filter
def metric_of(key: str) -> str:
    return key.rpartition(SEPARATOR)[0]


@register.filter
def output_of(key: str) -> str:
    return key.rpartition(SEPARATOR)[2]


@register.filter
def seconds(length: Any) -> str:
    """A number of seconds, or a timedelta."""
    amount = length.total_seconds() if isinstance(length, timedelta) else length
    return milliseconds(None if amount is None else amount * 1000)


@register.filter
def result_icon(result: str) -> str:
    return {"passed": "check", "failed": "x", "error": "triangle-alert"}.get(result, "minus")


@register.filter
def series(index: int) -> int:
    return index % SERIES_COLOURS + 1


@register.filter
def p_value(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


@register.filter
def per_thousand(amount: float | None) -> float | None:
    return None if amount is None else amount * 1000


@register.filter
def trial_notes(target: TargetSummary) -> str:
    return ", ".join(wording.trial_notes(target)) or "No errors"


@register.filter
def step_facts(step: Step) -> str:
    facts = [f"HTTP {step.status}"] * bool(step.status)
    if step.latency_ms is not None:
        facts.append(milliseconds(step.latency_ms))
    if step.first_token_ms is not None:
        facts.append(f"first token {milliseconds(step.first_token_ms)}")
    if step.input_tokens is not None and step.output_tokens is not None:
        facts.append(f"{step.input_tokens:,} tokens in, {step.output_tokens:,} out")
    facts += [f"{step.attempts} attempts"] * (step.attempts > 1)
    return "".join(f" · {fact}" for fact in facts)


@register.simple_tag
def traces_link(run: Run, case_id: int | None = None) -> str:
    url = traces_url(run, case_id)
    link = '<a href="{}" target="_blank" rel="noreferrer">Traces in Grafana</a>'
    return format_html(link, url) if url else ""
