from django.http import HttpResponse
from django.shortcuts import redirect, render

from evalsite.accounts.scope import Scope
from evalsite.web.pages import PageRequest, page, signed_in


@signed_in
def home(request: PageRequest) -> HttpResponse:
    return redirect("project-home", request.caller.projects[0].name)


@page
def project_home(request: PageRequest, scope: Scope) -> HttpResponse:
    return render(request, "base.html")
