from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.test import Client
from django.utils import timezone

from evalsite.accounts import members
from evalsite.accounts.models import ApiKey, Membership


def new_key(web, **fields):
    return web.post("/api/v1/keys", {"name": "ci", "role": "editor", **fields}, "application/json")


def me(secret):
    return Client().get("/api/v1/me", headers={"Api-Key": secret})


def roles_of(secret):
    return {each["name"]: each["role"] for each in me(secret).json()["projects"]}


def test_a_key_is_shown_once_stored_as_a_hash_and_taken_in_either_header(web, client):
    form = {"name": "ci", "role": "viewer", "days": 7}
    secret = web.post("/p/default/keys/new/", form).context["secret"]

    assert roles_of(secret) == {"default": "viewer"}
    assert client.get("/api/v1/me", headers={"Authorization": f"Bearer {secret}"}).json()["user"]
    stored = ApiKey.objects.values().get()
    assert stored["last_used_at"] < stored["expires_at"] <= timezone.now() + timedelta(days=7)
    for shown in (str(stored), web.get("/p/default/keys/").text, web.get("/api/v1/keys").text):
        assert stored["prefix"] in shown
        assert secret not in shown
    assert client.get("/p/default/suites/", headers={"Api-Key": secret}).status_code == 302


def test_a_key_reaches_one_project_and_no_more_than_its_user_does_today(web, member, other_project):
    members.ensure_member(other_project, member("editor"), "owner", actor="tests")
    secret = new_key(web, project="default").json()["key"]
    assert roles_of(secret) == {"default": "editor"}

    Membership.objects.update(role="viewer")

    assert roles_of(secret) == {"default": "viewer"}


def test_a_demoted_editor_sees_what_their_keys_can_do_and_revokes_them(web):
    first, second, third = (new_key(web).json() for _ in range(3))
    Membership.objects.update(role="viewer")

    shown = web.get("/p/default/keys/").text
    assert "made as editor" in shown and "Editor" not in shown and "Revoke" in shown
    assert web.get(f"/api/v1/keys/{first['id']}").json()["effective_role"] == "viewer"
    holder = Client(headers={"Api-Key": third["key"]})
    assert holder.delete(f"/api/v1/keys/{first['id']}").status_code == 403
    web.post(f"/p/default/keys/{first['id']}/revoke/")
    web.delete(f"/api/v1/keys/{second['id']}")
    holder.delete(f"/api/v1/keys/{third['id']}")

    assert [key.status for key in ApiKey.objects.all()] == ["revoked"] * 3


def test_nobody_gives_a_key_more_than_they_have(web, api):
    assert new_key(web, role="owner").status_code == 403
    assert api.post("/api/v1/keys", {"name": "child", "role": "viewer"}).status_code == 403
    assert new_key(web, expires_at="2020-01-01T00:00:00Z").status_code == 400


@pytest.mark.parametrize(
    ("end", "reason"),
    [
        (lambda web, pk: web.delete(f"/api/v1/keys/{pk}"), "is revoked"),
        (lambda web, pk: web.post("/p/default/keys/revoke/", {"selected": pk}), "is revoked"),
        (lambda *_: members.remove_member(Membership.objects.get(), actor="tests"), "is revoked"),
        (lambda *_: ApiKey.objects.update(expires_at=timezone.now()), "is expired"),
        (lambda *_: User.objects.update(is_active=False), "isn't known"),
    ],
)
def test_a_key_ends(web, end, reason):
    key = new_key(web).json()

    end(web, key["id"])

    reply = me(key["key"])
    assert reply.status_code == 401
    assert reason in reply.json()["error"]["message"]


def test_owners_see_every_key_and_others_their_own(web, web_as):
    owner = web_as("owner")
    owners_key = new_key(owner).json()
    new_key(web)

    assert [each.get("/api/v1/keys").json()["count"] for each in (web, owner)] == [1, 2]
    assert web.delete(f"/api/v1/keys/{owners_key['id']}").status_code == 404


def test_the_commands_create_list_and_revoke_keys_and_let_an_operator_in(cli):
    secret = cli("key", "create", "--user", "ci", "--role", "editor", "--project", "new").stdout
    assert secret.split() == [secret[:-1]]

    cli("key", "revoke", secret[:14], "--project", "new")

    [key] = cli.json("key", "list", "--project", "new")
    assert (key["user"], key["role"], key["status"]) == ("ci", "editor", "revoked")
    assert "/sign-in/link/" in cli("user", "link", "ci", "--operator").stdout
