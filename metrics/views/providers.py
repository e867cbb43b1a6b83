"""The pages of metric providers."""

from collections.abc import Iterator

from django import forms
from django.contrib import messages
from django.db.models import Count, Q
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.utils.html import format_html

from evalsite.accounts.scope import Scope
from evalsite.web import columns, markup
from evalsite.web.actions import Action
from evalsite.web.forms import Form
from evalsite.web.grid import Empty, Grid
from evalsite.web.pages import PageRequest, action, edit_page, page
from evalsite.web.stale import Value
from metrics.models import Provider
from metrics.providers import delete_provider, save_provider, sync_provider

SETTINGS = ("name", "url", "concurrency", "sync_minutes")


class ProviderGrid(Grid):
    name = columns.Column("Name", css="name")
    url = columns.Column("Address", css="mono")
    metric_count = columns.NumberColumn("Metrics")
    sync_minutes = columns.NumberColumn("Sync every (min)")
    synced_at = columns.TimeColumn("Last sync")
    sync_error = columns.Column("Result", css="metric-description", empty_values=())
    label = "Providers"
    search_fields = ["name", "url"]
    default_order = ["name"]
    empty = Empty(
        "No providers yet",
        "A provider is any service that lists metrics at GET /metrics and scores at "
        "POST /evaluate. Its metrics join the catalog.",
        icon="plug",
    )

    def render_sync_error(self, value: str) -> str:
        if value:
            return format_html("{} {}", markup.badge("Problem", "bad"), value)
        return markup.badge("Synced", "good")

    def row_actions(self, record: Provider) -> Iterator[Action]:
        url = self.request.scope.url
        yield Action("Sync now", url("provider-sync", record.pk), icon="refresh-cw")
        yield Action("Edit", url("provider-edit", record.pk), icon="pencil", opens="dialog")
        question = f"Delete the provider {record}? Past runs keep their scores."
        yield Action(
            "Delete",
            url("provider-delete", record.pk),
            icon="trash-2",
            danger=True,
            confirm=question,
        )


class ProviderForm(Form):
    together = [("url", "token", "stored_token")]

    name = forms.CharField(max_length=200)
    url = forms.CharField(
        label="Address", help_text="The base address, such as http://metrics.internal:5000."
    )
    token = forms.CharField(
        required=False,
        max_length=8000,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="Optional. It is stored encrypted and sent as a bearer token. Left empty, a "
        "stored one is kept unless the address changes.",
    )
    concurrency = forms.IntegerField(
        min_value=1, initial=5, help_text="The most evaluations at once, for each run."
    )
    sync_minutes = forms.IntegerField(
        label="Sync every (minutes)", min_value=1, required=False, help_text="Empty: on request."
    )


@page
def provider_list(request: PageRequest, scope: Scope) -> HttpResponse:
    rows = scope.all(Provider).annotate(metric_count=Count("metrics", Q(metrics__listed=True)))
    return render(request, "metrics/providers.html", {"grid": ProviderGrid(request, rows)})


@edit_page
def provider_form(request: PageRequest, scope: Scope, pk: str | None = None) -> HttpResponse:
    existing = scope.get(Provider, pk) if pk else None
    initial = existing and {key: getattr(existing, key) for key in SETTINGS}
    form = ProviderForm(request, initial=initial, edits=existing)
    if existing:
        stored = Value(existing.encrypted_token, "The stored token", "was replaced or removed")
        request.seen.watch({"stored_token": stored})
    if form.is_valid():
        with form.catching():
            token = form.cleaned_data.pop("token") or None
            with form.saving():
                provider = save_provider(
                    scope.project,
                    form.cleaned_data,
                    existing=existing,
                    token=token,
                    actor=scope.actor,
                )
            return _synced(request, scope, provider)
    title = "Edit provider" if existing else "New provider"
    return render(request, "dialog.html", {"title": title, "form": form, "submit": "Save and sync"})


@action
def provider_sync(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    return _synced(request, scope, scope.get(Provider, pk))


@action
def provider_delete(request: PageRequest, scope: Scope, pk: str) -> HttpResponse:
    provider = scope.get(Provider, pk)
    with request.seen.unchanged(provider):
        delete_provider(provider, actor=scope.actor)
    messages.success(request, "Deleted.")
    return redirect(scope.url("provider-list"))


def _synced(request: PageRequest, scope: Scope, provider: Provider) -> HttpResponse:
    if sync_provider(provider, actor=scope.actor).sync_error:
        messages.warning(request, provider.sync_error)
    else:
        count = provider.metrics.filter(listed=True).count()
        messages.success(request, f"Synced. Metrics in its catalog: {count}.")
    return redirect(scope.url("provider-list"))
