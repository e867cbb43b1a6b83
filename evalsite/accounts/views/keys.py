from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import render
from django.template.defaultfilters import pluralize
from django.views.decorators.cache import never_cache

from evalsite.accounts import keys
from evalsite.accounts.forms import KeyForm
from evalsite.accounts.models import Role
from evalsite.accounts.scope import Scope
from evalsite.accounts.tables import KeyGrid
from evalsite.web.pages import PageRequest, absolute_url, back, edit_page, guarded, page

# A viewer sees only their own keys, and may have made them while an editor.
viewer_action = guarded(read=None, write=Role.VIEWER)


def _grid(request: PageRequest, scope: Scope) -> KeyGrid:
    return KeyGrid(request, scope.all(keys.visible_keys(scope.caller)))


@page
def key_list(request: PageRequest, scope: Scope) -> HttpResponse:
    return render(request, "accounts/keys.html", {"grid": _grid(request, scope)})


@never_cache
@edit_page
def key_create(request: PageRequest, scope: Scope) -> HttpResponse:
    form = KeyForm(request)
    if form.is_valid():
        with form.catching():
            name, send_only = form.cleaned_data["name"], form.cleaned_data["send_only"]
            role = Role.EDITOR if send_only else form.cleaned_data["role"]
            _, secret = keys.create_own_key(
                scope, role, name=name, expires_at=form.expires_at, send_only=send_only
            )
            example = f'curl -H "Api-Key: $KEY" {absolute_url(request, "/api/v1/suites")}'
            if send_only:
                example = (
                    f"OTEL_EXPORTER_OTLP_ENDPOINT={absolute_url(request, '/api/v1/otlp')}\n"
                    "OTEL_EXPORTER_OTLP_HEADERS=Api-Key=$KEY"
                )
            context = {"secret": secret, "example": example}
            return render(request, "accounts/key_created.html", context, status=201)
    return render(
        request, "dialog.html", {"title": "New API key", "form": form, "submit": "Create"}
    )


@viewer_action
def key_revoke(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    key = scope.get(keys.visible_keys(scope.caller), pk)
    keys.revoke_key(key, actor=scope.actor)
    messages.success(request, f"Revoked {key}.")
    return back(request, scope.url("key-list"))


@viewer_action
def key_bulk_revoke(request: PageRequest, scope: Scope) -> HttpResponse:
    chosen = list(_grid(request, scope).selected().filter(revoked_at=None))
    with request.seen.unchanged(*chosen):
        for key in chosen:
            keys.revoke_key(key, actor=scope.actor)
    messages.success(request, f"Revoked {len(chosen)} key{pluralize(len(chosen))}.")
    return back(request, scope.url("key-list"))
