from evalsite.core.targets.spec import TargetSpec
from evalsite.targets.services import save_target
from tests.routes.rule import EDITOR, Rule


def rules(project):
    # Its variable is not set, so the walk's tests and listings stop before any call.
    spec = TargetSpec(name="walked", url="http://127.0.0.1/v1", api_key_env="EVALSITE_TEST_UNSET")
    target = save_target(project, spec, actor="tests", local=True)
    return [
        Rule("target-list target-bulk-delete api:target-list api:target-test-unsaved"),
        Rule("target-detail target-test target-tools target-duplicate target-delete", pk=target.pk),
        Rule("api:target-detail api:target-test", pk=target.pk),
        Rule("target-create target-edit target-discover", read=EDITOR, pk=target.pk),
        Rule(
            "api:target-tools api:target-endpoints api:target-deployments",
            read=EDITOR,
            pk=target.pk,
        ),
    ]
