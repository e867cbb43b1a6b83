from collections.abc import Iterator
from typing import Any
from uuid import UUID

import django_filters
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django_htmx.http import HttpResponseClientRedirect

from evalsite.accounts.scope import Scope
from evalsite.core.protocols import CHAT_PROTOCOLS, get_protocol, kind_of
from evalsite.core.targets.discovery import Deployment
from evalsite.core.targets.presets import PRESETS
from evalsite.core.targets.prices import list_price
from evalsite.errors import InvalidInput
from evalsite.jsontext import to_json
from evalsite.targets import grants, probing, services
from evalsite.targets.forms import TargetForm
from evalsite.targets.models import Target
from evalsite.targets.opening import open_draft
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, back, edit_page, page

SUITES_SHOWN = 50


class TargetFilter(django_filters.FilterSet):
    private = django_filters.ChoiceFilter(
        label="Belongs to", choices=[(False, "The project"), (True, "One suite")]
    )

    class Meta:
        model = Target
        fields = ["kind", "protocol", "private"]


class TargetGrid(Grid):
    name = columns.LinkColumn("target-detail")
    kind = columns.Column()
    protocol = columns.Column()
    model = columns.Column()
    version = columns.Column(hidden=True)
    url = columns.TextColumn("Address", css="muted")
    private = columns.Column("Belongs to")
    description = columns.TextColumn(hidden=True)
    id = columns.IdColumn("ID", hidden=True)
    created_by = columns.Column(hidden=True)
    updated_at = columns.TimeColumn("Updated")

    label = "Targets"
    search_fields = ["name", "model", "url", "description"]
    filterset_class = TargetFilter
    default_order = ["name"]
    empty = Empty(
        "No targets yet",
        "A target is what you evaluate: a model, an application or agent, or an MCP toolset. "
        "Judges are targets too.",
        icon="crosshair",
    )

    def render_private(self, value: bool) -> str:
        return markup.badge("One suite") if value else "The project"

    def row_actions(self, record: Target) -> Iterator[Action]:
        def url(name: str) -> str:
            return self.scope.url(name, record.pk)

        yield Action("Test connection", url("target-test"), icon="zap")
        if record.private:
            yield Action("Copy to the project", url("target-duplicate"), icon="copy")
            return
        yield Action("Edit", url("target-edit"), icon="pencil")
        yield Action("Duplicate", url("target-duplicate"), icon="copy")
        question = f"Delete {record}? Its key is erased. Past runs are kept."
        yield Action("Delete", url("target-delete"), icon="trash-2", danger=True, confirm=question)

    def bulk_actions(self) -> Iterator[Action]:
        question = "Delete these targets? Their keys are erased. Past runs are kept."
        url = self.scope.url("target-bulk-delete")
        yield Action("Delete", url, icon="trash-2", danger=True, confirm=question)

    def empty_actions(self) -> Iterator[Action]:
        yield Action("New target", self.scope.url("target-create"), icon="plus")


@page
def target_list(request: PageRequest, scope: Scope) -> HttpResponse:
    return render(request, "targets/list.html", {"grid": TargetGrid(request, scope.all(Target))})


