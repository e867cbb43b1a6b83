from django.urls import path

from evalsite.web.api.views import Router
from metrics import api
from metrics.views import catalog, evaluators, providers

urlpatterns = [
    path("metrics/", catalog.metric_list, name="metric-list"),
    path("metrics/about/", catalog.metric_detail, name="metric-detail"),
    path("metrics/providers/", providers.provider_list, name="provider-list"),
    path("metrics/providers/new/", providers.provider_form, name="provider-create"),
    path("metrics/providers/<uuid:pk>/edit/", providers.provider_form, name="provider-edit"),
    path("metrics/providers/<uuid:pk>/sync/", providers.provider_sync, name="provider-sync"),
    path("metrics/providers/<uuid:pk>/delete/", providers.provider_delete, name="provider-delete"),
    path("evaluators/", evaluators.evaluator_list, name="evaluator-list"),
    path("evaluators/new/", evaluators.evaluator_form, name="evaluator-create"),
    path("evaluators/<uuid:pk>/", evaluators.evaluator_detail, name="evaluator-detail"),
    path("evaluators/<uuid:pk>/edit/", evaluators.evaluator_form, name="evaluator-edit"),
    path("evaluators/<uuid:pk>/delete/", evaluators.evaluator_delete, name="evaluator-delete"),
]


router = Router()
router.register("metrics", api.Metrics, basename="metric")
router.register("evaluators", api.Evaluators, basename="evaluator")
router.register("metric-providers", api.Providers, basename="metric-provider")
api_patterns = router.urls
