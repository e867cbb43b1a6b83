from django.urls import path
from drf_spectacular.views import SpectacularAPIView

from evalsite.web.api.health import Liveness, Readiness


class Schema(SpectacularAPIView):
    checks_access = True


urlpatterns = [
    path("health", Readiness.as_view(), name="health"),
    path("health/ready", Readiness.as_view(), name="health-ready"),
    path("health/live", Liveness.as_view(), name="health-live"),
    path("schema", Schema.as_view(), name="schema"),
]
