from evalsite.core.targets.spec import TargetSpec
from evalsite.targets.services import save_target
from runs.results.baselines import pin_baseline
from tests.results.stored import URL, stored_run
from tests.routes.rule import EDITOR, Rule


def rules(project):
    pin_baseline(stored_run(project, [1, 1], name="walked results"), actor="tests")
    run = stored_run(project, [1, 0], name="walked results")
    cause = run.suite.causes.create(name="wrong currency")
    save_target(project, TargetSpec(name="walked judge", url=URL, model="m"), actor="tests")
    return [
        Rule(
            "run-detail run-fields run-setup run-export run-pin run-case run-step run-compare "
            "run-side-by-side "
            "run-against-baseline run-ended",
            pk=run.pk,
            position=1,
            number=1,
            index=0,
        ),
        Rule("run-explain", read=EDITOR, pk=run.pk),
        Rule("cause-edit", read=EDITOR, pk=run.suite_id, cause_id=cause.pk),
        Rule("api:suite-cause", suite_id=run.suite_id, cause_id=cause.pk),
        Rule("api:run-explanation", query="judge=walked+judge", run_id=run.pk),
        Rule("api:overview"),
        Rule("suite-trends suite-unpin", pk=run.suite_id),
        Rule(
            "api:run-summary api:run-compare api:run-export api:run-case-list api:run-trial-list "
            "api:run-side-by-side-list api:run-failures api:run-confusion "
            "api:run-trial-detail",
            run_id=run.pk,
            number=1,
        ),
        Rule("api:run-breakdown", query="field=a", run_id=run.pk),
        Rule(
            "api:suite-trends api:suite-stability api:suite-baseline api:suite-suspects",
            suite_id=run.suite_id,
        ),
    ]