@page
def target_detail(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    target = scope.get(Target, pk)
    spec = target.spec
    context = {
        "target": target,
        "spec": spec,
        "protocols": [get_protocol(name).label for name in spec.protocols],
        "price": spec.price or list_price(spec),
        "is_model_server": spec.protocol in CHAT_PROTOCOLS,
        "suite_links": target.suite_links.select_related("suite")[:SUITES_SHOWN],
        "other_users": services.other_users(target)[:SUITES_SHOWN],
        "snippet": f"target: {to_json(target.name)}",
    }
    return render(request, "targets/detail.html", context)


@sensitive_post_parameters()
@edit_page
def target_create(request: PageRequest, scope: Scope) -> HttpResponse:
    preset = request.GET.get("preset")
    if preset not in PRESETS:
        return render(request, "targets/presets.html", {"presets": PRESETS})
    return _form_page(request, scope, TargetForm(request, target=None, preset=preset))


@sensitive_post_parameters()
@edit_page
def target_edit(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    target = scope.get(Target, pk)
    services.refuse_private(target)
    return _form_page(request, scope, TargetForm(request, target=target, preset=None))


def _form_page(request: PageRequest, scope: Scope, form: TargetForm) -> HttpResponse:
    context: dict[str, Any] = {"form": form, "preset": PRESETS.get(form.preset or "")}
    intent = request.POST.get("intent")
    if form.is_valid():
        with form.catching():
            if form.cleaned_data.get("allow_host"):
                spec = form.spec()
                for url in (spec.url, spec.auth.token_url if spec.auth else ""):
                    if url and grants.leads_inside(url):
                        grants.allow_host(url, actor=scope.actor)
            if intent not in ("test", "list"):
                with form.saving():
                    return _save(request, scope, form)
            context |= _try_draft(scope, form, intent)
    return render(request, "targets/form.html", context)


def _save(request: PageRequest, scope: Scope, form: TargetForm) -> HttpResponse:
    had_key = form.target is not None and form.target.has_credential
    credential = form.credential()
    target = services.save_target(
        scope.project,
        form.spec(),
        existing=form.target,
        credential=credential,
        secrets=form.secrets(),
        actor=scope.actor,
    )
    if had_key and credential is None and not (target.has_credential or target.spec.key_variable):
        messages.warning(request, "Saved. The address changed, so the stored key was removed.")
    else:
        messages.success(request, f"Saved {target}.")
    url = scope.url("target-detail", target.pk)
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def _try_draft(scope: Scope, form: TargetForm, intent: str) -> dict[str, Any]:
    endpoint = open_draft(
        scope.project,
        form.spec(),
        existing=form.target,
        credential=form.credential(),
        secrets=form.secrets(),
        caller_token=scope.caller.oidc_token,
    )
    if intent == "test":
        return {"test": probing.check_endpoint(endpoint)}
    try:
        found = probing.discover(scope.project, endpoint)
    except InvalidInput as error:
        return {"listing_error": str(error)}
    return {"listed": True, "choices": [(each.id, _form_values(each)) for each in found]}


def _form_values(deployment: Deployment) -> str:
    """What choosing it fills in."""
    spec = deployment.target
    values: dict[str, Any] = {"url": spec.url, "model": spec.model, "protocol": spec.protocol}
    if not spec.model:
        values |= {"name": spec.name, "kind": kind_of(spec)}
    if spec.price:
        values |= {"input": spec.price.input, "output": spec.price.output}
    return to_json(values)


@action
def target_test(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    target = scope.get(Target, pk)
    test = probing.check_connection(target, caller_token=scope.caller.oidc_token)
    if request.htmx:
        return render(request, "targets/test_result.html", {"test": test})
    level = messages.ERROR
    if test.ok:
        level = messages.SUCCESS if test.is_proven else messages.WARNING
    messages.add_message(request, level, f"{target}: {test.message}")
    return back(request)


@action
def target_tools(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    tools = probing.list_tools(scope.get(Target, pk), caller_token=scope.caller.oidc_token)
    return render(request, "targets/tools.html", {"tools": tools})


@edit_page
def target_discover(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    """Asks the server only on a POST, so that no link can make it spend a key."""
    target = scope.get(Target, pk)
    context: dict[str, Any] = {"target": target}
    token = scope.caller.oidc_token
    try:
        if chosen := request.POST.getlist("chosen"):
            added = probing.add_discovered(target, chosen, caller_token=token, actor=scope.actor)
            messages.success(request, f"Added {len(added)} target{'s' * (len(added) != 1)}.")
            return redirect(scope.url("target-list"))
        if request.method == "POST":
            context["found"] = probing.discover_beside(target, caller_token=token)
    except InvalidInput as error:
        context["error"] = str(error)
    context["taken"] = set(scope.all(Target).filter(private=False).values_list("name", flat=True))
    return render(request, "targets/discover.html", context)


@action
def target_duplicate(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    copy = services.duplicate_target(scope.get(Target, pk), actor=scope.actor)
    messages.success(request, f"Added {copy}.")
    return redirect(scope.url("target-edit", copy.pk))


@action
def target_delete(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    target = scope.get(Target, pk)
    with request.seen.unchanged(target):
        services.delete_target(target, actor=scope.actor)
    messages.success(request, f"Deleted {target}.")
    return redirect(scope.url("target-list"))


@action
def target_bulk_delete(request: PageRequest, scope: Scope) -> HttpResponse:
    targets = list(TargetGrid(request, scope.all(Target)).selected())
    with request.seen.unchanged(*targets):
        for target in targets:
            services.delete_target(target, actor=scope.actor)
    messages.success(request, f"Deleted {len(targets)} target{'s' * (len(targets) != 1)}.")
    return back(request)
