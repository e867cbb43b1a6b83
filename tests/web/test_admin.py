import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django_q.models import OrmQ, Schedule, Success

from evalsite.accounts.models import ApiKey, AuditEntry
from evalsite.settings.core import INSTALLED_APPS
from evalsite.web.admin import MAX_COUNTED, ModelAdmin


@pytest.fixture
def operator(db, client):
    client.force_login(User.objects.create_superuser("operator"))
    return client


def admin_url(model, page, *args):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{page}", args=args)


def test_every_model_the_users_and_the_queue_are_there():
    reverse("admin:index")  # the site is configured when the URLs load
    ours = [each for each in apps.get_app_configs() if each.name in INSTALLED_APPS[2:]]
    models = [User, OrmQ, Schedule, Success, *(model for app in ours for model in app.get_models())]

    assert [model for model in models if not admin.site.is_registered(model)] == []
    assert all(isinstance(admin.site.get_model_admin(model), ModelAdmin) for model in models)


def test_every_page_opens_and_never_reads_a_whole_table(operator, run_config, play, api):
    play(run_config.suite)
    unbounded = []

    for model in filter(admin.site.is_registered, apps.get_models()):
        urls = [admin_url(model, "changelist") + query for query in ("", "?q=a")]
        if row := model._default_manager.first():
            urls.append(admin_url(model, "change", row.pk))
        for url in urls:
            with CaptureQueriesContext(connection) as queries:
                assert operator.get(url).status_code == 200, url
            statements = [each["sql"] for each in queries]
            counts = [sql for sql in statements if "COUNT(" in sql or "DISTINCT" in sql]
            unbounded += [(url, sql) for sql in counts if "LIMIT" not in sql and "WHERE" not in sql]

    assert unbounded == []


def test_a_long_list_stops_counting(operator):
    AuditEntry.objects.bulk_create(AuditEntry(actor="many") for _ in range(MAX_COUNTED + 1))

    listing = operator.get(admin_url(AuditEntry, "changelist")).context["cl"]

    assert (listing.result_count, len(listing.result_list)) == (MAX_COUNTED, 50)


def test_what_an_operator_does_is_in_the_audit_log(operator, api):
    key = ApiKey.objects.get()

    operator.post(admin_url(ApiKey, "change", key.pk), {"name": "renamed"})
    operator.post(admin_url(ApiKey, "changelist"), {"action": "revoke", "_selected_action": key.pk})

    entries = AuditEntry.objects.filter(actor="operator").order_by("pk")
    assert [(each.action, each.details.get("fields")) for each in entries] == [
        ("update", ["Name"]),
        ("revoke", None),
    ]
    assert api.get("/api/v1/me").status_code == 401
    assert operator.post(admin_url(AuditEntry, "delete", entries[0].pk)).status_code == 403


def test_a_refused_deletion_is_explained(operator, project):
    reply = operator.post(admin_url(project, "delete", project.pk), {"post": "yes"}, follow=True)

    assert "commands rely on it" in reply.text
