from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from evalsite.accounts import members
from evalsite.accounts.forms import MemberForm, RoleForm
from evalsite.accounts.models import Membership, Role
from evalsite.accounts.scope import Scope
from evalsite.accounts.tables import MemberGrid
from evalsite.web.pages import PageRequest, absolute_url, back, guarded, owner_page, page

owner_action = guarded(read=None, write=Role.OWNER)


@page
def member_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = MemberGrid(request, scope.all(Membership).select_related("user"))
    return render(request, "accounts/members.html", {"grid": grid})


@never_cache
@owner_page
def member_add(request: PageRequest, scope: Scope) -> HttpResponse:
    form = MemberForm(request)
    if form.is_valid():
        with form.catching():
            name, role = form.cleaned_data["user"], form.cleaned_data["role"]
            member, link = members.invite(scope.project, name, role, actor=scope.actor)
            if link:
                return _show_link(request, member, link)
            messages.success(request, f"Added {member}.")
            return redirect(scope.url("member-list"))
    return render(request, "dialog.html", {"title": "Add a member", "form": form, "submit": "Add"})


@owner_page
def member_edit(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    member = scope.get(Membership, pk)
    form = RoleForm(request, initial={"role": member.role}, edits=member)
    if form.is_valid():
        with form.catching(), form.saving():
            members.change_role(member, form.cleaned_data["role"], actor=scope.actor)
            messages.success(request, f"Changed the role of {member}.")
            return redirect(scope.url("member-list"))
    return render(request, "dialog.html", {"title": f"Change the role of {member}", "form": form})


@never_cache
@owner_action
def member_link(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    member = scope.get(Membership, pk)
    return _show_link(request, member, members.invite_again(member, actor=scope.actor))


@owner_action
def member_remove(request: PageRequest, scope: Scope, pk: UUID) -> HttpResponse:
    member = scope.get(Membership, pk)
    with request.seen.unchanged(member):
        members.remove_member(member, actor=scope.actor)
    messages.success(request, f"Removed {member}.")
    if member.user == scope.caller.user:
        return redirect("home")
    return back(request, scope.url("member-list"))


def _show_link(request: PageRequest, member: Membership, path: str) -> HttpResponse:
    context = {"member": member, "link": absolute_url(request, path)}
    return render(request, "accounts/member_link.html", context, status=201)
