import io

from datasets import services
from datasets.views.cells import field_key
from evalsite.core.cases.values import Field
from tests.routes.rule import EDITOR, Rule

PAGES = """dataset-list dataset-detail dataset-delete dataset-schema dataset-export dataset-download
    dataset-history dataset-version dataset-restore case-add case-bulk-delete case-detail case-copy
    case-delete"""
EDITORS_PAGES = (
    "dataset-create dataset-import-new dataset-edit dataset-copy dataset-import case-create"
)
DATASET_ROUTES = """api:dataset-list api:dataset-detail api:dataset-schema api:dataset-copy
    api:dataset-import api:dataset-import-by-name api:dataset-export"""
NESTED_ROUTES = """api:case-list api:case-detail api:case-bulk api:case-bulk-delete
    api:dataset-version-list api:dataset-version-detail api:dataset-version-changes
    api:dataset-version-restore"""


def rules(project):
    dataset = services.create_dataset(project, "walked", fields=[Field("q")], actor="tests")
    services.add_case(dataset, {"q": "Why?"}, actor="tests")
    file = f"reference={services.add_file(dataset, 'a.txt', io.BytesIO(b'a'))}"
    return [
        Rule(f"{PAGES} {DATASET_ROUTES}", pk=dataset.pk, number=1),
        Rule(EDITORS_PAGES, read=EDITOR, pk=dataset.pk),
        Rule("case-cell", read=EDITOR, pk=dataset.pk, number=1, query=f"field={field_key('q')}"),
        Rule("dataset-file api:dataset-files", pk=dataset.pk, query=file),
        Rule(NESTED_ROUTES, dataset_id=dataset.pk, pk=1, number=1),
    ]
