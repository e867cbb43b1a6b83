from django.urls import path

from evalsite.web.api.views import Router
from runs.results.api.runs import RunCases, RunResults, RunSideBySide, RunTrials
from runs.results.api.suites import SuiteResults
from runs.results.views import case, compare, run, side_by_side, trends

urlpatterns = [
    path("runs/<uuid:pk>/", run.run_detail, name="run-detail"),
    path("runs/<uuid:pk>/fields/", run.run_fields, name="run-fields"),
    path("runs/<uuid:pk>/side-by-side/", side_by_side.run_side_by_side, name="run-side-by-side"),
    path("runs/<uuid:pk>/ended/", run.run_ended, name="run-ended"),
    path("runs/<uuid:pk>/setup/", run.run_setup, name="run-setup"),
    path("runs/<uuid:pk>/export/", run.run_export, name="run-export"),
    path("runs/<uuid:pk>/pin/", run.run_pin, name="run-pin"),
    path("runs/<uuid:pk>/cases/<int:position>/", case.run_case, name="run-case"),
    path("runs/<uuid:pk>/trials/<int:number>/steps/<int:index>/", case.run_step, name="run-step"),
    path("runs/<uuid:pk>/compare/", compare.run_compare, name="run-compare"),
    path(
        "runs/<uuid:pk>/compare/baseline/",
        compare.run_against_baseline,
        name="run-against-baseline",
    ),
    path("suites/<uuid:pk>/trends/", trends.suite_trends, name="suite-trends"),
    path("suites/<uuid:pk>/unpin/", run.suite_unpin, name="suite-unpin"),
]


router = Router()
router.register("runs/<uuid:run_id>/trials", RunTrials, basename="run-trial")
router.register("runs/<uuid:run_id>/cases", RunCases, basename="run-case")
router.register("runs/<uuid:run_id>/side-by-side", RunSideBySide, basename="run-side-by-side")

_baseline = SuiteResults.as_view({"get": "baseline", "put": "pin", "delete": "unpin"})
api_patterns = [
    *router.urls,
    *(
        path(f"runs/<uuid:run_id>/{name}", RunResults.as_view({"get": name}), name=f"run-{name}")
        for name in ("summary", "breakdown", "confusion", "failures", "compare", "export")
    ),
    *(
        path(
            f"suites/<uuid:suite_id>/{name}",
            SuiteResults.as_view({"get": name}),
            name=f"suite-{name}",
        )
        for name in ("trends", "stability", "suspects")
    ),
    path("suites/<uuid:suite_id>/baseline", _baseline, name="suite-baseline"),
]
