from django.urls import path

from evalsite.web.api.views import Router
from runs.uploads import views
from runs.uploads.api import Answers, SuiteUploads, Uploads

urlpatterns = [
    path("suites/<uuid:pk>/answers/", views.import_dialog, name="suite-answers"),
    path("suites/<uuid:pk>/answers/blank/", views.blank_sheet, name="suite-answers-blank"),
]


router = Router()
router.register("suites/<uuid:suite_id>/uploads", SuiteUploads, basename="suite-uploads")
router.register("suites/<uuid:suite_id>/answers", Answers, basename="answers")
router.register("uploads", Uploads, basename="upload")
api_patterns = router.urls
