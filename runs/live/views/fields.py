"""What the forms of monitors, of scoring and of run configurations share."""

from typing import Any

from django import forms

from evalsite.accounts.models import Project
from evalsite.core.metrics.judging.ready import READY_EVALUATORS
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.targets.models import Target
from metrics.models import Evaluator


def evaluator_choices(project: Project) -> list[tuple[str, str]]:
    """Each name and its description, but for those that need more than the conversation."""
    ready = {
        name: each.description
        for name, each in READY_EVALUATORS.items()
        if not each.config.get("required_inputs")
    }
    own = {
        e.name: e.summary
        for e in Evaluator.objects.filter(project=project)
        if not e.required_inputs
    }
    return list((own | ready | own).items())


def judge_field() -> Any:
    models = Target.objects.filter(private=False, protocol__in=CHAT_PROTOCOLS)
    return forms.ModelChoiceField(models, required=False, empty_label="None")


def webhook_field(help_text: str) -> forms.Field:
    placeholder = "https://hooks.slack.com/services/…"
    widget = forms.TextInput({"autocomplete": "off", "placeholder": placeholder})
    return forms.CharField(required=False, max_length=2000, widget=widget, help_text=help_text)
