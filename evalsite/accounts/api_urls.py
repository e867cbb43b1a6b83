from django.urls import path

from evalsite.accounts import api
from evalsite.web.api.routing import Router

router = Router()
router.register("projects", api.Projects, basename="project")
router.register("projects/<str:project_id>/members", api.Members, basename="member")
router.register("projects/<str:project_id>/audit-log", api.AuditLog, basename="audit")
router.register("keys", api.Keys, basename="key")

urlpatterns = [*router.urls, path("me", api.Me.as_view({"get": "show"}), name="me")]
