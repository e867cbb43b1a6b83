from evalsite.web.api.routing import Router
from metrics import api

router = Router()
router.register("metrics", api.Metrics, basename="metric")
router.register("evaluators", api.Evaluators, basename="evaluator")
router.register("metric-providers", api.Providers, basename="metric-provider")
urlpatterns = router.urls
