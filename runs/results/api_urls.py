from django.urls import path

from evalsite.web.api.routing import Router
from runs.results.api.runs import RunCases, RunResults, RunTrials
from runs.results.api.suites import SuiteResults

router = Router()
router.register("runs/<uuid:run_id>/trials", RunTrials, basename="run-trial")
router.register("runs/<uuid:run_id>/cases", RunCases, basename="run-case")

_baseline = SuiteResults.as_view({"get": "baseline", "put": "pin", "delete": "unpin"})
urlpatterns = [
    *router.urls,
    *(
        path(f"runs/<uuid:run_id>/{name}", RunResults.as_view({"get": name}), name=f"run-{name}")
        for name in ("summary", "breakdown", "compare", "export")
    ),
    *(
        path(
            f"suites/<uuid:suite_id>/{name}",
            SuiteResults.as_view({"get": name}),
            name=f"suite-{name}",
        )
        for name in ("trends", "stability")
    ),
    path("suites/<uuid:suite_id>/baseline", _baseline, name="suite-baseline"),
]
