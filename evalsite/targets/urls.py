from django.urls import path

from evalsite.targets import views
from evalsite.targets.api import Targets
from evalsite.web.api.views import Router

urlpatterns = [
    path("targets/", views.target_list, name="target-list"),
    path("targets/new/", views.target_create, name="target-create"),
    path("targets/delete/", views.target_bulk_delete, name="target-bulk-delete"),
    path("targets/<uuid:pk>/", views.target_detail, name="target-detail"),
    path("targets/<uuid:pk>/edit/", views.target_edit, name="target-edit"),
    path("targets/<uuid:pk>/test/", views.target_test, name="target-test"),
    path("targets/<uuid:pk>/tools/", views.target_tools, name="target-tools"),
    path("targets/<uuid:pk>/discover/", views.target_discover, name="target-discover"),
    path("targets/<uuid:pk>/duplicate/", views.target_duplicate, name="target-duplicate"),
    path("targets/<uuid:pk>/delete/", views.target_delete, name="target-delete"),
]


router = Router()
router.register("targets", Targets, basename="target")
api_patterns = router.urls
