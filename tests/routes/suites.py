from evalsite.core.cases.filters import Condition
from evalsite.core.templating.values import fingerprint
from evalsite.web.stale import digest
from suites.services import save_suite_document
from tests.routes.rule import EDITOR, Rule


def rules(project):
    chip = {"field": "input", "value": "Hi"}
    document = {"name": "walked suite", "cases": [{"input": "Hi"}], "filter": [chip]}
    document |= {"tools": [{"name": "t", "result": "r"}], "user": {"target": "none", "goal": "g"}}
    suite = save_suite_document(project, document, actor="tests")
    tool, user = digest(suite.spec.tools[0]), digest(suite.spec.user)
    return [
        Rule("suite-agent", pk=suite.pk),
        Rule("suite-tool suite-steps suite-user", read=EDITOR, pk=suite.pk),
        Rule("suite-tool-remove", query=f"tool=0&tools={tool}&was={tool}", pk=suite.pk),
        Rule("suite-user-remove", query=f"was={user}", pk=suite.pk),
        Rule(
            "suite-list suite-bulk-delete suite-detail suite-delete suite-download suite-cases "
            "suite-cases-start suite-method suite-method-review suite-column-value "
            "suite-request-add suite-request-remove suite-playground-cell",
            pk=suite.pk,
        ),
        Rule("suite-condition-remove", query=f"chip={fingerprint(Condition(**chip))}", pk=suite.pk),
        Rule(
            "suite-create suite-upload suite-retarget suite-duplicate suite-attach suite-detach "
            "suite-attach-preview suite-publish suite-condition suite-try suite-request-rename "
            "suite-playground",
            read=EDITOR,
            pk=suite.pk,
        ),
        Rule(
            "api:suite-list api:suite-detail api:suite-export api:suite-upload api:suite-duplicate "
            "api:suite-attach api:suite-detach api:suite-publish api:suite-try-out",
            pk=suite.pk,
        ),
    ]
