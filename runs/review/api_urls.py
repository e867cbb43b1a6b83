from evalsite.web.api.routing import Router
from runs.review.api import queues, runs

router = Router()
router.register("review-queues", queues.Queues, basename="review-queue")
router.register("review-queues/<uuid:queue_id>/items", queues.Items, basename="review-item")
router.register("review-queues/<uuid:queue_id>/labels", queues.Labels, basename="review-label")
router.register(
    "runs/<uuid:run_id>/corrected-scores", runs.CorrectedScores, basename="corrected-score"
)
router.register("runs/<uuid:run_id>/trials", runs.Answers, basename="answer")
urlpatterns = router.urls
