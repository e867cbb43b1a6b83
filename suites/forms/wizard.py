"""The wizard's steps. Each is a form, and the earlier ones travel along as hidden fields."""

from typing import Any, cast

from django import forms
from django.db.models import Q

from evalsite.core.checks.syntax import check_syntax
from evalsite.core.protocols import get_protocol
from evalsite.core.spec import METHODS, RequestSpec
from evalsite.core.targets.calls import Tool
from evalsite.errors import InvalidInput
from evalsite.targets.models import Target
from evalsite.targets.probing import list_routes, list_tools, target_for_routes
from evalsite.web.forms import ChoiceCards, Form
from evalsite.web.pages import PageRequest
from suites import starters
from suites.forms.properties import DescriptionForm
from suites.models import Suite
from suites.services.catalogue import check_properties

ICONS = {"model": "brain", "application": "app-window", "agent": "bot", "toolset": "plug"}
NO_TARGET = "none"
OTHER = "other"


class PropertiesStep(DescriptionForm):
    def clean_name(self) -> str:
        name = self.cleaned_data["name"]
        for problem in check_properties(name, ""):
            raise forms.ValidationError(problem.message)
        if self.request.scope.all(Suite).filter(name=name).exists():
            raise forms.ValidationError(f"There is already a suite named '{name}'.")
        return name


class TargetStep(Form):
    target = forms.ChoiceField(label="What to evaluate", error_messages={"required": "Choose one."})

    def __init__(self, request: PageRequest, suite: Suite | None, **kwargs: Any) -> None:
        own = [target.pk for target in suite.targets] if suite else []
        usable = request.scope.all(Target).filter(Q(private=False) | Q(pk__in=own))
        self.targets = {str(target.pk): target for target in usable.order_by("-kind", "name")}
        super().__init__(request, initial={"target": str(own[0]) if own else None}, **kwargs)
        choices = {key: target.name for key, target in self.targets.items()}
        notes = {key: _describe(target) for key, target in self.targets.items()}
        icons = {key: ICONS[target.kind] for key, target in self.targets.items()}
        if suite is None:
            choices[NO_TARGET], icons[NO_TARGET] = "Decide later", "clock"
            notes[NO_TARGET] = "Each run configuration names its own agents."
        self.fields["target"].widget = ChoiceCards(notes, icons)
        cast(forms.ChoiceField, self.fields["target"]).choices = list(choices.items())

    @property
    def chosen(self) -> Target | None:
        return self.targets.get(self.cleaned_data["target"])


def _describe(target: Target) -> str:
    return " · ".join(filter(None, (target.get_kind_display(), target.version, target.model)))


class MethodStep(Form):
    """Gives the protocol that was chosen, and the first request."""

    label = "Method"

    def __init__(self, request: PageRequest, target: Target | None, **kwargs: Any) -> None:
        self.target = target
        super().__init__(request, **kwargs)

    def outcome(self) -> tuple[str, RequestSpec]:
        return "chat", RequestSpec()

    def target_to_use(self) -> Target | None:
        """Called on saving. A DIAL application's routes are a target of their own."""
        return self.target

    def routes(self) -> dict[str, tuple[str, str]]:
        """The deployment's own endpoints, as choices. The step does without them if it must."""
        assert self.target
        try:
            found = list_routes(self.target, caller_token=self.request.scope.caller.oidc_token)
        except InvalidInput:
            return {}
        named = {f"{each.method} {each.path}": each.description for each in found}
        return {name: (name, description) for name, description in named.items()}

    def offer(self, name: str, choices: dict[str, tuple[str, str]]) -> None:
        """Cards with a label and a note. The first is chosen unless another was."""
        field = cast(forms.ChoiceField, self.fields[name])
        field.widget = ChoiceCards({key: note for key, (_, note) in choices.items()})
        field.choices = [(key, label) for key, (label, _) in choices.items()]
        if self.initial.get(name) not in choices:
            self.initial[name] = next(iter(choices), None)


class ChatStep(MethodStep):
    protocol = forms.ChoiceField(label="Method")
    sends = forms.ChoiceField(label="What to send")

    def prepare(self) -> None:
        assert self.target
        protocols = map(get_protocol, self.target.spec.protocols)
        choices = {p.name: (p.label, f"POST {p.default_path}") for p in protocols}
        self.offer("protocol", choices | self.routes())
        sends = {
            "prompt": ("A prompt", "A template that takes its values from each case."),
            "input": ("Each case's messages", "The field input, as it is, with no template."),
        }
        self.offer("sends", sends)
        if self.initial.get("has_requests"):
            del self.fields["sends"]

    def outcome(self) -> tuple[str, RequestSpec]:
        assert self.target
        protocol, as_is = self.cleaned_data["protocol"], self.cleaned_data.get("sends") == "input"
        if protocol not in self.target.spec.protocols:
            return "http", starters.http_request(*protocol.split(" ", 1))
        return protocol, starters.chat_request(self.target.spec, protocol, sends_input=as_is)

    def target_to_use(self) -> Target | None:
        if self.target and self.cleaned_data["protocol"] not in self.target.spec.protocols:
            return target_for_routes(self.target, actor=self.request.scope.actor)
        return self.target


class HttpStep(MethodStep):
    endpoint = forms.ChoiceField(required=False)
    method = forms.ChoiceField(choices=[(each, each) for each in METHODS], initial="POST")
    path = forms.CharField(required=False, max_length=2000)

    def prepare(self) -> None:
        assert self.target
        self.fields["path"].help_text = f"Added to {self.target.url}. It may hold ${{{{field}}}}."
        if not (routes := self.routes()):
            del self.fields["endpoint"]
            return
        if path := self.initial.get("path"):
            written = f"{self.initial.get('method')} {path}"
            self.initial.setdefault("endpoint", written if written in routes else OTHER)
        self.offer("endpoint", routes | {OTHER: ("Another", "The method and the path below.")})

    def clean_path(self) -> str:
        for problem in check_syntax([RequestSpec(path=self.cleaned_data["path"])], ()):
            raise forms.ValidationError(problem.message)
        return self.cleaned_data["path"]

    def outcome(self) -> tuple[str, RequestSpec]:
        values = self.cleaned_data
        if (chosen := values.get("endpoint") or OTHER) != OTHER:
            return "http", starters.http_request(*chosen.split(" ", 1))
        return "http", starters.http_request(values["method"], values["path"])


class ToolStep(MethodStep):
    label = "Tool"
    tool = forms.ChoiceField(error_messages={"required": "Choose a tool."})

    def prepare(self) -> None:
        assert self.target
        self.tools: dict[str, Tool] = {}
        try:
            found = list_tools(self.target, caller_token=self.request.scope.caller.oidc_token)
            self.tools = {tool.name: tool for tool in found}
            self.failure = "" if found else "This toolset offers no tools."
        except InvalidInput as error:
            self.failure = str(error)
        self.offer(
            "tool", {name: (name, tool.description[:200]) for name, tool in self.tools.items()}
        )

    def outcome(self) -> tuple[str, RequestSpec]:
        return "mcp", starters.tool_request(self.tools[self.cleaned_data["tool"]])


def method_step_for(target: Target | None) -> type[MethodStep]:
    if target is None:
        return MethodStep
    return {"toolset": ToolStep, "application": HttpStep}.get(target.wire.kind, ChatStep)
