"""Every address of the site."""

from importlib import import_module

from django.contrib import admin
from django.urls import include, path
from drf_spectacular.views import SpectacularSwaggerSplitView

from evalsite.web import admin_site

APPS = [
    "evalsite.accounts",
    "evalsite.targets",
    "datasets",
    "metrics",
    "suites",
    "runs",
    "runs.results",
    "runs.review",
    "runs.uploads",
    "runs.live",
]


class SwaggerUI(SpectacularSwaggerSplitView):
    checks_access = True
    template_name = "swagger_ui.html"


_urls = [import_module(f"{app}.urls") for app in APPS]
api_patterns = [
    path("", include("evalsite.web.api.urls")),
    *(each for app in _urls for each in app.api_patterns),
]
urlpatterns = [
    path("", include("evalsite.accounts.site_urls")),
    path("p/<str:project>/", include([each for app in _urls for each in app.urlpatterns])),
    path("api/v1/", include((api_patterns, "api"))),
    path("swagger-ui.html", SwaggerUI.as_view(url_name="api:schema"), name="swagger-ui"),
    path("admin/", admin_site.configure(admin.site).urls),
]

handler400 = "evalsite.web.failures.bad_request"
handler403 = "evalsite.web.failures.forbidden"
handler404 = "evalsite.web.failures.not_found"
handler500 = "evalsite.web.failures.server_error"
