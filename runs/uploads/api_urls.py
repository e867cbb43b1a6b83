from evalsite.web.api.routing import Router
from runs.uploads.api import Answers, SuiteUploads, Uploads

router = Router()
router.register("suites/<uuid:suite_id>/uploads", SuiteUploads, basename="suite-uploads")
router.register("suites/<uuid:suite_id>/answers", Answers, basename="answers")
router.register("uploads", Uploads, basename="upload")
urlpatterns = router.urls
