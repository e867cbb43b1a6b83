"""An evaluator's form. Flat pass criteria are edited as rows, and nested ones as JSON."""

from typing import Any

from django import forms

from evalsite.core.metrics.judging.criteria import COMPARISONS, GROUPS
from evalsite.core.metrics.judging.llm_judge import DEFAULT_SCHEMA
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.errors import Problem
from evalsite.targets.models import Target
from evalsite.web.forms import CodeEditor, Form, JSONField
from metrics.views.widgets import Rows, text_to_value, value_to_text

OPTIONAL_INPUTS = [
    ("expected_output", "An expected output"),
    ("context", "A context"),
    ("rubric", "A rubric"),
]
CRITERIA_MODES = [("none", "None"), ("and", "All of"), ("or", "Any of"), ("json", "Nested (JSON)")]


def possible_judges() -> Any:
    return Target.objects.filter(private=False, protocol__in=CHAT_PROTOCOLS).order_by("name")


class EvaluatorForm(Form):
    together = [("criteria_mode", "conditions", "pass_criteria")]

    name = forms.CharField(max_length=200)
    description = forms.CharField(required=False)
    judge = forms.ModelChoiceField(
        possible_judges(), required=False, empty_label="The suite's judge"
    )
    prompt = forms.CharField(
        widget=forms.Textarea({"rows": 7}),
        help_text="What to judge, and how. The judge is also shown the conversation, the answer "
        "and the expected output, so the prompt needs no variables.",
    )
    required_inputs = forms.MultipleChoiceField(
        label="Each case must have",
        choices=OPTIONAL_INPUTS,
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text="A case that lacks one is a metric error, not a guess.",
    )
    schema = JSONField(
        label="JSON Schema of the answer",
        required=False,
        widget=CodeEditor("json", rows=10),
        help_text="Without pass criteria, each boolean and each number with a minimum and a "
        "maximum is scored. A text field named reason is shown as the judge's reason.",
    )
    criteria_mode = forms.ChoiceField(choices=CRITERIA_MODES, widget=forms.RadioSelect)
    conditions = forms.Field(
        required=False,
        widget=Rows(
            {
                "Field": forms.TextInput({"list": "answer-fields"}),
                "Operator": forms.Select(choices=[(each, each) for each in COMPARISONS]),
                "Value": forms.TextInput(),
            },
            "Add a condition",
        ),
        help_text="Such as quality >= 4, or safe = true.",
    )
    pass_criteria = JSONField(
        label="Criteria",
        required=False,
        help_text='A group is {"operator": "and", "conditions": […]}, and a condition is '
        '{"field": "quality", "operator": ">=", "value": 4}. Groups nest five deep.',
    )

    def clean_conditions(self) -> list[dict[str, Any]]:
        return [
            {"field": field.strip(), "operator": operator, "value": text_to_value(value.strip())}
            for field, operator, value in self.cleaned_data["conditions"]
            if field.strip() or value.strip()
        ]

    def clean(self) -> dict[str, Any]:
        """Criteria that the chosen mode hides are not saved, so nothing is wrong with them."""
        mode = self.cleaned_data.get("criteria_mode")
        for name, is_shown in (("conditions", mode in GROUPS), ("pass_criteria", mode == "json")):
            if not is_shown:
                self.errors.pop(name, None)
                self.cleaned_data[name] = None
        return self.cleaned_data

    def show(self, problems: list[Problem]) -> None:
        """Each beside its field, or beside the rows that stand for the criteria."""
        as_rows = self.cleaned_data["criteria_mode"] in GROUPS
        for problem in problems:
            name = str(problem.path[0]) if problem.path else None
            name = "conditions" if name == "pass_criteria" and as_rows else name
            self.add_error(name if name in self.fields else None, problem.message)

    def values(self) -> dict[str, Any]:
        """As `save_evaluator` takes them."""
        values = dict(self.cleaned_data)
        mode, conditions = values.pop("criteria_mode"), values.pop("conditions")
        if mode != "json":
            grouped = {"operator": mode, "conditions": conditions}
            values["pass_criteria"] = grouped if mode in GROUPS else None
        return values | {"prompt": values["prompt"].replace("\r\n", "\n")}


def initial_for(config: dict[str, Any]) -> dict[str, Any]:
    """The form's values for the configuration of an `llm_judge`."""
    initial = {"schema": DEFAULT_SCHEMA, "criteria_mode": "none", **config}
    if not (criteria := config.get("pass_criteria")):
        return initial
    conditions = criteria.get("conditions", [criteria])
    if any("conditions" in each for each in conditions):
        return initial | {"criteria_mode": "json"}
    rows = [(each["field"], each["operator"], value_to_text(each["value"])) for each in conditions]
    mode = criteria["operator"] if "conditions" in criteria else "and"
    return initial | {"criteria_mode": mode, "conditions": rows}
