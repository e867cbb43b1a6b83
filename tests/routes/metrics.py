from metrics.evaluators import save_evaluator
from metrics.models import Provider
from suites.services import save_suite_document
from tests.routes.rule import EDITOR, Rule


def rules(project):
    evaluator = save_evaluator(project, {"name": "kind", "prompt": "Is it kind?"}, actor="tests")
    # An address that is refused before any connection, so that a sync calls nothing.
    provider = Provider.objects.create(project=project, name="other", url="none")
    document = {
        "name": "with a metric",
        "cases": [{"q": "a"}],
        "prompt": "${{q}}",
        "metrics": [{"type": "valid_json"}],
    }
    suite = save_suite_document(project, document, actor="tests")
    return [
        Rule("metric-list metric-detail", query="type=exact_match"),
        Rule("api:metric-list api:metric-detail", pk="exact_match", shared=True),
        Rule("evaluator-list evaluator-detail evaluator-delete", pk=evaluator.pk),
        Rule("evaluator-create evaluator-edit", read=EDITOR, pk=evaluator.pk),
        Rule("api:evaluator-list api:evaluator-detail api:evaluator-ready", pk=evaluator.pk),
        Rule("provider-list provider-sync provider-delete", pk=provider.pk),
        Rule("provider-create provider-edit", read=EDITOR, pk=provider.pk),
        Rule(
            "api:metric-provider-list api:metric-provider-detail api:metric-provider-sync",
            pk=provider.pk,
        ),
        Rule("suite-metrics suite-metric-delete", pk=suite.pk, query="name=valid_json"),
        Rule(
            "suite-metric-choose suite-metric-add suite-metric-edit",
            read=EDITOR,
            pk=suite.pk,
            query="name=valid_json&type=contains",
        ),
    ]
