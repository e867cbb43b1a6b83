from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts import projects
from evalsite.accounts.forms import DeleteProjectForm, ProjectForm
from evalsite.accounts.models import AuditEntry
from evalsite.accounts.scope import Scope
from evalsite.accounts.tables import AuditGrid
from evalsite.web.pages import PageRequest, owner_page, signed_in

LAST_PROJECT_COOKIE = "evalsite_project"


@signed_in
def home(request: PageRequest) -> HttpResponse:
    """Opens the project that was chosen last, or the only one."""
    names = [project.name for project in request.caller.projects]
    name = names[0] if len(names) == 1 else request.COOKIES.get(LAST_PROJECT_COOKIE)
    return redirect("project-home", name) if name in names else redirect("project-list")


def remember_project(request: PageRequest, response: HttpResponse) -> HttpResponse:
    response.set_cookie(
        LAST_PROJECT_COOKIE,
        request.scope.project.name,
        max_age=365 * 24 * 3600,
        secure=request.is_secure(),
        httponly=True,
        samesite="Lax",
    )
    return response


@signed_in
def project_list(request: PageRequest) -> HttpResponse:
    caller = request.caller
    listed = [(project, caller.role_in(project)) for project in caller.projects]
    return render(request, "accounts/projects.html", {"projects": listed})


@signed_in
def project_create(request: PageRequest) -> HttpResponse:
    caller = request.caller
    caller.require_project_creation()
    form = ProjectForm(request)
    if form.is_valid():
        with form.catching():
            made = projects.create_project(
                **form.cleaned_data, owner=caller.user, actor=caller.actor
            )
            return redirect("project-home", made.name)
    return render(
        request, "dialog.html", {"title": "New project", "form": form, "submit": "Create"}
    )


@owner_page
def project_settings(request: PageRequest, scope: Scope) -> HttpResponse:
    form = ProjectForm(request, initial=vars(scope.project), edits=scope.project)
    if form.is_valid():
        with form.catching(), form.saving():
            projects.update_project(scope.project, **form.cleaned_data, actor=scope.actor)
            messages.success(request, "Saved.")
            return redirect(scope.url("project-settings"))
        scope.project.refresh_from_db()
    context = {"form": form, "is_default": scope.project.name == projects.DEFAULT_PROJECT}
    return render(request, "accounts/project_settings.html", context)


@owner_page
def project_delete(request: PageRequest, scope: Scope) -> HttpResponse:
    form = DeleteProjectForm(request)
    if form.is_valid():
        changes = AuditEntry.objects.filter(project=scope.project)
        with form.catching(), request.seen.unchanged(scope.project, changes):
            projects.delete_project(scope.project, actor=scope.actor)
            messages.success(request, f"Deleted the project {scope.project}.")
            return redirect("project-list")
    return render(request, "accounts/project_delete.html", {"form": form})


@owner_page
def audit_list(request: PageRequest, scope: Scope) -> HttpResponse:
    grid = AuditGrid(request, scope.all(AuditEntry))
    return render(request, "accounts/audit.html", {"grid": grid})
