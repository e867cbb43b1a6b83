from django.urls import include, path

from datasets.api.cases import Cases, Versions
from datasets.api.datasets import Datasets
from datasets.views import cases, catalogue, history, schema, transfer
from evalsite.web.api.views import Router

_of_a_dataset = [
    path("", catalogue.dataset_detail, name="dataset-detail"),
    path("edit/", catalogue.dataset_edit, name="dataset-edit"),
    path("copy/", catalogue.dataset_copy, name="dataset-copy"),
    path("delete/", catalogue.dataset_delete, name="dataset-delete"),
    path("schema/", schema.dataset_schema, name="dataset-schema"),
    path("import/", transfer.dataset_import, name="dataset-import"),
    path("export/", transfer.dataset_export, name="dataset-export"),
    path("download/", transfer.dataset_download, name="dataset-download"),
    path("file/", cases.dataset_file, name="dataset-file"),
    path("history/", history.dataset_history, name="dataset-history"),
    path("history/<int:number>/", history.dataset_version, name="dataset-version"),
    path("history/<int:number>/restore/", history.dataset_restore, name="dataset-restore"),
    path("cases/add/", cases.case_add, name="case-add"),
    path("cases/new/", cases.case_create, name="case-create"),
    path("cases/delete/", cases.case_bulk_delete, name="case-bulk-delete"),
    path("cases/<int:number>/", cases.case_detail, name="case-detail"),
    path("cases/<int:number>/cell/", cases.case_cell, name="case-cell"),
    path("cases/<int:number>/copy/", cases.case_copy, name="case-copy"),
    path("cases/<int:number>/delete/", cases.case_delete, name="case-delete"),
]

urlpatterns = [
    path("datasets/", catalogue.dataset_list, name="dataset-list"),
    path("datasets/new/", catalogue.dataset_create, name="dataset-create"),
    path("datasets/import/", transfer.dataset_import, name="dataset-import-new"),
    path("datasets/<uuid:pk>/", include(_of_a_dataset)),
]


router = Router()
router.register("datasets", Datasets, basename="dataset")
router.register("datasets/<uuid:dataset_id>/cases", Cases, basename="case")
router.register("datasets/<uuid:dataset_id>/versions", Versions, basename="dataset-version")
api_patterns = router.urls
