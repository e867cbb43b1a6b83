"""Every address of the site."""

from importlib.util import find_spec

from django.contrib import admin
from django.urls import URLResolver, include, path
from drf_spectacular.views import SpectacularSwaggerSplitView

from evalsite.web import admin_site

APPS = [
    "evalsite.accounts",
    "evalsite.targets",
    "datasets",
    "metrics",
    "suites",
    "suites.views.metrics",
    "runs",
    "runs.results",
    "runs.review",
    "runs.uploads",
]


class SwaggerUI(SpectacularSwaggerSplitView):
    checks_access = True
    template_name = "swagger_ui.html"


def _included(module: str) -> list[URLResolver]:
    names = [f"{app}.{module}" for app in APPS if find_spec(app)]
    return [path("", include(name)) for name in names if find_spec(name)]


api_patterns = [path("", include("evalsite.web.api.urls")), *_included("api_urls")]
urlpatterns = [
    path("", include("evalsite.accounts.site_urls")),
    path("p/<str:project>/", include(_included("urls"))),
    path("api/v1/", include((api_patterns, "api"))),
    path("swagger-ui.html", SwaggerUI.as_view(url_name="api:schema"), name="swagger-ui"),
    path("admin/", admin_site.configure(admin.site).urls),
]

handler400 = "evalsite.web.failures.bad_request"
handler403 = "evalsite.web.failures.forbidden"
handler404 = "evalsite.web.failures.not_found"
handler500 = "evalsite.web.failures.server_error"
