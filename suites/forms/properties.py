"""A suite's name, its links to targets, and how it is run."""

from typing import Any, cast

import msgspec
from django import forms
from django.db.models import Q

from evalsite.core.documents.shape import convert_document
from evalsite.core.protocols import CHAT_PROTOCOLS
from evalsite.core.spec import MAX_NAME_LENGTH, RunSettings
from evalsite.targets.models import Target
from evalsite.web.forms import Form
from evalsite.web.pages import PageRequest
from suites.models import Suite
from suites.services.catalogue import MAX_DESCRIPTION_LENGTH


class NameForm(Form):
    name = forms.CharField(label="Display name", max_length=MAX_NAME_LENGTH)


class DescriptionForm(NameForm):
    description = forms.CharField(
        required=False, max_length=MAX_DESCRIPTION_LENGTH, widget=forms.Textarea({"rows": 3})
    )

    def clean_description(self) -> str:
        return self.cleaned_data["description"].replace("\r\n", "\n")


class PropertiesForm(DescriptionForm):
    judge = forms.ModelChoiceField(
        Target.objects.none(),
        required=False,
        empty_label="None",
        label="Default judge",
        help_text="For metrics that need a model and name none.",
    )
    embeddings = forms.ModelChoiceField(
        Target.objects.none(),
        required=False,
        empty_label="None",
        label="Default embeddings model",
        help_text="For metrics that compare meanings.",
    )
    agents = forms.ModelMultipleChoiceField(
        Target.objects.none(),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        label="Linked agents",
        help_text="The list of suites can be filtered by these. Linking one does not run it.",
    )
    repeats = forms.IntegerField(label="Runs per test case", min_value=1)
    concurrency = forms.IntegerField(label="Calls at once", min_value=1)
    timeout = forms.FloatField(label="Time-out in seconds", min_value=0)
    retries = forms.IntegerField(label="Retries", min_value=0)

    def __init__(self, request: PageRequest, suite: Suite) -> None:
        self.suite = suite
        initial: dict[str, Any] = {
            "name": suite.name,
            "description": suite.description,
            "judge": suite.judge_id,
            "embeddings": suite.embeddings_id,
            "agents": list(suite.agents.values_list("pk", flat=True)),
            **msgspec.structs.asdict(suite.spec.run),
        }
        initial["timeout"] = f"{initial['timeout']:g}"
        super().__init__(request, initial=initial, edits=suite)

    def prepare(self) -> None:
        fields = cast(dict[str, forms.ModelChoiceField], self.fields)
        for name in ("judge", "embeddings"):
            usable = Q(private=False, protocol__in=CHAT_PROTOCOLS) | Q(pk=self.initial[name])
            fields[name].queryset = Target.objects.filter(usable)
        agents = Q(private=False, kind__in=("agent", "application"))
        fields["agents"].queryset = Target.objects.filter(agents | Q(pk__in=self.initial["agents"]))

    def run_settings(self) -> RunSettings:
        values = {name: self.cleaned_data[name] for name in RunSettings.__struct_fields__}
        defaults = msgspec.structs.asdict(RunSettings())
        return convert_document({k: v for k, v in values.items() if v != defaults[k]}, RunSettings)
