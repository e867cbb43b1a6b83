from django.urls import include, path

from evalsite.web.api.views import Router
from runs.review.api import queues as queue_api
from runs.review.api import runs as run_api
from runs.review.views import answers, labelling, queues

_of_a_queue = [
    path("", queues.review_detail, name="review-detail"),
    path("edit/", queues.review_edit, name="review-edit"),
    path("delete/", queues.review_delete, name="review-delete"),
    path("label/", labelling.review_next, name="review-next"),
    path("label/<int:number>/", labelling.review_item, name="review-item"),
    path("labels/", labelling.review_labels, name="review-labels"),
    path("import/", labelling.review_import, name="review-import"),
    path("export/", labelling.review_export, name="review-export"),
]
_of_a_run = [
    path("review/", queues.run_review, name="run-review"),
    path("review/new/", queues.review_create, name="review-create"),
    path("trials/<int:number>/accept/", answers.answer_accept, name="answer-accept"),
    path("trials/<int:number>/add-case/", answers.answer_add_case, name="answer-add-case"),
]

urlpatterns = [
    path("review/", queues.review_list, name="review-list"),
    path("review/new/", queues.review_choose_run, name="review-choose-run"),
    path("review/<uuid:pk>/", include(_of_a_queue)),
    path("runs/<uuid:pk>/", include(_of_a_run)),
]


router = Router()
router.register("review-queues", queue_api.Queues, basename="review-queue")
router.register("review-queues/<uuid:queue_id>/items", queue_api.Items, basename="review-item")
router.register("review-queues/<uuid:queue_id>/labels", queue_api.Labels, basename="review-label")
router.register(
    "runs/<uuid:run_id>/corrected-scores", run_api.CorrectedScores, basename="corrected-score"
)
router.register("runs/<uuid:run_id>/trials", run_api.Answers, basename="answer")
api_patterns = router.urls
