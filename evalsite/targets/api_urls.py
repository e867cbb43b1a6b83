from evalsite.targets.api import Targets
from evalsite.web.api.routing import Router

router = Router()
router.register("targets", Targets, basename="target")
urlpatterns = router.urls
