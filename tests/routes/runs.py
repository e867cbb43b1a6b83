import msgspec

from evalsite.core.targets.spec import TargetSpec
from evalsite.targets.services import save_target
from runs.models import RunConfig
from runs.services import create_run
from runs.services.configs import save_config
from runs.services.options import options_of
from suites.services import save_suite_document
from tests.fixtures.runs import echo_suite
from tests.routes.rule import EDITOR, VIEWER, Rule


def rules(project):
    """No worker runs during the walk, so the target is never called."""
    spec = msgspec.convert({"url": "http://127.0.0.1:9/v1", "model": "walked agent"}, TargetSpec)
    agent = save_target(project, spec, actor="tests")
    suite = save_suite_document(project, echo_suite(agent.name, name="walked runs"), actor="tests")
    config = save_config(RunConfig(suite=suite), name="walked", targets=[agent], actor="tests")
    run = create_run(suite, options_of(config), actor="tests", local=False)
    return [
        Rule(
            "suite-runs api:suite-run-list api:suite-estimate-list", pk=suite.pk, suite_id=suite.pk
        ),
        Rule("suite-run", read=EDITOR, pk=suite.pk),
        Rule("run-bulk-compare", write=VIEWER),
        Rule("run-resume run-retry run-rescore run-rerun run-pairwise", read=EDITOR, pk=run.pk),
        Rule(
            "run-list run-bulk-delete run-cancel run-delete api:run-list api:run-detail "
            "api:run-cancel api:run-resume api:run-retry api:run-rescore api:run-rerun "
            "api:run-pairwise",
            pk=run.pk,
        ),
        Rule("run-config-create run-config-edit run-config-run", read=EDITOR, pk=config.pk),
        Rule(
            "run-config-list run-config-detail run-config-delete api:run-config-list "
            "api:run-config-detail api:run-config-run api:run-config-estimate",
            pk=config.pk,
        ),
    ]
