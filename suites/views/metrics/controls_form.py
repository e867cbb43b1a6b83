"""A metric's Configuration step, as controls made from its schemas."""

from collections.abc import Iterator
from typing import Any

import msgspec
from django import forms
from django.forms.boundfield import BoundField
from msgspec import UNSET

from evalsite.core.metrics.binding import unbound_input
from evalsite.core.metrics.catalog import needs_judge
from evalsite.core.metrics.inputs import STEP_COLUMNS, obvious_source
from evalsite.core.metrics.schemas import Schema, kind_of, properties_of, required_of
from evalsite.core.metrics.spec import MAX_CONDITION_LENGTH, MetricSpec, Source
from evalsite.errors import Problem
from evalsite.web.forms import CodeEditor, JSONField
from metrics.listing import with_code
from metrics.resolving import required_inputs
from metrics.views.evaluator_form import possible_judges
from suites.views.metrics.controls import Control, control_for
from suites.views.metrics.forms import MetricForm, editable_part

SOURCES = [
    ("data", "Test cases"),
    ("response", "Response column"),
    ("constant", "Constant"),
    ("expression", "Expression"),
]


class ControlsForm(MetricForm):
    view = "controls"
    # Carries what has no control, such as a pinned version, from one view to the other.
    rest = JSONField(widget=forms.HiddenInput, required=False)
    name = forms.CharField(required=False, help_text="Its name in this suite and in its results.")
    condition = forms.CharField(
        required=False,
        widget=CodeEditor("jsonata", rows=1, attrs={"placeholder": "Always run"}),
        help_text=with_code(
            "JSONata over `data.FIELD`, `response.COLUMN`, `turn` (`index`, `total`, `last`) and "
            "`request` (the same, and `name`). The metric runs on the turns where it is true, as "
            f"in `turn.last`. At most {MAX_CONDITION_LENGTH:,} characters."
        ),
    )
    scope = forms.ChoiceField(
        label="Apply it to",
        required=False,
        choices=[
            ("", "What suits the suite"),
            ("turn", "Each turn"),
            ("conversation", "The whole conversation, once"),
        ],
    )
    threshold = forms.FloatField(
        min_value=0,
        max_value=1,
        required=False,
        widget=forms.NumberInput({"step": "0.01"}),
        help_text="From 0 to 1. If this metric's mean is below it, the run fails, whatever its "
        "overall score. Empty: only the overall score counts.",
    )

    def prepare(self) -> None:
        base, declaration = self.base, self.definition.declaration
        self.initial = {
            "rest": editable_part(base),
            "name": base.name,
            "condition": base.condition,
            "scope": base.scope,
            "threshold": base.threshold,
        }
        self._controls: dict[str, Control] = {}
        self._case_fields = [field.name for field in self.suite.fields]
        self._settings = dict(self._setting_schemas())
        self._inputs = properties_of(declaration.input_schema)
        self._required = required_inputs(self.definition, base)
        required_settings = required_of(declaration.config_schema)
        for name, schema in self._settings.items():
            value = base.config.get(name, schema.get("default", UNSET))
            label = f"{name} (required)" if name in required_settings else name
            self._add_control(f"config-{name}", label, schema, UNSET if value == [] else value)
        # Numbered, because `data-show-when` can't spell every name.
        for number, (name, schema) in enumerate(self._inputs.items()):
            self._add_input(f"input-{number}", name, schema)

    @property
    def settings(self) -> list[BoundField]:
        return [self[f"config-{name}"] for name in self._settings]

    @property
    def inputs(self) -> Iterator[dict[str, Any]]:
        for number, (name, schema) in enumerate(self._inputs.items()):
            parts = {part: self[f"input-{number}-{part}"] for part in ("source", *dict(SOURCES))}
            description = with_code(str(schema.get("description", "")))
            yield {"name": name, "required": name in self._required, "help": description, **parts}

    def clean_rest(self) -> MetricSpec:
        return self._spec(self.cleaned_data["rest"] or editable_part(self.base))

    def clean(self) -> None:
        for key, control in self._controls.items():
            source = self.cleaned_data.get(key.replace("-constant", "-source"))
            if key.startswith("input-") and source != "constant":
                self.errors.pop(key, None)  # of a control that is out of sight
            elif key in self.cleaned_data:
                try:
                    self.cleaned_data[key] = control.read(self.cleaned_data[key])
                except forms.ValidationError as error:
                    self.add_error(key, error)

    def draft(self) -> MetricSpec:
        values, rest = self.cleaned_data, self.cleaned_data["rest"]
        known = properties_of(self.definition.declaration.config_schema)
        config = {k: v for k, v in rest.config.items() if k in known and k not in self._settings}
        for name, schema in self._settings.items():
            if values[f"config-{name}"] not in (UNSET, schema.get("default", UNSET)):
                config[name] = values[f"config-{name}"]
        sources = {name: self._source(f"input-{n}", name) for n, name in enumerate(self._inputs)}
        draft = msgspec.structs.replace(
            rest,
            condition=values["condition"].replace("\r\n", "\n") or None,
            scope=values["scope"] or None,
            threshold=values["threshold"],
            config=config,
            inputs={name: source for name, source in sources.items() if source},
        )
        draft.name = values["name"]
        return draft

    def blocking(self, problems: list[Problem]) -> list[Problem]:
        """A library that is not installed is the operator's to mend, so it holds nobody up."""
        problems = [each for each in problems if each.path != ("type",)]
        # These were emptied. The null that stands for that would pass as a value.
        emptied = [
            name
            for number, name in enumerate(self._inputs)
            if name in self._required and self._obvious(name) and self._is_empty(f"input-{number}")
        ]
        others = [each for each in problems if not set(each.path[1:2]) & set(emptied)]
        return others + [unbound_input(name) for name in emptied]

    def show(self, problem: Problem) -> None:
        section, name, *_ = (*problem.path, None, None)
        key = f"config-{name}" if section == "config" else str(section)
        if section == "inputs" and name in self._inputs:
            key = f"input-{list(self._inputs).index(str(name))}-source"
        self.add_error(key if key in self.fields else None, problem.message)

    def _setting_schemas(self) -> Iterator[tuple[str, Schema]]:
        """An evaluator has its own settings, so only its judge can be changed here."""
        metric = self.definition.metric
        settings = properties_of(self.definition.declaration.config_schema)
        if metric and needs_judge(metric):
            del settings["model"]
            yield "model", self._judge_schema()
        if not self.base.evaluator:
            yield from settings.items()

    def _judge_schema(self) -> Schema:
        names = list(self.request.scope.all(possible_judges()).values_list("name", flat=True))
        if isinstance(written := self.base.config.get("model"), str) and written not in names:
            names.append(written)
        evaluator = self.definition.evaluator
        default = (evaluator and evaluator.judge) or self.suite.judge
        return {
            "enum": names,
            "x-labels": {key: each.name for key, each in self.suite.own_models.items()},
            "x-blank": f"The default: {default.name}" if default else "Choose a judge…",
            "description": "The judge: any chat model among the project's targets. The suite's "
            "default is set on its Properties tab.",
        }

    def _add_control(self, key: str, label: str, schema: Schema, value: Any) -> None:
        self._controls[key] = control_for(schema)
        self.fields[key] = self._controls[key].field(label, value)

    def _add_input(self, key: str, name: str, schema: Schema) -> None:
        source = self.base.inputs.get(name) or self._obvious(name)
        written = msgspec.to_builtins(source) if source else {"data": ""}
        if written == {"constant": None} and not (
            name in self._required and kind_of(schema) == "any"
        ):
            written = {"data": ""}
        self.fields[f"{key}-source"] = forms.ChoiceField(
            choices=SOURCES, widget=forms.RadioSelect, initial=next(iter(written))
        )
        blank = ("", "Choose…" if name in self._required else "Not used")
        columns = dict.fromkeys([*self.suite.columns, *STEP_COLUMNS])
        for part, names in (("data", self._case_fields), ("response", columns)):
            self.fields[f"{key}-{part}"] = forms.ChoiceField(
                choices=[blank, *((each, each) for each in names)],
                required=False,
                initial=written.get(part),
                widget=forms.Select({"aria-label": f"{name}: {dict(SOURCES)[part]}"}),
            )
        self.fields[f"{key}-expression"] = forms.CharField(
            required=False,
            initial=written.get("expression"),
            widget=forms.TextInput(
                {
                    "aria-label": f"{name}: Expression",
                    "class": "mono",
                    "placeholder": '$substringAfter(data.answer, "#### ")',
                }
            ),
        )
        undescribed = {key: value for key, value in schema.items() if key != "description"}
        label = f"{name}: Constant"
        constant = written.get("constant", UNSET)
        if kind_of(schema) in ("text", "texts"):
            constant = written.get("written", constant)
        self._add_control(f"{key}-constant", label, undescribed, constant)

    def _source(self, key: str, name: str) -> Source | None:
        if not self._is_empty(key):
            part = self.cleaned_data[f"{key}-source"]
            return Source(**{part: self.cleaned_data[f"{key}-{part}"]})
        # Left out, it would be bound to its obvious source again.
        return Source(constant=None) if self._obvious(name) else None

    def _is_empty(self, key: str) -> bool:
        part = self.cleaned_data[f"{key}-source"]
        return self.cleaned_data[f"{key}-{part}"] in ((UNSET,) if part == "constant" else ("",))

    def _obvious(self, name: str) -> Source | None:
        return obvious_source(name, self._case_fields, self.suite.columns)
