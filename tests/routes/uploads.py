from runs.services import RunOptions
from runs.uploads.services import open_upload
from suites.services import save_suite_document
from tests.fixtures.runs import echo_suite
from tests.routes.rule import EDITOR, Rule


def rules(project):
    document = echo_suite({"url": "http://127.0.0.1:9/v1", "model": "m"}, name="walked upload")
    suite = save_suite_document(project, document, actor="tests")
    run = open_upload(suite, RunOptions(), actor="tests")
    return [
        Rule("suite-answers", read=EDITOR, pk=suite.pk),
        Rule("suite-answers-blank", pk=suite.pk),
        Rule("api:suite-uploads-list api:answers-list api:answers-import", suite_id=suite.pk),
        Rule("api:upload-detail api:upload-cases api:upload-trials api:upload-finish", pk=run.pk),
        Rule("api:upload-sample", pk=run.pk),
        Rule("api:upload-file api:upload-answers"),
    ]
