from runs.results.baselines import pin_baseline
from tests.results.stored import stored_run
from tests.routes.rule import Rule


def rules(project):
    pin_baseline(stored_run(project, [1, 1], name="walked results"), actor="tests")
    run = stored_run(project, [1, 0], name="walked results")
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
        Rule("suite-trends suite-unpin", pk=run.suite_id),
        Rule(
            "api:run-summary api:run-compare api:run-export api:run-case-list api:run-trial-list "
            "api:run-side-by-side-list "
            "api:run-trial-detail",
            run_id=run.pk,
            number=1,
        ),
        Rule("api:run-breakdown", query="field=a", run_id=run.pk),
        Rule("api:suite-trends api:suite-stability api:suite-baseline", suite_id=run.suite_id),
    ]
