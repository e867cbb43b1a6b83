from runs.review.queues import create_queue
from tests.results.stored import stored_run
from tests.routes.rule import EDITOR, Rule


def rules(project):
    run = stored_run(project, [1, 0], name="reviewed")
    queue = create_queue(run, actor="tests")
    return [
        Rule("review-list review-detail review-labels review-export review-delete", pk=queue.pk),
        Rule("review-choose-run review-edit review-import", read=EDITOR, pk=queue.pk),
        Rule("review-next review-item", read=EDITOR, pk=queue.pk, number=1),
        Rule("run-review answer-accept answer-add-case", pk=run.pk, number=0),
        Rule("review-create", read=EDITOR, pk=run.pk),
        Rule(
            "api:review-queue-list api:review-queue-detail api:review-queue-calibration "
            "api:review-queue-import api:review-queue-export",
            pk=queue.pk,
        ),
        Rule(
            "api:review-item-list api:review-item-label api:review-label-list",
            queue_id=queue.pk,
            number=1,
        ),
        Rule(
            "api:corrected-score-list api:answer-accept api:answer-add-case",
            run_id=run.pk,
            number=0,
        ),
    ]
