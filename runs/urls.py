from django.urls import path

from evalsite.web.api.views import Router
from runs.api.configs import RunConfigs
from runs.api.explaining import RunExplanation, SuiteCause
from runs.api.overview import ProjectOverview
from runs.api.runs import Runs, SuiteEstimate, SuiteRuns
from runs.views import configs, explaining, home, lists, starting, steering

urlpatterns = [
    path("", home.project_home, name="project-home"),
    path("suites/", home.suite_list, name="suite-list"),
    path("runs/", lists.run_list, name="run-list"),
    path("runs/compare/", lists.compare_selected, name="run-bulk-compare"),
    path("runs/delete/", lists.delete_selected, name="run-bulk-delete"),
    path("runs/<uuid:pk>/cancel/", steering.cancel, name="run-cancel"),
    path("runs/<uuid:pk>/resume/", steering.resume, name="run-resume"),
    path("runs/<uuid:pk>/retry/", steering.retry, name="run-retry"),
    path("runs/<uuid:pk>/rescore/", steering.rescore, name="run-rescore"),
    path("runs/<uuid:pk>/pairwise/", steering.pairwise, name="run-pairwise"),
    path("runs/<uuid:pk>/explain/", explaining.explain, name="run-explain"),
    path("suites/<uuid:pk>/causes/<uuid:cause_id>/", explaining.cause_edit, name="cause-edit"),
    path("runs/<uuid:pk>/rerun/", starting.rerun, name="run-rerun"),
    path("runs/<uuid:pk>/delete/", steering.delete, name="run-delete"),
    path("suites/<uuid:pk>/run/", starting.suite_run, name="suite-run"),
    path("suites/<uuid:pk>/runs/", lists.suite_runs, name="suite-runs"),
    path("run-configs/", configs.config_list, name="run-config-list"),
    path("run-configs/new/", configs.config_create, name="run-config-create"),
    path("run-configs/<uuid:pk>/", configs.config_detail, name="run-config-detail"),
    path("run-configs/<uuid:pk>/edit/", configs.config_edit, name="run-config-edit"),
    path("run-configs/<uuid:pk>/run/", starting.config_run, name="run-config-run"),
    path("run-configs/<uuid:pk>/delete/", configs.config_delete, name="run-config-delete"),
]


router = Router()
router.register("runs", Runs, basename="run")
router.register("suites/<uuid:suite_id>/runs", SuiteRuns, basename="suite-run")
router.register("suites/<uuid:suite_id>/estimate", SuiteEstimate, basename="suite-estimate")
router.register("run-configs", RunConfigs, basename="run-config")
api_patterns = [
    *router.urls,
    path("overview", ProjectOverview.as_view({"get": "show"}), name="overview"),
    path(
        "runs/<uuid:run_id>/explanation",
        RunExplanation.as_view({"get": "price", "post": "start"}),
        name="run-explanation",
    ),
    path(
        "suites/<uuid:suite_id>/causes/<uuid:cause_id>",
        SuiteCause.as_view({"patch": "rename"}),
        name="suite-cause",
    ),
]
