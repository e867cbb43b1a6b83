"""The Agent tab: the tools that answer the model's calls, and the simulated user."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from msgspec import UNSET
from msgspec.structs import replace

from evalsite.accounts.scope import Scope
from evalsite.core.protocols import PROTOCOLS
from evalsite.core.spec import MAX_STEPS, MAX_TURNS, ToolFailure, ToolSpec, UserSpec
from evalsite.errors import InvalidInput, NotFound, Problem
from evalsite.jsontext import as_text
from evalsite.targets.models import Target
from evalsite.web.forms import CodeEditor, Form, JSONField
from evalsite.web.pages import PageRequest, action, edit_page, page
from evalsite.web.stale import digest, place_now
from suites.forms.rows import read_value
from suites.models import Suite
from suites.services import update_suite
from suites.services.freezing import check_agent
from suites.views.detail import suite_context

KINDS = {"result": "A template", "jsonata": "JSONata", "target": "An MCP toolset"}
EXAMPLE = {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]}


def _choices(suite: Suite, present: Any, *, toolsets: bool) -> list[tuple[str, str]]:
    kinds = [k for k, each in PROTOCOLS.items() if (each.calls_tools if toolsets else each.is_chat)]
    shared = Target.objects.filter(project=suite.project_id, private=False, protocol__in=kinds)
    own = (each for each in (*suite.targets, suite.judge) if each and each.protocol in kinds)
    choices = {each.name: each.name for each in (*own, *shared.order_by("name"))}
    if present:
        choices[present] = getattr(suite.helper(present), "name", present)
    return list(choices.items())


class UserForm(Form):
    target = forms.ChoiceField(label="Played by")
    goal = forms.CharField(
        widget=forms.Textarea({"rows": 2}),
        help_text="What the user wants, and the facts that they know. It can use ${{field}}.",
    )
    persona = forms.CharField(required=False, widget=forms.Textarea({"rows": 2}))
    max_turns = forms.IntegerField(label="Most messages", min_value=1, max_value=MAX_TURNS)


class StepsForm(Form):
    max_steps = forms.IntegerField(
        label="Most calls to the model in one turn",
        min_value=1,
        max_value=MAX_STEPS,
        help_text="An answer that is still calling tools then counts as cut off.",
    )


class ToolForm(Form):
    together = [("kind", "result", "jsonata", "target", "only")]

    kind = forms.ChoiceField(label="Answered by", choices=KINDS.items())
    name = forms.CharField(required=False, max_length=64)
    description = forms.CharField(required=False, help_text="What the model is told it is for.")
    parameters = JSONField(required=False, help_text="The arguments, as a JSON Schema.")
    result = forms.CharField(
        required=False,
        widget=CodeEditor("text", rows=3),
        help_text="Text or JSON. It can use ${{field}} and ${{args.id}}.",
    )
    jsonata = forms.CharField(
        label="JSONata",
        required=False,
        widget=CodeEditor("jsonata", rows=3),
        help_text="It reads $args, $data and $state.",
    )
    target = forms.ChoiceField(label="Toolset", required=False)
    only = forms.CharField(required=False, help_text="Tools' names, between commas. Default: all.")
    error = forms.CharField(label="Fail with", required=False, help_text="To see it recover.")
    times = forms.CharField(
        label="For the first … calls", required=False, help_text="Default: all."
    )

    def tool(self, stored: ToolSpec) -> ToolSpec:
        typed = self.cleaned_data
        times = int(typed["times"]) if typed["times"].isdecimal() else typed["times"] or None
        fail = ToolFailure(error=typed["error"], times=times) if typed["error"] else None
        if typed["kind"] == "target":
            if not typed["target"]:
                raise InvalidInput("Add an MCP toolset under Targets first.")
            only = [name for each in typed["only"].split(",") if (name := each.strip())]
            return ToolSpec(target=typed["target"], only=only, fail=fail)
        tool = ToolSpec(**{k: typed[k] for k in ("name", "description", "parameters")}, fail=fail)
        if typed["kind"] == "jsonata":
            return replace(tool, jsonata=typed["jsonata"])
        text = typed["result"].replace("\r\n", "\n")
        result = read_value(text) if text.startswith(("{", "[")) else text
        return replace(tool, result=stored.result if text == _result_text(stored) != "" else result)


def _result_text(tool: ToolSpec) -> str:
    return "" if tool.result is UNSET else as_text(tool.result)


@page
def agent_tab(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    context, spec = suite_context(scope, suite), suite.spec
    opened = "-".join(map(digest, spec.tools))
    context["tools"] = [
        {
            "spec": each,
            "toolset": each.target and (suite.helper(each.target) or each.target),
            "description": each.offered().description,
            "answer": each.python or each.jsonata or _result_text(each),
            "query": f"?tool={index}&tools={opened}",
        }
        for index, each in enumerate(spec.tools)
    ]
    context["user_model"] = spec.user and (suite.helper(spec.user.target) or spec.user.target)
    context["warnings"] = [each for each in context["suite_warnings"] if each.tab == "suite-agent"]
    return render(request, "suites/agent.html", context)


def _save(suite: Suite, place: tuple[Any, ...], actor: str, **parts: Any) -> None:
    """Refuses the mistakes of the part at that place, but for fields that the cases lack so far."""
    found = check_agent(suite, replace(suite.spec, **parts), [])
    own = (each for each in found if each.path[: len(place)] == place)
    if problems := [each for each in own if each.code != "UNRESOLVED_REFERENCE"]:
        raise InvalidInput(*(Problem(each.message, each.path[len(place) :]) for each in problems))
    update_suite(suite, actor=actor, **parts)


def _chosen(request: PageRequest, tools: list[ToolSpec]) -> int:
    opened, text = request.GET.get("tools", "").split("-"), request.GET.get("tool", "")
    known = text in map(str, range(len(opened)))
    if not known or (index := place_now(opened, list(map(digest, tools)), int(text))) is None:
        raise NotFound("Someone has removed this tool.")
    return index


@edit_page
def edit_tool(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    tools, is_new = suite.spec.tools, "tool" not in request.GET
    index = len(tools) if is_new else _chosen(request, tools)
    tool = ToolSpec(parameters=EXAMPLE) if is_new else tools[index]
    if tool.python:
        raise InvalidInput("This tool is a Python function. Change it in its suite's file.")
    initial = {
        key: getattr(tool, key)
        for key in ("name", "description", "parameters", "jsonata", "target")
    }
    initial |= {"result": _result_text(tool), "only": ", ".join(tool.only)}
    initial |= {"error": tool.fail and tool.fail.error, "times": tool.fail and tool.fail.times}
    initial["kind"] = "target" if tool.target else "jsonata" if tool.jsonata else "result"
    form = ToolForm(request, initial=initial, edits=suite)
    form.fields["target"].choices = _choices(suite, tool.target, toolsets=True)  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catching(), form.saving():
            tools[index : index + 1] = [form.tool(tool)]
            _save(suite, ("tools", index), scope.actor, tools=tools)
            return redirect(scope.url("suite-agent", suite.pk))
    title = "Add a tool" if is_new else "Edit the tool"
    return render(request, "suites/agent_tool.html", {"title": title, "form": form})


@action
def remove_tool(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    tools = suite.spec.tools
    with request.seen.saving(suite):
        request.seen.expect("This tool", tools.pop(_chosen(request, tools)))
        update_suite(suite, actor=scope.actor, tools=tools)
    return redirect(scope.url("suite-agent", suite.pk))


@edit_page
def edit_steps(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    form = StepsForm(request, initial={"max_steps": suite.spec.max_steps}, edits=suite)
    if form.is_valid():
        with form.catching(), form.saving():
            update_suite(suite, actor=scope.actor, **form.cleaned_data)
            return redirect(scope.url("suite-agent", suite.pk))
    return render(request, "dialog.html", {"title": "Limit the loop", "form": form})


@edit_page
def edit_user(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    has_goals = any(each.name == "goal" for each in suite.fields)
    user = suite.spec.user or UserSpec(target="", goal="${{goal}}" * has_goals)
    form = UserForm(
        request, initial={k: getattr(user, k) for k in UserForm.base_fields}, edits=suite
    )
    form.fields["target"].choices = _choices(suite, user.target, toolsets=False)  # type: ignore[attr-defined]
    if form.is_valid():
        with form.catching(), form.saving():
            _save(suite, ("user",), scope.actor, user=UserSpec(**form.cleaned_data))
            return redirect(scope.url("suite-agent", suite.pk))
    return render(request, "dialog.html", {"title": "The simulated user", "form": form})


@action
def remove_user(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    suite = scope.get(Suite, pk)
    with request.seen.saving(suite):
        request.seen.expect("The simulated user", suite.spec.user)
        update_suite(suite, actor=scope.actor, user=None)
    messages.success(request, "The suite has no simulated user now.")
    return redirect(scope.url("suite-agent", suite.pk))
