from django.urls import include, path

from evalsite.web.api.views import Router
from suites.api.views import Suites
from suites.views import agent, cases, catalogue, detail, method, playground, trying, wizard
from suites.views.metrics import views as metrics

_of_a_suite = [
    path("", detail.properties, name="suite-detail"),
    path("target/", wizard.retarget, name="suite-retarget"),
    path("duplicate/", catalogue.duplicate, name="suite-duplicate"),
    path("delete/", catalogue.delete, name="suite-delete"),
    path("download/", catalogue.download, name="suite-download"),
    path("cases/", cases.cases, name="suite-cases"),
    path("cases/start/", cases.start, name="suite-cases-start"),
    path("cases/attach/", cases.attach, name="suite-attach"),
    path("cases/attach/preview/", cases.preview, name="suite-attach-preview"),
    path("cases/detach/", cases.detach, name="suite-detach"),
    path("cases/publish/", cases.publish, name="suite-publish"),
    path("cases/condition/", cases.edit_condition, name="suite-condition"),
    path("cases/condition/remove/", cases.remove_condition, name="suite-condition-remove"),
    path("method/", method.method, name="suite-method"),
    path("method/review/", method.review, name="suite-method-review"),
    path("method/column/", method.column_value, name="suite-column-value"),
    path("method/add/", method.add_request, name="suite-request-add"),
    path("method/rename/", method.rename_request, name="suite-request-rename"),
    path("method/remove/", method.remove_request, name="suite-request-remove"),
    path("agent/", agent.agent_tab, name="suite-agent"),
    path("agent/tool/", agent.edit_tool, name="suite-tool"),
    path("agent/tool/remove/", agent.remove_tool, name="suite-tool-remove"),
    path("agent/steps/", agent.edit_steps, name="suite-steps"),
    path("agent/user/", agent.edit_user, name="suite-user"),
    path("agent/user/remove/", agent.remove_user, name="suite-user-remove"),
    path("metrics/", metrics.metrics_tab, name="suite-metrics"),
    path("metrics/add/", metrics.choose_metric, name="suite-metric-choose"),
    path("metrics/new/", metrics.add_metric, name="suite-metric-add"),
    path("metrics/edit/", metrics.edit_metric, name="suite-metric-edit"),
    path("metrics/delete/", metrics.delete_metric, name="suite-metric-delete"),
    path("try/", trying.try_panel, name="suite-try"),
    path("try/prompts/", playground.playground, name="suite-playground"),
    path("try/prompts/cell/", playground.playground_cell, name="suite-playground-cell"),
]

urlpatterns = [
    path("suites/new/", wizard.create, name="suite-create"),
    path("suites/upload/", catalogue.upload, name="suite-upload"),
    path("suites/delete/", catalogue.bulk_delete, name="suite-bulk-delete"),
    path("suites/<uuid:pk>/", include(_of_a_suite)),
]


router = Router()
router.register("suites", Suites, basename="suite")
api_patterns = router.urls
