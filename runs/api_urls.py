from evalsite.web.api.routing import Router
from runs.api.configs import RunConfigs
from runs.api.runs import Runs, SuiteEstimate, SuiteRuns

router = Router()
router.register("runs", Runs, basename="run")
router.register("suites/<uuid:suite_id>/runs", SuiteRuns, basename="suite-run")
router.register("suites/<uuid:suite_id>/estimate", SuiteEstimate, basename="suite-estimate")
router.register("run-configs", RunConfigs, basename="run-config")
urlpatterns = router.urls
