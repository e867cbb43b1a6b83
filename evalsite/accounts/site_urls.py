"""Pages outside any project."""

from allauth.account.views import LoginView
from django.contrib.auth.views import LogoutView
from django.urls import path

from evalsite.accounts.views import projects
from evalsite.web.pages import public

urlpatterns = [
    path("", projects.home, name="home"),
    path("projects/", projects.home, name="project-list"),
    path("account/", projects.home, name="account"),
    path("sign-in/", public(LoginView.as_view()), name="account_login"),
    path("sign-out/", public(LogoutView.as_view()), name="account_logout"),
]
