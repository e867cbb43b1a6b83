from evalsite.web.api.routing import Router
from suites.api.views import Suites

router = Router()
router.register("suites", Suites, basename="suite")
urlpatterns = router.urls
