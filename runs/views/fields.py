"""The fields that the dialogs share: budget, agents, evaluators and baselines."""

from typing import Any

from django import forms
from django.db.models import Case, Q, When
from django.utils import timezone
from django.utils.html import format_html

from evalsite.core.wording import figure
from evalsite.targets.models import Target
from metrics.models import Evaluator
from runs.models import Run
from runs.results.baselines import pinned_run
from suites.models import Suite

BASELINES_OFFERED = 20


class BudgetField(forms.FloatField):
    def __init__(self, label: str = "Budget (USD)", help_text: str = "") -> None:
        widget = forms.NumberInput({"placeholder": "No limit", "min": 0})
        super().__init__(label=label, help_text=help_text, required=False, widget=widget)

    def prepare_value(self, value: Any) -> Any:
        return str(value).removesuffix(".0") if isinstance(value, float) else value


class Checklist(forms.ModelMultipleChoiceField):
    """Check boxes in a box that scrolls, each with a note after its name."""

    def __init__(self, queryset: Any, **options: Any) -> None:
        super().__init__(queryset, widget=forms.CheckboxSelectMultiple, **options)
        self.widget.template_name = "runs/checklist.html"

    def label_from_instance(self, obj: Any) -> str:
        return format_html('{} <span class="muted truncate">{}</span>', obj.name, self.note(obj))

    def note(self, obj: Any) -> str:
        return obj.description

    def clean(self, value: Any) -> Any:
        return list(super().clean(value))


class AgentsField(Checklist):
    """The suite's targets and linked agents, then with `others` the rest of the project's."""

    def __init__(self, suite: Suite, *, others: bool, **options: Any) -> None:
        self.own = [target.pk for target in suite.targets]
        self.linked = list(suite.agents.values_list("pk", flat=True))
        near = Q(pk__in=self.own + self.linked)
        place = Case(
            *(When(pk=pk, then=n) for n, pk in enumerate(self.own + self.linked)),
            default=len(self.own + self.linked),
        )
        targets = Target.objects.filter(near | Q(private=False) if others else near)
        targets = targets.annotate(place=place).order_by("place", "name")
        super().__init__(targets, error_messages={"required": "Choose at least one."}, **options)

    def note(self, obj: Target) -> str:
        if obj.pk in self.own:
            return "the suite's target"
        return "linked to the suite" if obj.pk in self.linked else obj.get_kind_display()


def evaluators_field(**options: Any) -> Checklist:
    return Checklist(
        Evaluator.objects.all(),
        label="Evaluators",
        required=False,
        help_text="They score every conversation, besides the suite's own metrics.",
        **options,
    )


def baseline_choices(suite: Suite) -> list[tuple[str, str]]:
    scored = suite.runs.filter(status=Run.Status.COMPLETED, score__isnull=False)
    recent = scored.only("suite", "name", "created_at", "score")[:BASELINES_OFFERED]
    pinned = pinned_run(suite)
    choices = [(str(pinned.pk), f"Pinned: {_described(pinned)}")] if pinned else []
    return choices + [(str(run.pk), _described(run)) for run in recent if run != pinned]


def _described(run: Run) -> str:
    when = timezone.localtime(run.created_at)
    return f"{when.day} {when:%b %H:%M} · {run.short_id} · score {figure(run.score)} · {run.name}"
