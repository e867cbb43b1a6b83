from django.urls import path

from evalsite.accounts import api
from evalsite.accounts.views import keys, members, projects
from evalsite.web.api.views import Router

urlpatterns = [
    path("settings/", projects.project_settings, name="project-settings"),
    path("settings/delete/", projects.project_delete, name="project-delete"),
    path("audit-log/", projects.audit_list, name="audit-list"),
    path("members/", members.member_list, name="member-list"),
    path("members/add/", members.member_add, name="member-add"),
    path("members/<uuid:pk>/edit/", members.member_edit, name="member-edit"),
    path("members/<uuid:pk>/link/", members.member_link, name="member-link"),
    path("members/<uuid:pk>/remove/", members.member_remove, name="member-remove"),
    path("keys/", keys.key_list, name="key-list"),
    path("keys/new/", keys.key_create, name="key-create"),
    path("keys/revoke/", keys.key_bulk_revoke, name="key-bulk-revoke"),
    path("keys/<uuid:pk>/revoke/", keys.key_revoke, name="key-revoke"),
]


router = Router()
router.register("projects", api.Projects, basename="project")
router.register("projects/<str:project_id>/members", api.Members, basename="member")
router.register("projects/<str:project_id>/audit-log", api.AuditLog, basename="audit")
router.register("keys", api.Keys, basename="key")

api_patterns = [*router.urls, path("me", api.Me.as_view({"get": "show"}), name="me")]
