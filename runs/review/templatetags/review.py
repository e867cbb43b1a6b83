"""What the run's pages show of labels: `{% load review %}`."""

from typing import Any

from django import template
from django.template.context import Context

from datasets.services import public_datasets
from runs.models import Run, Trial
from runs.review import wording
from runs.review.corrected import corrected_scores
from runs.review.to_datasets import expectations
from runs.review.views.grids import VERDICT_TONES

register = template.Library()
register.filter("version_change", wording.version_change)
register.filter("verdict_tone", lambda verdict: VERDICT_TONES.get(verdict, "neutral"))

SUGGESTED_DATASETS = 20


@register.inclusion_tag("review/_corrected.html", takes_context=True)
def corrected_scores_of(context: Context, run: Run, target: str) -> dict[str, Any]:
    scores = [each for each in corrected_scores(run) if each.target == target]
    return {"scores": [each for each in scores if each.corrected], "scope": context.get("scope")}


@register.inclusion_tag("review/_answer_actions.html", takes_context=True)
def answer_actions(context: Context, run: Run, trial: Trial) -> dict[str, Any]:
    scope = context["scope"]
    if not scope.can_edit or trial.status in Trial.UNANSWERED:
        return {}
    others = public_datasets(scope.project).exclude(pk=run.dataset_id).order_by("-updated_at")
    names = list(others.values_list("name", flat=True)[:SUGGESTED_DATASETS])
    return {
        "scope": scope,
        "request": context["request"],
        "run": run,
        "trial": trial,
        "fields": list(dict.fromkeys(each.field for each in expectations(run))),
        "datasets": names,
        "dataset": f"{run.frozen.name[:180]} regressions",
    }


@register.filter
def percent_span(interval: list[float] | None) -> str:
    return f"{interval[0]:.0%} to {interval[1]:.0%}" if interval else ""


@register.filter
def kappa_span(interval: list[float] | None) -> str:
    return f"{interval[0]:.2f} to {interval[1]:.2f}" if interval else ""
