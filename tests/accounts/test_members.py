import io
from importlib import import_module

import pytest
from django.apps import apps
from django.contrib.auth.models import User
from django.test import Client

from datasets.files import FileStore
from datasets.services import add_file
from evalsite.accounts import audit, keys, members, projects, users
from evalsite.accounts.models import ApiKey, AuditEntry, Membership, Project, SignInLink
from runs.models import Run
from suites.models import Suite

MEMBERS = "/api/v1/projects/default/members"


@pytest.fixture
def owner(api_as):
    return api_as("owner")


def test_a_new_member_gets_a_link_and_then_the_role(owner, client):
    added = owner.post(MEMBERS, {"user": "kim@example.com", "role": "viewer"}).json()

    assert client.post(added["sign_in_link"])["Location"] == "/account/"
    assert client.get("/p/default/targets/new/").status_code == 403
    owner.patch(f"{MEMBERS}/{added['id']}", {"role": "editor"})
    assert client.get("/p/default/targets/new/").status_code == 200
    owner.delete(f"{MEMBERS}/{added['id']}")
    assert client.get("/p/default/targets/").status_code == 404


def test_adding_a_known_user_gives_no_way_into_their_account(owner, web_as, member, other_project):
    member("owner", other_project)

    added = owner.post(MEMBERS, {"user": "OTHER-owner", "role": "viewer"}).json()

    assert (added["user"], added["sign_in_link"]) == ("other-owner", None)
    assert web_as("owner").post(f"/p/default/members/{added['id']}/link/").status_code == 403


def test_an_unused_invitation_can_be_renewed(owner, web_as, client):
    added = owner.post(MEMBERS, {"user": "kim", "role": "viewer"}).json()

    link = web_as("owner").post(f"/p/default/members/{added['id']}/link/").context["link"]

    assert Client().get(added["sign_in_link"])["Location"] == "/sign-in/"
    assert client.post(link)["Location"] == "/account/"


def test_a_preview_spends_no_invitation_and_the_button_works_once(owner):
    link = owner.post(MEMBERS, {"user": "kim", "role": "viewer"}).json()["sign_in_link"]
    preview, kim = Client(enforce_csrf_checks=True), Client()

    assert "Accept the invitation" in preview.get(link).text
    assert preview.post(link).status_code == 403

    assert preview.get("/api/v1/me").status_code == 401
    assert kim.post(link)["Location"] == "/account/"
    assert Client().post(link)["Location"] == "/sign-in/"


@pytest.mark.parametrize("was_used", [False, True])
def test_inviting_a_removed_name_again_lets_in_only_the_new_link(owner, was_used):
    first, stranger = owner.post(MEMBERS, {"user": "kim", "role": "viewer"}).json(), Client()
    if was_used:
        stranger.post(first["sign_in_link"])
    owner.delete(f"{MEMBERS}/{first['id']}")
    assert Client().post(first["sign_in_link"])["Location"] == "/sign-in/"

    second = owner.post(MEMBERS, {"user": "kim", "role": "editor"}).json()

    stranger.post(first["sign_in_link"])
    assert stranger.get("/api/v1/me").status_code == 401
    assert Client().post(second["sign_in_link"])["Location"] == "/account/"


@pytest.mark.parametrize(
    "event",
    [
        lambda user, project: users.set_password(user, "their own password", actor="tests"),
        lambda user, project: users.make_operator(user, actor="tests"),
        lambda user, project: members.update_user(user, is_superuser=True, actor="tests"),
        lambda user, project: members.update_user(user, is_active=False, actor="tests"),
        lambda user, project: projects.delete_project(project, actor="tests"),
    ],
)
def test_an_invitation_ends(other_project, client, event):
    member, link = members.invite(other_project, "kim", "viewer", actor="tests")

    event(member.user, other_project)

    assert client.post(link)["Location"] == "/sign-in/"


def test_an_owner_gets_no_link_to_an_account_that_an_operator_made(owner):
    users.create_link(users.create_user("ci", actor="tests"), users.INVITATION_LIFE, actor="tests")

    assert owner.post(MEMBERS, {"user": "ci", "role": "viewer"}).json()["sign_in_link"] is None


def test_a_disabled_member_is_shown_so_and_is_no_owner_to_leave_the_project_to(
    owner, project, web_as
):
    kim, _ = members.invite(project, "kim", "owner", actor="tests")
    keys.create_key(project, kim.user, "viewer", name="kim's", actor="tests")

    members.update_user(kim.user, is_active=False, actor="tests")

    me, them = owner.get(MEMBERS).json()["results"]
    assert (me["active"], them["active"]) == (True, False)
    assert owner.get("/api/v1/keys").json()["results"][0]["status"] == "disabled"
    for page in ("members", "keys"):
        assert web_as("owner").get(f"/p/default/{page}/").text.count("Disabled") == 1
    assert owner.delete(f"{MEMBERS}/{me['id']}").status_code == 409


