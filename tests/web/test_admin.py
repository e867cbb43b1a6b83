import re
from html import unescape

import pytest
from django.apps import apps
from django.contrib import admin
from django.contrib.auth.models import User
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from django_q.models import OrmQ, Schedule, Success

from evalsite.accounts import keys, members
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, SignInLink
from evalsite.settings.core import INSTALLED_APPS
from evalsite.targets.models import Target
from evalsite.web.admin import MAX_COUNTED, ReadOnlyAdmin
from metrics.models import Evaluator, Provider
from metrics.providers import save_provider
from runs.models import Run
from runs.review.queues import create_queue
from suites.models import Suite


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
    assert all(isinstance(admin.site.get_model_admin(model), ReadOnlyAdmin) for model in models)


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


def delete_one(operator, obj):
    return operator.post(admin_url(obj, "delete", obj.pk), {"post": "yes"}, follow=True)


def delete_chosen(operator, *objs):
    chosen = {"action": "delete_selected", "_selected_action": [each.pk for each in objs]}
    return operator.post(admin_url(objs[0], "changelist"), {**chosen, "post": "yes"}, follow=True)


def edit(operator, obj, **fields):
    return operator.post(admin_url(obj, "change", obj.pk), fields, follow=True)


def errors_of(reply):
    return {name: list(found) for name, found in reply.context["adminform"].form.errors.items()}


either_way = pytest.mark.parametrize("delete", [delete_one, delete_chosen])


def test_django_itself_saves_and_deletes_nothing():
    reverse("admin:index")
    writers = ("save_form", "save_model", "delete_model", "delete_queryset")

    for model in filter(admin.site.is_registered, apps.get_models()):
        page = admin.site.get_model_admin(model)
        permissions = (page.has_add_permission, page.has_change_permission)
        if any(allows(None) for allows in (*permissions, page.has_delete_permission)):
            assert {getattr(page, name).__module__ for name in writers} == {"evalsite.web.admin"}


@either_way
def test_what_the_pages_would_not_delete_stays(operator, delete, project, member, run_config):
    owner = member("owner")
    refusals = {
        project: "commands rely on it",
        owner: "only owner of 'default'",
        Membership.objects.get(user=owner): "only owner of 'default'",
        User.objects.get(username="operator"): "only operator",
        run_config.targets.filter(private=False).first(): "still used by: run configuration",
    }

    for obj, words in refusals.items():
        assert words in unescape(delete(operator, obj).text), obj
        obj.refresh_from_db()
    assert not AuditEntry.objects.filter(action="delete").exists()


def test_deleting_several_is_all_or_none(operator, project, member):
    member("owner")
    members.invite(project, "kim", "owner", actor="tests")

    delete_chosen(operator, *Membership.objects.all())

    assert Membership.objects.count() == 2


@either_way
def test_a_removed_members_keys_and_invitation_stay_dead(operator, delete, project, client):
    member, link = members.invite(project, "kim", "editor", actor="tests")
    keys.create_key(project, member.user, "editor", name="ci", actor="tests")

    delete(operator, member)
    again = {"project": project.pk, "user": member.user_id, "role": "editor"}
    operator.post(admin_url(Membership, "add"), again)

    assert (Membership.objects.get().created_by, ApiKey.objects.get().status) == (
        "operator",
        "revoked",
    )
    assert client.get(link)["Location"] == "/sign-in/"


@either_way
def test_a_deleted_user_is_in_both_audit_logs(operator, delete, member, api_as):
    delete(operator, member("editor"))

    ours = api_as("owner").get("/api/v1/projects/default/audit-log?action=delete").json()
    found = operator.get(admin_url(AuditEntry, "changelist"), {"q": " editor "}).context["cl"]

    assert [(each["actor"], each["object_name"]) for each in ours["results"]] == [
        ("operator", "editor")
    ]
    assert [each.object_type for each in found.result_list] == ["user", "membership"]


@either_way
def test_a_deletion_names_what_goes_with_it_and_is_logged_once(
    operator, delete, make_echo_suite, play
):
    run = play(make_echo_suite())
    queue = create_queue(run, actor="tests")

    for obj in (run, run.suite):
        assert f"Review queue: {queue}" in operator.get(admin_url(obj, "delete", obj.pk)).text
    chosen = {"action": "delete_selected", "_selected_action": run.pk}
    assert "Review queues: 1" in operator.post(admin_url(Run, "changelist"), chosen).text
    assert "belongs to a suite" in delete(operator, Target.objects.get()).text
    delete(operator, run)
    delete(operator, run.suite)

    logged = AuditEntry.objects.filter(action="delete").values_list("object_type", flat=True)
    assert sorted(logged) == ["dataset", "run", "suite", "target"]


