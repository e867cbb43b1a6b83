from django.urls import include, path

from suites.views import cases, catalogue, chain, conditions, detail, method, trying, wizard

_of_a_suite = [
    path("", detail.properties, name="suite-detail"),
    path("target/", wizard.retarget, name="suite-retarget"),
    path("duplicate/", catalogue.duplicate, name="suite-duplicate"),
    path("delete/", catalogue.delete, name="suite-delete"),
    path("download/", catalogue.download, name="suite-download"),
    path("cases/", cases.cases, name="suite-cases"),
    path("cases/start/", cases.start, name="suite-cases-start"),
    path("cases/attach/", cases.attach, name="suite-attach"),
    path("cases/attach/preview/", cases.preview, name="suite-attach-preview"),
    path("cases/detach/", cases.detach, name="suite-detach"),
    path("cases/publish/", cases.publish, name="suite-publish"),
    path("cases/condition/", conditions.edit, name="suite-condition"),
    path("cases/condition/remove/", conditions.remove, name="suite-condition-remove"),
    path("method/", method.method, name="suite-method"),
    path("method/review/", method.review, name="suite-method-review"),
    path("method/column/", method.column_value, name="suite-column-value"),
    path("method/add/", chain.add_request, name="suite-request-add"),
    path("method/rename/", chain.rename_request, name="suite-request-rename"),
    path("method/remove/", chain.remove_request, name="suite-request-remove"),
    path("try/", trying.try_panel, name="suite-try"),
]

urlpatterns = [
    path("suites/", catalogue.suite_list, name="suite-list"),
    path("suites/new/", wizard.create, name="suite-create"),
    path("suites/upload/", catalogue.upload, name="suite-upload"),
    path("suites/delete/", catalogue.bulk_delete, name="suite-bulk-delete"),
    path("suites/<uuid:pk>/", include(_of_a_suite)),
]