def test_the_upgrade_keeps_open_invitations_and_ends_what_a_removal_left(project):
    upgrade = import_module("evalsite.accounts.migrations.0002_link_kinds")
    names = ("waiting", "removed", "added-again", "promoted")
    invited = {name: members.invite(project, name, "viewer", actor="tests") for name in names}
    for name, (member, _) in invited.items():
        keys.create_key(project, member.user, "viewer", name=name, actor="tests")
    # As the first release did these things.
    SignInLink.objects.update(kind="reset")
    for name in ("removed", "added-again"):
        audit.record("tests", "delete", invited[name][0])
        invited[name][0].delete()
    members.ensure_member(project, users.find_user("added-again"), "viewer", actor="tests")
    User.objects.filter(username="promoted").update(is_superuser=True)
    audit.record("tests", "update", users.find_user("promoted"))

    upgrade.sort_links(apps, None)
    upgrade.revoke_keys_of_former_members(apps, None)

    works = [name for name, (_, link) in invited.items() if Client().get(link).status_code == 200]
    assert works == ["waiting"]
    assert members.can_invite_again(Membership.objects.get(user__username="added-again"))
    revoked = ApiKey.objects.exclude(revoked_at=None).values_list("name", flat=True)
    assert sorted(revoked) == ["added-again", "removed"]


@pytest.mark.parametrize(
    ("body", "path"),
    [
        ({"user": "two words", "role": "viewer"}, "user"),
        ({"user": "owner", "role": "viewer"}, "user"),
        ({"user": "kim", "role": "boss"}, "role"),
    ],
)
def test_a_mistake_names_its_field(owner, body, path):
    assert owner.post(MEMBERS, body).json()["error"]["problems"][0]["path"] == path


def test_a_project_keeps_its_last_owner(owner):
    url = f"{MEMBERS}/{Membership.objects.get().pk}"

    assert owner.patch(url, {"role": "viewer"}).status_code == 409
    assert owner.delete(url).status_code == 409
    owner.post(MEMBERS, {"user": "kim", "role": "owner"})
    assert owner.patch(url, {"role": "viewer"}).status_code == 200


def test_an_owner_creates_and_renames_a_project_but_a_key_or_an_editor_cannot(owner, web_as):
    web = web_as("owner")

    web.post("/projects/new/", {"name": "search"})
    web.post("/p/search/settings/", {"name": "ranking", "description": "Ours."})

    assert Membership.objects.get(project__name="ranking").role == "owner"
    assert "is taken" in web.post("/projects/new/", {"name": "ranking"}).text
    assert "part of its address" in web.post("/projects/new/", {"name": "a/b"}).text
    assert owner.post("/api/v1/projects", {"name": "more"}).status_code == 403
    assert web_as("editor").post("/projects/new/", {"name": "more"}).status_code == 403


def test_deleting_a_project_takes_its_runs_and_files_and_leaves_the_log(
    transactional_db, web_as, other_project, make_suite, model_server, play
):
    dataset = play(make_suite(other_project, target=model_server.target())).suite.dataset
    file = add_file(dataset, "private.txt", io.BytesIO(b"private"))
    web = web_as("owner", other_project)

    web.post("/p/other/settings/delete/", {"name": "wrong"})
    assert Run.objects.exists()
    web.post("/p/other/settings/delete/", {"name": "other"})

    assert [each.name for each in Project.objects.all()] == ["default"]
    assert not (Suite.objects.exists() or Run.objects.exists() or FileStore(dataset.pk).has(file))
    assert AuditEntry.objects.filter(action="delete", object_type="project").exists()


def test_the_default_project_stays(owner):
    assert owner.delete("/api/v1/projects/default").status_code == 409
    assert owner.patch("/api/v1/projects/default", {"name": "mine"}).status_code == 409


def test_the_audit_log_says_who_changed_what(owner, api, api_as, web_as, other_project):
    target = {"name": "model", "url": "http://127.0.0.1/v1"}
    api_as("editor", other_project).post("/api/v1/targets", {**target, "name": "theirs"})
    url = f"/api/v1/targets/{api.post('/api/v1/targets', target).json()['id']}"
    api.patch(url, {"version": "2", "api_key": "a-secret-value"})
    owner.delete(url)

    log = owner.get("/api/v1/projects/default/audit-log?object_type=target").json()["results"]

    assert [(each["actor"], each["action"], each["object_name"]) for each in log] == [
        ("owner", "delete", "model"),
        ("editor", "update", "model"),
        ("editor", "create", "model"),
    ]
    assert log[1]["details"] == {"changed": ["api_key", "version"]}
    assert "api_key" in web_as("owner").get("/p/default/audit-log/?action=update").text