@either_way
def test_a_schedule_goes_with_its_provider_and_not_by_itself(operator, delete, project):
    values = {"name": "ours", "url": "http://127.0.0.1/v1", "sync_minutes": 5}
    save_provider(project, values, actor="tests")

    delete(operator, Schedule.objects.get())
    assert Schedule.objects.exists()
    delete(operator, Provider.objects.get())

    assert not (Schedule.objects.exists() or Provider.objects.exists())


def test_a_refused_change_is_said_beside_its_field_and_keeps_the_typing(
    operator, project, member, make_echo_suite
):
    me, owner = User.objects.get(username="operator"), member("owner")
    make_echo_suite(name="taken")
    both = {"is_active": "on", "is_superuser": "on"}
    twice = {"project": project.pk, "user": owner.pk, "role": "viewer"}
    renamed = edit(operator, make_echo_suite(), name="taken", description="Typed at length.")
    refusals = [
        (renamed, "__all__", "already a suite named 'taken'"),
        (edit(operator, project, name="mine"), "__all__", "can't be renamed"),
        (edit(operator, Membership.objects.get(), role="viewer"), "__all__", "only owner"),
        (edit(operator, me, username="operator", is_active="on"), "__all__", "only operator"),
        (edit(operator, me, username="operator", is_superuser="on"), "__all__", "only operator"),
        (edit(operator, me, username="OWNER", **both), "username", "is taken"),
        (operator.post(admin_url(Membership, "add"), twice), "user", "already a member"),
    ]

    for reply, field, words in refusals:
        assert words in errors_of(reply)[field][0]
    assert "Typed at length." in renamed.text
    assert Project.objects.get().name == "default" and Suite.objects.filter(name="echo").exists()


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ("name", "taken"),
        ("schema", "[1]"),
        ("schema", '{"type": 5}'),
        ("pass_criteria", "5"),
        ("pass_criteria", '{"conditions": 5}'),
        ("required_inputs", '"actual"'),
    ],
)
def test_no_librarys_words_reach_an_evaluators_form(operator, project, field, text):
    values = {"project": project.pk, "prompt": "Is it kind?"}
    operator.post(admin_url(Evaluator, "add"), {**values, "name": "taken"})

    reply = operator.post(admin_url(Evaluator, "add"), {**values, "name": "new", field: text})

    assert list(errors_of(reply)) == [field]
    assert not re.search(r"Expected `|[Cc]onstraint|pydantic", str(errors_of(reply)))


def test_a_renamed_evaluator_is_still_found_by_its_suites(operator, project):
    values = {"project": project.pk, "name": "tone", "prompt": "Is it kind?"}
    operator.post(admin_url(Evaluator, "add"), values)

    edit(operator, Evaluator.objects.get(), **values | {"name": "manner"})

    assert Evaluator.objects.values_list("name", "former_names").get() == ("manner", ["tone"])


def test_an_old_tab_changes_only_what_was_edited_in_it(operator, member):
    user = member("editor")
    shown = operator.get(admin_url(user, "change", user.pk)).text
    seen = unescape(re.search('name="seen" value="([^"]*)"', shown)[1])
    members.update_user(user, is_active=False, actor="another operator")

    edit(operator, user, seen=seen, username="editor", is_active="on", first_name="Kim")

    user.refresh_from_db()
    assert (user.first_name, user.is_active) == ("Kim", False)


def test_a_user_is_added_and_a_password_set_as_elsewhere(operator, project):
    typed = {"usable_password": "true", "password1": "a long phrase", "password2": "a long phrase"}
    kim, _ = members.invite(project, "kim", "viewer", actor="tests")

    operator.post(admin_url(User, "add"), {"username": "bo", **typed})
    operator.post(reverse("admin:auth_user_password_change", args=[kim.user_id]), typed)

    for name in ("bo", "kim"):
        assert User.objects.get(username=name).check_password("a long phrase")
    assert not SignInLink.objects.exists()
    assert AuditEntry.objects.filter(actor="operator", action="set password").count() == 2
    assert operator.get("/admin/password_change/")["Location"] == "/account/"


def test_a_demoted_operators_keys_end_where_they_are_no_member(operator, project, other_project):
    user = User.objects.create_superuser("second")
    members.add_member(project, user, "viewer", actor="tests")
    for each in (project, other_project):
        keys.create_key(each, user, "editor", name=each.name, actor="tests")

    edit(operator, user, username="second", is_active="on")

    assert {key.name: key.status for key in ApiKey.objects.all()} == {
        "default": "active",
        "other": "revoked",
    }
