"""Pages outside any project."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from evalsite.accounts.views import projects, sign_in
from evalsite.web.pages import public

# allauth looks for the names that have underscores.
urlpatterns = [
    path("", projects.home, name="home"),
    path("projects/", projects.project_list, name="project-list"),
    path("projects/new/", projects.project_create, name="project-create"),
    path("account/", sign_in.account, name="account"),
    path("sign-in/", public(sign_in.SignIn.as_view()), name="account_login"),
    path("sign-in/link/<str:secret>", sign_in.sign_in_by_link, name="sign-in-link"),
    path("sign-in/oidc/<slug:provider_id>/", sign_in.provider_start, name="openid_connect_login"),
    path(
        "sign-in/oidc/<slug:provider_id>/callback/",
        sign_in.provider_return,
        name="openid_connect_callback",
    ),
    path("sign-out/", public(LogoutView.as_view()), name="account_logout"),
]
